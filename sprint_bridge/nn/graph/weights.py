"""Opens a checkpoint of either kind, and fits its weights to a network. Needs no TensorFlow."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.nn.graph.returnn_weights import from_returnn
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position, read_checkpoint
from sprint_bridge.nn.io.lazy import LazyArray, LazyWeights, read_all
from sprint_bridge.nn.io.model_files import epoch_in_name
from sprint_bridge.nn.io.onnx_file import refuse_onnx
from sprint_bridge.nn.io.tf_checkpoint import open_tf_checkpoint
from sprint_bridge.util.arrays import Array, Weights
from sprint_bridge.util.errors import DataError, some_of
from sprint_bridge.util.log import log

Shapes = Mapping[str, tuple[int, ...]]
# Returns the values of a computation's parameters. A back end calls it once, and keeps no copy.
WeightLoader = Callable[[Computation], LazyWeights]
Shaped = TypeVar("Shaped", Array, LazyArray)


def open_checkpoint(path: Path, training_state: bool = True, lazily: bool = False) -> Checkpoint:
    """Reads ours, or RETURNN's `.index`. The latter's weights still have RETURNN's layout."""
    refuse_onnx(path)
    if path.suffix != ".index":
        return read_checkpoint(path, training_state, lazily)
    variables = open_tf_checkpoint(path.with_suffix(""))
    step = int(variables.pop("global_step").read()) if "global_step" in variables else 0
    position = Position(epoch_in_name(path) or 0, True, step)
    if lazily:
        return Checkpoint(None, {}, position, unread=variables)
    return Checkpoint(None, read_all(variables), position)


def stored_graph(checkpoint: Checkpoint | None) -> Graph | None:
    described = checkpoint.description if checkpoint else None
    return Graph.from_description(described) if described else None


def in_our_layout(checkpoint: Checkpoint, graph: Graph) -> Weights:
    return read_all(lazily_in_our_layout(checkpoint, graph))


def lazily_in_our_layout(checkpoint: Checkpoint, graph: Graph, prefix: str = "") -> LazyWeights:
    """`prefix` is what the graph's layers have in front of their names in the checkpoint."""
    if checkpoint.description is not None:
        return checkpoint.lazy_weights
    layers = {
        name.removeprefix(prefix): x for name, x in graph.layers.items() if name.startswith(prefix)
    }
    return from_returnn(checkpoint.lazy_weights, layers)


def require_all(weights: dict[str, Shaped], shapes: Shapes, source: object) -> dict[str, Shaped]:
    """Returns the weights named in `shapes`, which must all be there and fit. Reports the rest."""
    if missing := [name for name in shapes if name not in weights]:
        raise DataError(
            f"{source} lacks {some_of(missing)}. Is it a checkpoint of this `network`? "
            "`import_model_train_epoch1` and `preload_from_files` load a part of a model."
        )
    for name, shape in shapes.items():
        if weights[name].shape != shape:
            raise DataError(
                f"{name!r} has shape {weights[name].shape} in {source}, but {shape} in the "
                "network. Check `num_inputs`, `num_outputs` and the layer's `n_out`."
            )
    if unused := [name for name in weights if name not in shapes]:
        log.warning(
            "%s holds weights that `network` does not use: %s.", source, some_of(unused, 20)
        )
    return {name: weights[name] for name in shapes}


def take_fitting(weights: dict[str, Shaped], shapes: Shapes, source: object) -> dict[str, Shaped]:
    """Returns the weights that fit, and reports which were copied and which were not."""
    taken = {n: weights[n] for n, s in shapes.items() if n in weights and weights[n].shape == s}
    if not taken:
        raise DataError(f"No variable of {source} fits the network; it has {some_of(weights)}.")
    everything = len(shapes) + len(weights)
    log.info("Copied %d variables from %s: %s.", len(taken), source, some_of(taken, everything))
    for what, names in (
        ("Of another shape there", [n for n in shapes if n in weights and n not in taken]),
        ("Not there", [name for name in shapes if name not in weights]),
        ("Unused there", [name for name in weights if name not in shapes]),
    ):
        if names:
            log.info("%s: %s.", what, some_of(names, everything))
    return taken
