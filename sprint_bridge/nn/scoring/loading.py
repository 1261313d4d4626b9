"""Finds the model that the settings mean, and its weights. Needs no TensorFlow."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sprint_bridge.nn.config.files import parse_json
from sprint_bridge.nn.config.runtime import OnnxSettings
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.targets import load_vocabularies
from sprint_bridge.nn.frontends.front_end import front_end_from
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.nn.graph.losses import RUNNING_PRIOR
from sprint_bridge.nn.graph.own_inputs import require_own_inputs
from sprint_bridge.nn.graph.preloading import preloaded, refuse_overwriting
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.nn.graph.weights import (
    Shapes,
    lazily_in_our_layout,
    open_checkpoint,
    require_all,
    stored_graph,
)
from sprint_bridge.nn.io.checkpoint import Checkpoint
from sprint_bridge.nn.io.lazy import LazyWeights, as_lazy, read_all
from sprint_bridge.nn.io.onnx_file import is_onnx
from sprint_bridge.nn.io.prior import floored, read_log_prior
from sprint_bridge.nn.io.rasr_config import SCALE_KEYS, RasrConfig
from sprint_bridge.nn.io.system_files import (
    MODEL_CONFIG,
    MODEL_FILES,
    ONNX_OPTIONS,
    SystemFolder,
    read_whole,
)
from sprint_bridge.nn.scoring.choice import Choice, choose_checkpoint
from sprint_bridge.nn.scoring.onnx_model import OnnxBackend
from sprint_bridge.util.arrays import Array, Weights
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import log
from sprint_bridge.util.text import read_text

_DEFAULT_PRIOR_SCALE = 0.7


@dataclass(frozen=True)
class ModelSource:
    """A graph with the checkpoint that the settings chose for it."""

    settings: Settings
    graph: Graph
    checkpoint: Checkpoint | None
    path: Path | None
    setting: str = "load"  # the option that chose the checkpoint
    system: SystemFolder | None = None
    onnx: OnnxBackend | None = None  # in place of a checkpoint; only running it shows its graph

    def __str__(self) -> str:
        return str(self.path or "a model without a checkpoint")

    @property
    def prior_file(self) -> str:
        """The one that the settings name, or a system's if it is of this output."""
        if self.system and self._has_trained_target and not self.settings.scorer.prior_file:
            return str(self.system.path / self.system.prior_name)
        return self.settings.scorer.prior_file

    @property
    def prior_scale(self) -> float:
        """The one that the settings give, or else the one that a system was tuned to."""
        if self.settings.scorer.prior_scale is not None:
            return self.settings.scorer.prior_scale
        return self._search_config.number(SCALE_KEYS["prior"], _DEFAULT_PRIOR_SCALE)

    def log_prior(self, classes: int) -> Array | None:
        """Returns the floored prior [C] of `prior_file`, or else the stored one."""
        if self.prior_file:
            held = self.system.prior if self.system else None
            file = held if held and str(held) == self.prior_file else self.prior_file
            return read_log_prior(file, classes)
        return self.stored_log_prior(classes)

    def stored_log_prior(self, classes: int) -> Array | None:
        """Returns the checkpoint's floored prior [C], unless that is of another output."""
        stored = self.checkpoint.log_prior if self.checkpoint else None
        if stored is None or len(stored) != classes or not self._has_trained_target:
            return None
        return floored(stored, f"The prior in {self}")

    @property
    def _search_config(self) -> RasrConfig:
        return self.system.search_config if self.system else RasrConfig()

    @property
    def _has_trained_target(self) -> bool:
        graphs = [graph for graph in (stored_graph(self.checkpoint), self.graph) if graph]
        return len({graph.target_of(graph.output) for graph in graphs} - {""}) < 2

    @property
    def speakers(self) -> list[str]:
        """The speakers in the order in which training numbered them."""
        description = self.checkpoint.description if self.checkpoint else None
        return list((description or {}).get("speakers", []))

    def hold_weights(self) -> None:
        """Reads them now, so that their file may change before the back end is loaded."""
        if self.checkpoint:
            self.checkpoint.unread = as_lazy(read_all(self.checkpoint.unread))

    def weights(self, computation: Computation) -> LazyWeights:
        """Returns the values of its parameters."""
        loading = self.settings.loading
        shapes = computation.weight_shapes
        weights = lazily_in_our_layout(self.checkpoint, self.graph) if self.checkpoint else {}
        if self.checkpoint is None and loading.allow_random:
            weights = as_lazy(_random_weights(shapes, self.settings.seed))
        is_own = self.checkpoint and self.settings.trains_model
        is_guarded = is_own and not self.settings.is_overridden("preload_from_files")
        trained = dict(weights) if is_guarded else {}
        for preload in loading.preloads:
            if not preload.for_training:
                supplied = preloaded(preload, self.graph, shapes)
                refuse_overwriting(preload, self.graph, supplied, trained)
                weights |= supplied
        # Layers that this output does not need, such as a second loss, are no cause for a warning.
        running = {node.owner for node in computation.nodes}
        idle = tuple(f"{name}/" for name in self.graph.layers if name not in running)
        offered = {
            name: array
            for name, array in weights.items()
            if name in shapes or not (name.startswith(idle) or name.endswith(f"/{RUNNING_PRIOR}"))
        }
        return require_all(offered, shapes, f"{self} (`{self.setting}`)")


def find_model(settings: Settings, input_dim: int = 0, output_dim: int = 0) -> ModelSource:
    load = settings.loading.load
    if not (load and Path(load).is_dir()):
        return _find_model(settings, input_dim, output_dim, None)

    def of_system(system: SystemFolder) -> ModelSource:
        model = _find_model(settings, input_dim, output_dim, system)
        system.version.check(MODEL_FILES)
        return model

    return read_whole(load, of_system)


def _find_model(
    settings: Settings, input_dim: int, output_dim: int, system: SystemFolder | None
) -> ModelSource:
    choice = Choice(system.model, "load") if system else choose_checkpoint(settings)
    path = choice.path
    if path and is_onnx(path):
        if system:
            file = system.file(ONNX_OPTIONS)
            options = parse_json(read_text(file, "system's options"), str(file))
            settings = settings.with_onnx_options(options, file)
        onnx = OnnxBackend(path, settings, input_dim)
        return ModelSource(settings, onnx.computation.graph, None, path, system=system, onnx=onnx)
    if settings.onnx != OnnxSettings(output=settings.onnx.output):
        raise ConfigError("The model is no ONNX file. Leave the options `onnx_...` out.")
    checkpoint = open_checkpoint(path, training_state=False, lazily=True) if path else None
    stored = stored_graph(checkpoint)
    if system and stored:
        stored = _completed(stored, system)
        if needs_code(stored) and not settings.network.is_given:
            settings = _with_system_code(settings, system)
    vocabularies = _vocabularies(settings, stored)
    if stored:
        require_own_inputs(stored, settings.network, vocabularies, path)
    stages = NetworkStages(
        settings.network, settings.host_streams(input_dim, output_dim), vocabularies, stored
    )
    epoch = choice.epoch(settings, checkpoint.position.epoch if checkpoint else 0)
    graph = stages.graph(epoch) if epoch else _graph_without_epoch(stages, settings, stored, path)
    return ModelSource(settings, graph, checkpoint, path, setting=choice.setting, system=system)


def needs_code(graph: Graph) -> bool:
    """Whether what a checkpoint stores of a graph is too little to run it as mere data."""
    try:
        Computation(Graph.from_description(graph.describe()), training=False)
    except ConfigError:
        return True
    return graph.preprocessing.needs_transform


def _vocabularies(settings: Settings, stored: Graph | None) -> dict[str, list[str]]:
    """A checkpoint holds its own, so their files need not be where it is scored."""
    given = settings.vocabularies
    absent = {k for k, v in given.items() if isinstance(v, str | Path) and not Path(v).exists()}
    unneeded = absent.intersection(stored.vocabularies if stored else ())
    return load_vocabularies({key: given[key] for key in given.keys() - unneeded})


def _completed(stored: Graph, system: SystemFolder) -> Graph:
    """Adds what the checkpoint of a system in format 1 lacks. Its blank is the last class."""
    if system.front_end is None:
        return stored
    blank = stored.streams["classes"].dim - 1 if system.description.topology == "ctc" else None
    return replace(stored, front_end=front_end_from(system.front_end), blank=blank)


def _with_system_code(settings: Settings, system: SystemFolder) -> Settings:
    config = system.file(MODEL_CONFIG)
    if not settings.scorer.trusts_code:
        raise ConfigError(
            f"The network of {system.path} needs the Python code in {config}. If you trust that "
            "file, give --trust-code (`trust_code` in Python and in `pymod-config`)."
        )
    return Settings(config, settings.overrides | {"epoch": None}, "forward")


def _graph_without_epoch(
    stages: NetworkStages, settings: Settings, stored: Graph | None, path: Path | None
) -> Graph:
    """Returns the last stage; for one of our checkpoints, the last that has its layers."""
    last = max(settings.loading.last_epoch, stages.pretrain_epoch_count + 1)
    final = stages.graph(last)
    if stored is not None:
        graphs = map(stages.graph, range(last, 0, -1))
        return next((g for g in graphs if g.layers.keys() == stored.layers.keys()), final)
    if path and settings.network.network_by_epoch and final != stages.graph(1):
        log.warning(
            "The name of %s has no epoch, so `get_network` is asked for epoch %d (`num_epochs`). "
            "Set `load_epoch` for another.",
            *(path, last),
        )
    return final


def _random_weights(shapes: Shapes, seed: int) -> Weights:
    log.warning("Scoring with random weights, as `allow_random_model_init` permits.")
    random = np.random.default_rng(seed)
    weights = {}
    for name, shape in sorted(shapes.items()):
        if len(shape) < 2:
            is_factor = name.endswith(("/variance", "/gamma", "/scale"))
            weights[name] = np.full(shape, is_factor, np.float32)
        else:
            limit = np.sqrt(6 / (np.prod(shape[:-1]) + shape[-1]))
            weights[name] = (random.random(shape, np.float32) * 2 - 1) * np.float32(limit)
    return weights
