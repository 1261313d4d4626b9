"""A trained model as an object, and its summary."""

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sprint_bridge.arrays import Array
from sprint_bridge.config.settings import ConfigSource
from sprint_bridge.data.segment import Segment
from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.learning_rates import History, read_history
from sprint_bridge.graph.computation import Computation, NeedsTensorFlow
from sprint_bridge.graph.rewriting import sources_of
from sprint_bridge.scoring.loading import Model, find_model
from sprint_bridge.scoring.scorer import Scorer
from sprint_bridge.tasks.inputs import Overrides, as_overrides, model_settings


class AcousticModel:
    """Scores features [T, D] as RASR extracts them.

    >>> model = AcousticModel("blstm.config", epoch=5)
    >>> model.log_posteriors(features)

    Args:
        model: a config (file or dictionary), or a checkpoint.
        epoch: with a config, the epoch to load; by default the newest.
        config: with one of RETURNN's checkpoints, its config.
        layer: the layer to take outputs from.
        options: overrides, as a dictionary or as `key:value,key:value`.
    """

    def __init__(
        self,
        model: ConfigSource,
        *,
        epoch: int | None = None,
        config: ConfigSource | None = None,
        layer: str | None = None,
        options: Overrides = None,
    ) -> None:
        overrides = as_overrides(options) | ({"forward_output_layer": layer} if layer else {})
        self._model = find_model(model_settings(model, epoch, config, overrides))
        self._scorer: Scorer | None = None

    def log_posteriors(self, features: ArrayLike) -> Array:
        """Returns [T', C]."""
        return scorer_of(self).log_posteriors(Segment(None, np.asarray(features)))

    def outputs(self, features: ArrayLike) -> Array:
        """Returns the layer's activations [T', C]; for a softmax, posteriors."""
        return scorer_of(self).outputs(Segment(None, np.asarray(features)))


def found_model(model: AcousticModel) -> Model:
    return model._model


def scorer_of(model: AcousticModel) -> Scorer:
    """Loads the back end on first use, so that `info` needs none."""
    model._scorer = model._scorer or Scorer(model._model, keeps_bad_features=False)
    return model._scorer


def computation_of(model: AcousticModel) -> Computation:
    """Loads the network only if the config's own code must run to tell its shapes."""
    if model._scorer is None:
        with contextlib.suppress(NeedsTensorFlow):
            return Computation(model._model.graph, training=False)
    return scorer_of(model).computation


def output_dim_of(model: AcousticModel) -> int:
    return computation_of(model).output_shape(model._model.graph.output).dim


@dataclass(frozen=True)
class LayerInfo:
    """One row of the table that `info` prints."""

    name: str
    kind: str
    sources: tuple[str, ...]
    outputs: int | None
    parameters: int


@dataclass(frozen=True)
class ModelInfo:
    """What a checkpoint and its config say about a model."""

    checkpoint: Path | None
    epoch: int
    finished: bool
    input_dim: int
    layers: list[LayerInfo]
    has_prior: bool
    history: History


def info(model: AcousticModel) -> ModelInfo:
    """Describes layers, sizes, epoch and scores, without TensorFlow."""
    found = found_model(model)
    checkpoint, graph = found.checkpoint, found.graph
    weights = checkpoint.lazy_weights if checkpoint else {}
    sizes = dict.fromkeys(graph.layers, 0)
    for name, array in weights.items():
        owners = [layer for layer in graph.layers if name.startswith(f"{layer}/")]
        if owners:
            sizes[max(owners, key=len)] += math.prod(array.shape)
    dims = {name: layer.get("n_out") for name, layer in graph.layers.items()}
    with contextlib.suppress(ConfigError):  # A user's own code would need TensorFlow.
        nodes = Computation(graph, training=True).nodes
        dims |= {node.name: node.shape.classes or node.shape.dim for node in nodes}
    layers = [
        LayerInfo(name, layer["class"], tuple(sources_of(layer)), dims[name], sizes[name])
        for name, layer in graph.layers.items()
    ]
    history = checkpoint.history if checkpoint else {}
    if not history and Path(rate_file := found.settings.rates.file).is_file():
        history = read_history(Path(rate_file))
    return ModelInfo(
        found.path,
        checkpoint.position.epoch if checkpoint else 0,
        checkpoint is None or checkpoint.position.finished,
        graph.input_dim // graph.frontend.window,
        layers,
        checkpoint is not None and checkpoint.log_prior is not None,
        history,
    )
