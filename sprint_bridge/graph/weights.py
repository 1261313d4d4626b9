"""Opens a checkpoint of either kind, and fits its weights to a network. Needs no TensorFlow."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array, Weights
from sprint_bridge.config.checkpoints import Preload
from sprint_bridge.errors import DataError, some_of
from sprint_bridge.formats.checkpoint import Checkpoint, Position, read_checkpoint
from sprint_bridge.formats.model_files import epoch_in_name, named_checkpoint
from sprint_bridge.formats.tf_checkpoint import read_tf_checkpoint
from sprint_bridge.graph.computation import Computation
from sprint_bridge.graph.graph import Graph
from sprint_bridge.log import log

Shapes = Mapping[str, tuple[int, ...]]
# Returns the values of a computation's parameters. A back end calls it once, and keeps no copy.
WeightLoader = Callable[[Computation], Weights]

# Where our gate blocks i, f, g, o stand in RETURNN's two layouts.
_FROM_NATIVE, _FROM_CELL = (1, 2, 0, 3), (0, 2, 1, 3)
_NATIVE = re.compile(r"(.+)/rec/W_re")
_CELL = re.compile(r"(.+)/rec/(?:rnn/)?(?:basic_)?lstm_(?:fused_)?cell/(kernel|weights)")
_BATCH_NORM = re.compile(r"(.+/batch_norm/).*?(mean|variance|gamma|beta)")


def open_checkpoint(path: Path, training_state: bool = True) -> Checkpoint:
    """Reads ours, or RETURNN's `.index`. The latter's weights still have RETURNN's layout."""
    if path.suffix != ".index":
        return read_checkpoint(path, training_state)
    variables = read_tf_checkpoint(path.with_suffix(""))
    step = int(variables.pop("global_step", 0))
    return Checkpoint(None, variables, Position(epoch_in_name(path) or 0, True, step))


def stored_graph(checkpoint: Checkpoint | None) -> Graph | None:
    described = checkpoint.description if checkpoint else None
    return Graph.from_description(described) if described else None


def forget_bias(layer: Mapping[str, Any], is_cell: bool) -> float:
    """Returns what RETURNN adds to the forget gate at run time. We keep it in the bias."""
    return float((layer.get("unit_opts") or {}).get("forget_bias", is_cell))


def in_our_layout(checkpoint: Checkpoint, graph: Graph, prefix: str = "") -> Weights:
    """Converts RETURNN's variables, whose layers are ours without `prefix`. Names tell layouts."""
    if checkpoint.description is not None:
        return checkpoint.weights
    variables, weights = dict(checkpoint.weights), {}

    def add_lstm(layer: str, parts: Sequence[Array], is_cell: bool) -> None:
        blocks = (np.split(part, 4, axis=-1) for part in parts)
        order = _FROM_CELL if is_cell else _FROM_NATIVE
        kernel, recurrent, bias = (np.concatenate([b[i] for i in order], -1) for b in blocks)
        units = len(recurrent)
        bias[units : 2 * units] += forget_bias(graph.layers.get(prefix + layer, {}), is_cell)
        weights[f"{layer}/kernel"], weights[f"{layer}/bias"] = kernel, bias
        weights[f"{layer}/recurrent_kernel"] = recurrent

    for name in list(variables):
        if match := _NATIVE.fullmatch(name):
            # Very old checkpoints keep the input projection outside `rec/`.
            scope = f"{match[1]}/rec" if f"{match[1]}/rec/W" in variables else match[1]
            names = (f"{scope}/W", name, f"{scope}/b")
            if all(part in variables for part in names):
                add_lstm(match[1], [variables.pop(part) for part in names], False)
        elif match := _CELL.fullmatch(name):
            bias_name = name.removesuffix(match[2]) + ("bias" if match[2] == "kernel" else "biases")
            kernel = variables.pop(name)
            units = kernel.shape[1] // 4
            add_lstm(match[1], [kernel[:-units], kernel[-units:], variables.pop(bias_name)], True)
        elif match := _BATCH_NORM.fullmatch(name):
            weights[match[1] + match[2]] = variables.pop(name).reshape(-1)
        elif name.endswith("/mean_1"):  # accumulate_mean's, whose plain name an operation took
            weights[name.removesuffix("_1")] = variables.pop(name)
    return variables | weights


def require_all(weights: Weights, shapes: Shapes, source: object) -> Weights:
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


def take_fitting(weights: Weights, shapes: Shapes, source: object) -> Weights:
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


def preloaded(preload: Preload, graph: Graph, shapes: Shapes) -> Weights:
    """Returns what one entry of `preload_from_files` supplies of the weights in `shapes`."""
    path = named_checkpoint(preload.file, "preload_from_files")
    source = f"{path} (`preload_from_files`)"
    stored = in_our_layout(open_checkpoint(path, False), graph, preload.prefix)
    renamed = {_our_name(new): _our_name(old) for new, old in preload.renamed.items()}
    ignored = {_our_name(name) for name in preload.ignored_names}
    prefixes = tuple(prefix.replace("/rec/", "/") for prefix in preload.ignored_prefixes)
    names_there = {name: name.replace(preload.prefix, "") for name in shapes}
    known = [*names_there, *names_there.values(), *stored]
    idle = sorted((renamed.keys() | ignored).difference(known))
    idle += [prefix for prefix in prefixes if not any(name.startswith(prefix) for name in known)]
    if idle:
        log.warning(
            "No weight has the name %s, which the options of %s give.", some_of(idle), source
        )
    wanted, found = {}, {}
    for name, there in names_there.items():
        is_ignored = {name, there} & ignored or any(n.startswith(prefixes) for n in (name, there))
        if preload.prefix in name and not is_ignored:
            wanted[name] = shapes[name]
            names_there[name] = renamed.get(name, renamed.get(there, there))
            if names_there[name] in stored:
                found[name] = stored[names_there[name]]
    required = {n: s for n, s in wanted.items() if n in found or not preload.ignore_missing}
    require_all(found, required, f"{path} (`preload_from_files`, without `ignore_missing`)")
    if unused := stored.keys() - {names_there[name] for name in found}:
        log.info("Not used of %s: %s.", source, some_of(sorted(unused), len(unused)))
    return take_fitting(found, wanted, source)


def _our_name(name: str) -> str:
    for theirs, ours in (("W", "kernel"), ("W_re", "recurrent_kernel"), ("b", "bias")):
        if name.endswith(f"/rec/{theirs}"):
            return name.removesuffix(f"rec/{theirs}") + ours
    return name
