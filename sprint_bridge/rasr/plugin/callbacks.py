"""The functions that RASR calls by name, always with keywords. Matrices are (dimension, time)."""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.engine.source import DataSource
from sprint_bridge.nn.engine.sprint_loss import ExternalGradient
from sprint_bridge.rasr.children.channel import ROLE_VARIABLE
from sprint_bridge.rasr.plugin.boundary import callback, to_matrix, to_segment
from sprint_bridge.rasr.plugin.bridge import Bridge
from sprint_bridge.rasr.plugin.child import ChildBridge
from sprint_bridge.rasr.plugin.control import CorpusControl
from sprint_bridge.rasr.plugin.feature_scorer import PythonFeatureScorer
from sprint_bridge.rasr.plugin.lattice import LatticeLayer
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import ensure_logging, log_running_copy
from sprint_bridge.util.signals import print_stacks_on_sigusr1

_lattice_layers: list[LatticeLayer] = []


@functools.cache
def _bridge() -> Bridge | ChildBridge:
    ensure_logging()
    print_stacks_on_sigusr1()
    role = os.environ.pop(ROLE_VARIABLE, None)
    return Bridge() if role is None else ChildBridge(role)


@callback
def init(
    inputDim: int = 0,
    outputDim: int = 0,
    config: str = "",
    targetMode: str = "target-alignment",
    allowDownsampling: int = 0,
    cudaEnabled: int = 0,
    cudaActiveGpu: int = -1,
    maxSegmentLength: int = 1,
    sprint_unit: str | None = None,
    **control: Any,
) -> Any:
    """Starts the trainer or, given `sprint_unit`, returns the object that RASR goes on with."""
    if sprint_unit is None:
        source = DataSource(
            inputDim, outputDim * maxSegmentLength, cudaActiveGpu if cudaEnabled else -1
        )
        return _bridge().start(config, targetMode, source, bool(allowDownsampling))
    if sprint_unit == "PythonFeatureScorer":
        return _feature_scorer(config, control)
    if isinstance(bridge := _bridge(), ChildBridge):
        bridge.take_callback(control["callback"], control["version_number"])
    if sprint_unit == "NnTrainer.pythonControl":
        return CorpusControl(bridge, config, control["callback"])
    if sprint_unit == "SegmentwiseNnTrainer":
        return _lattice_layer(config)
    raise ConfigError(
        f"RASR's unit {sprint_unit!r} is not served. Check where `pymod-name` is set."
    )


@callback
def getSegmentList(
    corpusName: str,
    segmentList: Sequence[str],
    segmentsInfo: Mapping[str, Mapping[str, float]] | None = None,
    config: str = "",
    **_: Any,
) -> Iterator[str]:
    """Yields the segments of all epochs that are left."""
    return _bridge().segment_order(list(segmentList), segmentsInfo, config)


@callback
def feedInputAndTargetAlignment(
    features: Array,
    targetAlignment: Array,
    weights: Array | None = None,
    segmentName: str | None = None,
) -> None:
    _bridge().feed(to_segment(features, segmentName, weights, targetAlignment))


@callback
def feedInputAndTarget(
    features: Array,
    weights: Array | None = None,
    segmentName: str | None = None,
    alignment: Array | None = None,
    orthography: str | None = None,
    **speaker: str | None,
) -> None:
    _bridge().feed(
        to_segment(features, segmentName, weights, alignment, None, orth=orthography, **speaker)
    )


@callback
def feedInputAndTargetSegmentOrth(
    features: Array,
    targetSegmentOrth: str,
    weights: Array | None = None,
    segmentName: str | None = None,
) -> None:
    _bridge().feed(to_segment(features, segmentName, weights, orth=targetSegmentOrth))


@callback
def feedInputUnsupervised(
    features: Array, weights: Array | None = None, segmentName: str | None = None
) -> None:
    _bridge().feed(to_segment(features, segmentName, weights))


@callback
def feedInput(
    features: Array, weights: Array | None = None, segmentName: str | None = None
) -> Array:
    """Returns posteriors (classes, time). `finishError` or `finishDiscard` follows."""
    return to_matrix(_bridge().outputs(to_segment(features, segmentName, weights)))


@callback
def feedInputForwarding(
    features: Array, weights: Array | None = None, segmentName: str | None = None
) -> Array:
    """Returns posteriors (classes, time)."""
    return to_matrix(_bridge().outputs(to_segment(features, segmentName)))


@callback
def finishError(error: float, errorSignal: Array, naturalPairingType: str | None = None) -> None:
    if naturalPairingType not in (None, "softmax"):
        raise ConfigError(
            f"RASR pairs its error with {naturalPairingType!r}. Set its "
            "`natural-pairing-layer.layer-type` to softmax, or leave it out."
        )
    _bridge().finish(
        ExternalGradient(error, errorSignal.T, "logits" if naturalPairingType else "outputs")
    )


@callback
def finishDiscard() -> None:
    _bridge().finish(None)


@callback
def SprintNnPythonLayer(config: str = "") -> LatticeLayer:
    """Returns the layer for `layer-type = python`."""
    return _lattice_layer(config)


@callback
def exit() -> None:
    _bridge().close()


def _lattice_layer(config: str) -> LatticeLayer:
    """RASR asks for the layer and for its control object separately; both are the same."""
    if not _lattice_layers or _lattice_layers[0].is_finalized:
        _lattice_layers[:] = [LatticeLayer(_bridge(), config)]
    return _lattice_layers[0]


def _feature_scorer(config: str, control: Mapping[str, Any]) -> Any:
    ensure_logging()
    print_stacks_on_sigusr1()
    settings = Settings.from_option_string(config, "forward")
    settings.start_logging()
    log_running_copy()
    if settings.action != "forward":
        raise ConfigError(f"The feature scorer cannot `action:{settings.action}`. Leave it out.")
    with user_code("`SprintInterfacePythonFeatureScorer`"):
        return (settings.scorer_class or PythonFeatureScorer)(settings=settings, **control)
