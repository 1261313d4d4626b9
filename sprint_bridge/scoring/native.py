"""Runs LSTM and feed-forward networks on the native kernels, without TensorFlow."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from sprint_bridge.arrays import Array, Weights
from sprint_bridge.graph.graph import Graph, Node
from sprint_bridge.graph.weights import CELL_UNITS, LSTM_WEIGHTS, NATIVE_UNITS
from sprint_bridge.kernels import reference
from sprint_bridge.kernels.library import instruction_set
from sprint_bridge.kernels.lstm import PackedLstm
from sprint_bridge.kernels.matrix import PackedMatrix
from sprint_bridge.kernels.threads import kept_threads, run_all
from sprint_bridge.scoring.loading import Model

_ACTIVATIONS: dict[str | None, Callable[[Array], Array]] = {
    **dict.fromkeys((None, "identity"), lambda x: x),
    **dict.fromkeys(("swish", "silu"), lambda x: x * reference.sigmoid(x)),
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": reference.sigmoid,
    "softmax": lambda x: np.exp(reference.log_softmax(x)),
    "log_softmax": reference.log_softmax,
}
_COMBINATIONS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "average": np.add}
_INITIALISERS = {"forward_weights_init", "recurrent_weights_init", "bias_init"}
_DENSE = {"n_out", "activation", "with_bias", *_INITIALISERS}
_OPTIONS = {
    "rec": {"n_out", "unit", "direction", "unit_opts", *_INITIALISERS},
    **dict.fromkeys(("linear", "softmax"), _DENSE),
    **dict.fromkeys(("copy", "dropout"), {"n_out"}),  # noqa: RUF024 - never changed
    "activation": {"n_out", "activation"},
    "combine": {"n_out", "activation", "kind"},
    "specaugment": {"time_masks", "time_width", "feature_masks", "feature_width", "clip"},
}
# Shorter segments take less time than starting a thread does.
_LEAST_FRAMES_FOR_THREADS = 16


def obstacle(graph: Graph) -> str | None:
    """Says why this back end cannot run the graph. TensorFlow's then reports any mistake in it."""
    nodes = graph.nodes(training=False)
    for node in nodes:
        options, unit = node.options, node.options.get("unit", "lstm")
        if not (
            node.kind in _OPTIONS
            and options.keys() <= _OPTIONS[node.kind]
            and node.batch_norm is None
            and node.sources
            and all(source == "data" or source in graph.layers for source in node.sources)
            and _activation(node) in _ACTIVATIONS
            and (node.kind != "combine" or options.get("kind") in _COMBINATIONS)
            and str(unit).lower() in NATIVE_UNITS + CELL_UNITS
            and options.get("direction", 1) in (1, -1)
            and (options.get("unit_opts") or {}).keys() <= {"forget_bias"}
            and (
                not _has_weights(node)
                or (type(options.get("n_out")) is int and options["n_out"] > 0)
            )
        ):
            return f"layer `{node.name}` (class `{node.kind}`) needs TensorFlow"
    return "`context_window` needs TensorFlow" if graph.frontend.context_window > 1 else None


class NativeBackend:
    def __init__(self, model: Model, precision: str, threads: int) -> None:
        self._precision, self._threads = precision, threads
        nodes = model.graph.nodes(training=False)
        while (
            len(nodes) > 1 and nodes[-1].kind == "copy" and nodes[-1].sources == (nodes[-2].name,)
        ):
            nodes.pop()  # A copy of a softmax is that softmax.
        self._last = nodes[-1]
        self.final_softmax = (
            _activation(self._last) if "softmax" in str(_activation(self._last)) else None
        )
        self.uses_context = any(node.kind == "rec" for node in nodes)
        shapes, self.output_dim = _shapes(nodes, model.graph.input_dim)
        weights = model.weights(shapes)
        recurrent = [node for node in nodes if node.kind == "rec"]
        packed = run_all(lambda node: self._lstm(node, weights), recurrent, threads)
        self._lstms = dict(zip((node.name for node in recurrent), packed, strict=True))
        self._operations = {n.name: self._operation(n, weights) for n in nodes if n.kind != "rec"}
        # Neighbours with the same sources, such as a level's two directions, run side by side.
        groups = itertools.groupby(nodes, lambda node: (node.sources, node.kind))
        self._groups = [list(group) for _, group in groups]

    def __str__(self) -> str:
        kernels = f"native kernels ({instruction_set()})"
        return f"{kernels} with {self._threads} threads in {self._precision}"

    def run(self, batch: Sequence[Array]) -> list[Array]:
        with kept_threads(self._threads):
            return [self._run_one(features) for features in batch]

    def _run_one(self, features: Array) -> Array:
        threads = self._threads if len(features) >= _LEAST_FRAMES_FOR_THREADS else 1
        values: dict[tuple[str, ...], Array] = {("data",): features}
        for index, group in enumerate(self._groups):
            names = group[0].sources
            later = [other[0].sources for other in self._groups[index + 1 :]]
            if group[0].kind == "combine":
                sources = [values[name,] for name in names]
            else:
                sources = [
                    values[names] if names in values else np.hstack([values[n,] for n in names])
                ]
            values = {k: v for k, v in values.items() if any({*k} <= {*used} for used in later)}
            values |= self._run_group(group, sources, threads)
        # The caller changes the result in place, so it must not be the features themselves.
        result = values[self._last.name,]
        return result.copy() if result is features else np.ascontiguousarray(result)

    def _run_group(
        self, group: list[Node], sources: list[Array], threads: int
    ) -> dict[tuple[str, ...], Array]:
        share, names = max(threads // len(group), 1), tuple(node.name for node in group)
        if group[0].kind != "rec":
            results = run_all(lambda node: self._apply(node, sources, share), group, threads)
            return {(name,): result for name, result in zip(names, results, strict=True)}
        # The next level takes the directions joined, so they are written side by side at once.
        ends = np.cumsum([node.options["n_out"] for node in group])
        joined = np.empty((len(sources[0]), ends[-1]), np.float32)
        parts = dict(zip(names, np.hsplit(joined, ends[:-1]), strict=True))
        run_all(
            lambda name: self._lstms[name].apply(sources[0], share, parts[name]), names, threads
        )
        return {names: joined} | {(name,): part for name, part in parts.items()}

    def _apply(self, node: Node, sources: list[Array], threads: int) -> Array:
        result = self._operations[node.name](sources, threads)
        if node is self._last and self.final_softmax:
            return result
        return _ACTIVATIONS[_activation(node)](result)

    def _lstm(self, node: Node, weights: Weights) -> PackedLstm:
        kernel, recurrent, bias = (weights[f"{node.owner}/{name}"] for name in LSTM_WEIGHTS)
        return PackedLstm(
            kernel, recurrent, bias, node.options.get("direction") == -1, self._precision
        )

    def _operation(self, node: Node, weights: Weights) -> Callable[[list[Array], int], Array]:
        options = node.options
        if _has_weights(node):
            matrix = PackedMatrix(weights[f"{node.owner}/W"], self._precision)
            offset = weights.get(f"{node.owner}/b") if options.get("with_bias", True) else None
            offset = None if offset is None else np.ascontiguousarray(offset, np.float32)
            return lambda sources, threads: matrix.apply(sources[0], offset, threads)
        if node.kind == "combine":
            combine = _COMBINATIONS[options["kind"]]
            divisor = len(node.sources) if options["kind"] == "average" else 1
            return lambda sources, _: functools.reduce(combine, sources) / np.float32(divisor)
        clip = options.get("clip")
        return lambda sources, _: np.clip(sources[0], *clip) if clip else sources[0]


def _activation(node: Node) -> str | None:
    name: str | None = node.options.get("activation", "softmax" if node.kind == "softmax" else None)
    return name


def _has_weights(node: Node) -> bool:
    return node.kind in ("rec", "linear", "softmax")


def _shapes(nodes: Sequence[Node], input_dim: int) -> tuple[dict[str, tuple[int, ...]], int]:
    """Returns the shapes of the weights, and the dimension of the last node."""
    dims, shapes = {"data": input_dim}, dict[str, tuple[int, ...]]()
    for node in nodes:
        sizes = [dims[name] for name in node.sources]
        given = max(sizes) if node.kind == "combine" else sum(sizes)
        dim = dims[node.name] = node.options.get("n_out") or given
        if node.kind == "combine" and not set(sizes) <= {1, given}:
            raise node.wrong(f"its sources have the dimensions {sizes}, which must be equal.")
        if node.kind == "rec":
            shapes[f"{node.owner}/kernel"], shapes[f"{node.owner}/bias"] = (
                (given, 4 * dim),
                (4 * dim,),
            )
            shapes[f"{node.owner}/recurrent_kernel"] = (dim, 4 * dim)
        elif _has_weights(node):
            shapes[f"{node.owner}/W"] = (given, dim)
            if node.options.get("with_bias", True):
                shapes[f"{node.owner}/b"] = (dim,)
        elif dim != given:
            raise node.wrong(f"`n_out` is {dim}, but its output has dimension {given}.")
    return shapes, dims[nodes[-1].name]
