"""A model's summary, and the learning curves of several."""

import contextlib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.nn.engine.curves import curves_picture
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.rewriting import sources_of
from sprint_bridge.nn.io.learning_rates import History, read_history, score_keys
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.outputs import new_picture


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
    onnx: str = ""  # how the inputs and outputs of an ONNX model are read

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)


def info(model: AcousticModel) -> ModelInfo:
    """Describes layers, sizes, epoch and scores, without TensorFlow."""
    checkpoint = model.source.checkpoint
    graph = model.graph
    weights = checkpoint.lazy_weights if checkpoint else {}
    sizes = dict.fromkeys(graph.layers, 0)
    for name, array in weights.items():
        owners = [layer for layer in graph.layers if name.startswith(f"{layer}/")]
        if owners:
            sizes[max(owners, key=len)] += math.prod(array.shape)
    if onnx := model.source.onnx:
        sizes[graph.output] = onnx.network.session.file.parameters
    dims = {name: layer.get("n_out") for name, layer in graph.layers.items()}
    with contextlib.suppress(ConfigError):  # A user's own code would need TensorFlow.
        nodes = Computation(graph, training=True).nodes
        dims |= {node.name: node.shape.classes or node.shape.dim for node in nodes}
    layers = [
        LayerInfo(name, layer["class"], tuple(sources_of(layer)), dims[name], sizes[name])
        for name, layer in graph.layers.items()
    ]
    return ModelInfo(
        checkpoint=model.source.path,
        epoch=model.epoch,
        finished=checkpoint is None or checkpoint.position.finished,
        input_dim=model.input_dim,
        layers=layers,
        has_prior=checkpoint is not None and checkpoint.log_prior is not None,
        history=_history(model),
        onnx=str(onnx.network) if onnx else "",
    )


def plot_curves(
    models: Mapping[str, AcousticModel], output: str | os.PathLike[str], *, force: bool = False
) -> None:
    """Draws the scores, errors and learning rates of the models, by name, into one PNG."""
    path = new_picture(output, force)
    histories = {name: _history(model) for name, model in models.items()}
    for name, history in histories.items():
        if not score_keys([history]):
            raise ConfigError(
                f"{name} has no scores to plot. For one of RETURNN's checkpoints, give its config "
                "with `learning_rate_file`."
            )
    write_file(path, curves_picture(histories))


def _history(model: AcousticModel) -> History:
    """RETURNN's checkpoints hold none, and leave it to `learning_rate_file`."""
    checkpoint = model.source.checkpoint
    history = checkpoint.history if checkpoint else {}
    if not history and Path(rate_file := model.settings.rates.file).is_file():
        return read_history(Path(rate_file))
    return history
