"""Finds the model that the settings mean, and its weights. Needs no TensorFlow."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sprint_bridge.arrays import Array, Weights
from sprint_bridge.config.checkpoints import LoadSettings
from sprint_bridge.config.settings import Settings
from sprint_bridge.data.targets import load_vocabularies
from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.checkpoint import Checkpoint
from sprint_bridge.formats.lazy import LazyWeights, as_lazy
from sprint_bridge.formats.model_files import ModelFiles, named_checkpoint
from sprint_bridge.graph.computation import Computation
from sprint_bridge.graph.graph import Graph
from sprint_bridge.graph.losses import RUNNING_PRIOR
from sprint_bridge.graph.stages import NetworkStages
from sprint_bridge.graph.weights import (
    Shapes,
    lazily_in_our_layout,
    open_checkpoint,
    preloaded,
    require_all,
    stored_graph,
)
from sprint_bridge.log import log


@dataclass(frozen=True)
class Model:
    """A graph with the checkpoint that the settings chose for it."""

    settings: Settings
    graph: Graph
    checkpoint: Checkpoint | None
    path: Path | None
    setting: str = "load"  # the option that chose the checkpoint

    def __str__(self) -> str:
        return str(self.path or "a model without a checkpoint")

    @property
    def log_prior(self) -> Array | None:
        """The checkpoint's prior, unless it is of another target than this output's."""
        stored = stored_graph(self.checkpoint)
        layers = [graph.layers.get(graph.output, {}) for graph in (stored, self.graph) if graph]
        targets = {layer["target"] for layer in layers if layer.get("target")}
        return self.checkpoint.log_prior if self.checkpoint and len(targets) < 2 else None

    @property
    def speakers(self) -> list[str]:
        """The speakers in the order in which training numbered them."""
        description = self.checkpoint.description if self.checkpoint else None
        return list((description or {}).get("speakers", []))

    def weights(self, computation: Computation) -> LazyWeights:
        """Returns the values of its parameters."""
        loading, shapes = self.settings.loading, computation.weight_shapes
        weights = lazily_in_our_layout(self.checkpoint, self.graph) if self.checkpoint else {}
        if self.checkpoint is None and loading.allow_random:
            weights = as_lazy(_random_weights(shapes, self.settings.seed))
        for preload in loading.preloads:
            if not preload.for_training:
                weights |= preloaded(preload, self.graph, shapes)
        # Layers that this output does not need, such as a second loss, are no cause for a warning.
        running = {node.owner for node in computation.nodes}
        idle = tuple(f"{name}/" for name in self.graph.layers if name not in running)
        offered = {
            name: array
            for name, array in weights.items()
            if name in shapes or not (name.startswith(idle) or name.endswith(f"/{RUNNING_PRIOR}"))
        }
        return require_all(offered, shapes, f"{self} (`{self.setting}`)")


def find_model(settings: Settings, input_dim: int = 0, output_dim: int = 0) -> Model:
    path, setting = _chosen_checkpoint(settings.loading)
    checkpoint = open_checkpoint(path, training_state=False, lazily=True) if path else None
    stored, network = stored_graph(checkpoint), settings.network
    vocabularies = stored.vocabularies if stored else load_vocabularies(settings.vocabularies)
    stages = NetworkStages(
        network, settings.host_streams(input_dim, output_dim), vocabularies, stored
    )
    epoch = settings.loading.load_epoch or (checkpoint.position.epoch if checkpoint else 0)
    graph = stages.graph(epoch) if epoch else _graph_without_epoch(stages, settings, stored, path)
    if graph.frontend.needs_transform and settings.transform is None:
        raise ConfigError(
            f"{path} was trained with a `segment_transform`, which a checkpoint does not hold. "
            "Give the config too (`configfile`, --config)."
        )
    if stored and stored.frontend != graph.frontend:
        log.warning(
            "%s was trained with %s, but the config has %s.", path, stored.frontend, graph.frontend
        )
    return Model(settings, graph, checkpoint, path, setting)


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


def _chosen_checkpoint(loading: LoadSettings) -> tuple[Path | None, str]:
    """Returns the file, and the option that chose it."""
    if loading.load and not (loading.epoch and loading.model):
        return named_checkpoint(loading.load, "load"), "load"
    files = ModelFiles(Path(loading.model)) if loading.model else None
    epoch = loading.epoch or loading.load_epoch
    can_do_without = loading.allow_random or any(not p.for_training for p in loading.preloads)
    if can_do_without and not (files and (epoch or files.epochs())):
        return None, "preload_from_files"
    if files is None:
        raise ConfigError("No checkpoint is named. Set `model` and `epoch`, or `load`.")
    return files.existing(epoch or None), "epoch" if epoch else "model"


def _random_weights(shapes: Shapes, seed: int) -> Weights:
    log.warning("Scoring with random weights, as `allow_random_model_init` permits.")
    random, weights = np.random.default_rng(seed), {}
    for name, shape in sorted(shapes.items()):
        if len(shape) < 2:
            is_factor = name.endswith(("/variance", "/gamma", "/scale"))
            weights[name] = np.full(shape, is_factor, np.float32)
        else:
            limit = np.sqrt(6 / (np.prod(shape[:-1]) + shape[-1]))
            weights[name] = (random.random(shape, np.float32) * 2 - 1) * np.float32(limit)
    return weights
