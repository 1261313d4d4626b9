"""Our weights under RETURNN's names and in its layouts, and back."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.layers.full_sum import AccumulateMean
from sprint_bridge.nn.graph.layers.normalisation import BatchNorm
from sprint_bridge.nn.graph.layers.recurrent import CELL_UNITS, LSTM_WEIGHTS, Lstm
from sprint_bridge.nn.graph.layers.user import KerasLayer
from sprint_bridge.nn.graph.losses import RUNNING_PRIOR
from sprint_bridge.nn.graph.node import Node
from sprint_bridge.nn.graph.rewriting import Layers
from sprint_bridge.nn.io.lazy import LazyArray, LazyWeights, in_memory
from sprint_bridge.util.arrays import Array, Weights

# Where our gate blocks i, f, g, o stand in RETURNN's two layouts.
_IN_NATIVE = (1, 2, 0, 3)
_IN_CELL = (0, 2, 1, 3)
_NATIVE = re.compile(r"(.+)/rec/W_re")
_CELL = re.compile(r"(.+)/rec/(?:rnn/)?(?:basic_)?lstm_(?:fused_)?cell/(kernel|weights)")
_OLD_NORMALISED_CELL = re.compile(r"(.+/rec/)rnn/((?:W|bias|gamma|beta)_\w+)")
_BATCH_NORM = re.compile(r"(.+/batch_norm/).*?(mean|variance|gamma|beta)")


def from_returnn(given: LazyWeights, layers: Layers) -> LazyWeights:
    """Converts RETURNN's variables of any age. Their names tell the layout, and not the unit."""
    scopes = _changed_scopes(layers)
    variables = {_in_our_scope(name, scopes): array for name, array in given.items()}
    weights = {}

    def add_lstm(layer: str, parts: Sequence[LazyArray], is_cell: bool) -> None:
        order = _IN_CELL if is_cell else _IN_NATIVE
        kernel, recurrent = (_lazily_reordered(part, order) for part in parts[:2])
        bias = _reordered(parts[2].read(), order)
        units = recurrent.shape[0]
        unit_options = layers.get(layer, {}).get("unit_opts") or {}
        bias[units : 2 * units] += float(unit_options.get("forget_bias", is_cell))
        weights[f"{layer}/kernel"] = kernel
        weights[f"{layer}/bias"] = in_memory(bias)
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
            parts = (_rows(kernel, rows) for rows in (slice(-units), slice(-units, None)))
            add_lstm(match[1], [*parts, variables.pop(bias_name)], True)
        elif match := _OLD_NORMALISED_CELL.fullmatch(name):
            weights[match[1] + match[2]] = variables.pop(name)
        elif match := _BATCH_NORM.fullmatch(name):
            weights[match[1] + match[2]] = in_memory(variables.pop(name).read().reshape(-1))
        elif name.endswith("/mean_1"):  # accumulate_mean's, whose plain name an operation took
            weights[name.removesuffix("_1")] = variables.pop(name)
    return variables | weights


def our_name(name: str, layers: Layers) -> str:
    """Takes the name of a variable as a config gives it, ours or RETURNN's."""
    name = _in_our_scope(name, _changed_scopes(layers))
    for theirs, ours in (("W", "kernel"), ("W_re", "recurrent_kernel"), ("b", "bias")):
        if name.endswith(f"/rec/{theirs}"):
            return name.removesuffix(f"rec/{theirs}") + ours
    return name


def to_returnn(computation: Computation, weights: Weights) -> Weights:
    """Returns the variables of a RETURNN checkpoint, as far as `weights` holds them."""
    variables: Weights = {}
    for node in computation.nodes:
        if isinstance(node.spec, KerasLayer):
            raise node.wrong("it is a Keras layer, for which RETURNN has no variables.")
        own = {
            path.removeprefix(f"{node.owner}/"): weights[path]
            for path in node.parameters()
            if path in weights and path != node.path(RUNNING_PRIOR)
        }
        scope = _scope(node.owner)
        variables |= {f"{scope}/{name}": array for name, array in _renamed(node, own).items()}
    return variables


def _scope(layer: str) -> str:
    """Returns a layer's name as RETURNN's variables have it: `left-output` is `left__output`."""
    plain = re.sub(r"""[:(){}&+*'" ,-]""", "__", layer.encode("ascii", "ignore").decode())
    return re.sub(r"(^|/)_", r"\1.95.", plain)


def _changed_scopes(layers: Layers) -> dict[str, str]:
    return {_scope(name): name for name in layers if _scope(name) not in layers}


def _in_our_scope(variable: str, scopes: Mapping[str, str]) -> str:
    scope = max((s for s in scopes if variable.startswith(f"{s}/")), key=len, default=None)
    return variable if scope is None else scopes[scope] + variable.removeprefix(scope)


def _renamed(node: Node, own: Weights) -> Weights:
    if isinstance(node.spec, Lstm) and own:
        own |= _lstm_variables(node.spec, [own.pop(name) for name in LSTM_WEIGHTS])
    if isinstance(node.spec, AccumulateMean) and own:
        own["mean_1"] = own.pop("mean")  # An operation of RETURNN's has taken the plain name.
    norm = node.spec if isinstance(node.spec, BatchNorm) else node.batch_norm
    if norm is not None:
        layer = node.owner.rpartition("/")[2]
        prefix = (f"{layer}_{layer}_output_", "", "v2_")[norm.returnn_version]
        shape = [-1] if norm.returnn_version == 2 else [*[1] * (node.shape.rank - 1), -1]
        for name in [name for name in own if name.startswith("batch_norm/")]:
            own[name.replace("/", f"/{prefix}", 1)] = own.pop(name).reshape(shape)
    return own


def _lstm_variables(spec: Lstm, parts: Sequence[Array]) -> Weights:
    is_cell = spec.unit in CELL_UNITS
    kernel, recurrent, bias = parts
    bias = bias - spec.forget_offset
    order = np.argsort(_IN_CELL if is_cell else _IN_NATIVE).tolist()
    kernel, recurrent, bias = (_reordered(part, order) for part in (kernel, recurrent, bias))
    if not is_cell:
        return {"rec/W": kernel, "rec/W_re": recurrent, "rec/b": bias}
    cell = "rec/basic_lstm_cell" if spec.unit == "basiclstm" else "rec/lstm_cell"
    return {f"{cell}/kernel": np.vstack([kernel, recurrent]), f"{cell}/bias": bias}


def _reordered(gates: Array, order: Sequence[int]) -> Array:
    blocks = np.split(gates, 4, axis=-1)
    return np.concatenate([blocks[index] for index in order], -1)


def _lazily_reordered(gates: LazyArray, order: Sequence[int]) -> LazyArray:
    return LazyArray(gates.shape, lambda: _reordered(gates.read(), order))


def _rows(matrix: LazyArray, rows: slice) -> LazyArray:
    shape = (len(range(matrix.shape[0])[rows]), *matrix.shape[1:])
    return LazyArray(shape, lambda: matrix.read()[rows])
