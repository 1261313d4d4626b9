"""The alignments that an automaton allows: their sum (Baum-Welch), and the best (Viterbi)."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.kernels import reference
from sprint_bridge.nn.kernels.library import (
    address,
    check_status,
    contiguous,
    instruction_set,
    library,
)
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError


@dataclass(frozen=True)
class Automaton:
    """Edges [3, E] as from, to and class, with costs [E]. Each edge takes one frame.

    Paths start in state 0 and end in the last state.
    """

    edges: Array
    costs: Array

    @classmethod
    def from_rasr(cls, exported: tuple[int, int, Array, Array]) -> "Automaton":
        _, _, edges, costs = exported
        return cls(edges.reshape(3, -1).astype(np.int32), costs.astype(np.float32))

    @property
    def nbytes(self) -> int:
        return int(self.edges.nbytes + self.costs.nbytes)


def check_classes(edges: Array, classes: int) -> None:
    if edges.size and (edges.min() < 0 or edges[2].max() >= classes):
        raise ConfigError(
            f"RASR's automaton uses class {edges[2].max()}, but the network has {classes} "
            "outputs. Change `num_outputs` or RASR's `state-tying`."
        )


def full_sum(automaton: Automaton, scores: Array) -> tuple[float, Array]:
    """Returns -log of the sum over paths for log scores [T, C], and occupancies [T, C].

    Without a path the first is infinite and the second is zero.
    """
    scores = contiguous(scores)
    occupancies = np.zeros_like(scores)
    if not len(automaton.costs):
        return np.inf, occupancies
    check_classes(automaton.edges, scores.shape[1])
    if np.isnan(scores).any():
        return np.nan, occupancies
    if instruction_set() is None:
        return reference.full_sum(automaton.edges, contiguous(automaton.costs), scores)
    return _run(library().sb_full_sum, automaton, scores, occupancies), occupancies


def best_path(automaton: Automaton, costs: Array) -> Array | None:
    """Returns the edge [T] that the cheapest path takes at each frame of costs [T, C], if any."""
    check_classes(automaton.edges, costs.shape[1])
    path = np.empty(len(costs), np.int32)
    total = _run(library().sb_best_path, automaton, contiguous(costs), path)
    return path if total < np.inf else None


def _run(kernel: Callable[..., int], automaton: Automaton, frames: Array, out: Array) -> float:
    """Has a kernel fill `out` from `frames` [T, C], and returns its total cost."""
    edges = np.ascontiguousarray(automaton.edges, np.int32)
    costs = contiguous(automaton.costs)
    states = int(edges[:2].max()) + 1
    total = ctypes.c_double()
    status = kernel(
        *(address(edges, [3, len(costs)], np.int32), costs.ctypes.data, len(costs), states),
        *(frames.ctypes.data, *frames.shape, out.ctypes.data, ctypes.byref(total)),
    )
    check_status(status)
    return total.value
