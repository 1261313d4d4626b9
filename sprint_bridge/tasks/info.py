"""A model's summary."""

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.learning_rates import History, read_history
from sprint_bridge.graph.computation import Computation
from sprint_bridge.graph.rewriting import sources_of
from sprint_bridge.scoring.model import AcousticModel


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
    history = checkpoint.history if checkpoint else {}
    if not history and Path(rate_file := model.settings.rates.file).is_file():
        history = read_history(Path(rate_file))
    return ModelInfo(
        checkpoint=model.source.path,
        epoch=model.epoch,
        finished=checkpoint is None or checkpoint.position.finished,
        input_dim=model.input_dim,
        layers=layers,
        has_prior=checkpoint is not None and checkpoint.log_prior is not None,
        history=history,
        onnx=str(onnx.network) if onnx else "",
    )
