"""Runs a computation on the native kernels, one segment at a time."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from sprint_bridge.arrays import TINY, Array
from sprint_bridge.backends.native.layers import (
    ACTIVATIONS,
    ARITHMETIC,
    COMBINATIONS,
    Loading,
    LstmOperation,
    Operation,
)
from sprint_bridge.graph.computation import Computation
from sprint_bridge.graph.graph import FEATURES
from sprint_bridge.graph.layers.combination import Combine
from sprint_bridge.graph.layers.dense import Copy
from sprint_bridge.graph.node import Node
from sprint_bridge.graph.shape import Content
from sprint_bridge.graph.weights import WeightLoader
from sprint_bridge.kernels.library import instruction_set
from sprint_bridge.kernels.threads import kept_threads, run_all

# Shorter segments take less time than starting a thread does.
_LEAST_FRAMES_FOR_THREADS = 16


def obstacle(computation: Computation) -> str | None:
    """Says why this back end cannot run a computation."""
    for node in computation.nodes:
        spec = node.spec
        can_combine = not isinstance(spec, Combine) or (
            spec.kind in COMBINATIONS and not spec.with_bias
        )
        is_offered = type(spec) in ARITHMETIC and _activation(node) in ACTIVATIONS and can_combine
        if not is_offered or node.batch_norm:
            return f"layer `{node.name}` (class `{node.kind}`) needs TensorFlow"
    if len(computation.inputs) > 1:
        return "inputs besides the features need TensorFlow"
    return "`context_window` needs TensorFlow" if computation.segment_timing.rules else None


class NativeBackend:
    """The scorer's back end for the CPU. It keeps only the packed weights."""

    def __init__(
        self, computation: Computation, load_weights: WeightLoader, precision: str, threads: int
    ) -> None:
        self.computation, self._precision, self._threads = computation, precision, threads
        nodes = list(computation.nodes)
        while (
            len(nodes) > 1
            and isinstance(nodes[-1].spec, Copy)
            and nodes[-1].sources == (nodes[-2].name,)
        ):
            nodes.pop()  # A copy of a softmax is that softmax.
        self._last, weights = nodes[-1], load_weights(computation)
        self._ends_in_softmax = _activation(self._last) in ("softmax", "log_softmax")

        def load(node: Node) -> Operation:
            return ARITHMETIC[type(node.spec)](Loading(node, weights, precision), node.spec)

        names = [node.name for node in nodes]
        self._operations = dict(zip(names, run_all(load, nodes, threads), strict=True))
        # Neighbours with the same sources, such as a level's two directions, run side by side.
        groups = itertools.groupby(nodes, lambda node: (node.sources, type(node.spec)))
        self._groups = [list(group) for _, group in groups]

    def __str__(self) -> str:
        kernels = f"native kernels ({instruction_set()})"
        return f"{kernels} with {self._threads} threads in {self._precision}"

    def run(self, batch: Sequence[Mapping[str, Array]]) -> list[Array]:
        with kept_threads(self._threads):
            return [self._run_one(inputs[FEATURES]) for inputs in batch]

    def _run_one(self, features: Array) -> Array:
        threads = self._threads if len(features) >= _LEAST_FRAMES_FOR_THREADS else 1
        values: dict[tuple[str, ...], Array] = {("data",): features, ("data:data",): features}
        for index, group in enumerate(self._groups):
            names = group[0].sources
            later = [other[0].sources for other in self._groups[index + 1 :]]
            if not group[0].spec.joins_sources:
                sources = [values[name,] for name in names]
            else:
                sources = [
                    values[names] if names in values else np.hstack([values[n,] for n in names])
                ]
            values = {k: v for k, v in values.items() if any({*k} <= {*used} for used in later)}
            values |= self._run_group(group, sources, threads)
        result = values[self._last.name,]
        if self._last.shape.content is Content.PROBABILITIES and not self._ends_in_softmax:
            return np.asarray(np.log(np.maximum(result, TINY)))
        # The caller changes the result in place, so it must not be the features themselves.
        return result.copy() if result is features else np.ascontiguousarray(result)

    def _run_group(
        self, group: list[Node], sources: list[Array], threads: int
    ) -> dict[tuple[str, ...], Array]:
        share, names = max(threads // len(group), 1), tuple(node.name for node in group)
        lstms = {n: op for n in names if isinstance(op := self._operations[n], LstmOperation)}
        if not lstms:
            results = run_all(lambda node: self._apply(node, sources, share), group, threads)
            return {(name,): result for name, result in zip(names, results, strict=True)}
        # The next level takes the directions joined, so they are written side by side at once.
        ends = np.cumsum([node.shape.dim for node in group])
        joined = np.empty((len(sources[0]), ends[-1]), np.float32)
        parts = dict(zip(names, np.hsplit(joined, ends[:-1]), strict=True))
        run_all(lambda name: lstms[name](sources, share, parts[name]), names, threads)
        return {names: joined} | {(name,): part for name, part in parts.items()}

    def _apply(self, node: Node, sources: list[Array], threads: int) -> Array:
        result = self._operations[node.name](sources, threads)
        if node is self._last and self._ends_in_softmax:
            return result
        return ACTIVATIONS[_activation(node)](result)


def _activation(node: Node) -> str:
    return str(getattr(node.spec, "activation", "identity"))
