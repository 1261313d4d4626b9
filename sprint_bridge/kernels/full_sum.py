"""The alignments that an automaton allows: their sum (Baum-Welch), and the best (Viterbi)."""

import ctypes
from dataclasses import dataclass

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.errors import ConfigError
from sprint_bridge.kernels import reference
from sprint_bridge.kernels.library import (
    address,
    check_status,
    contiguous,
    instruction_set,
    library,
)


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
    edges = np.ascontiguousarray(automaton.edges, np.int32)
    costs = np.ascontiguousarray(automaton.costs, np.float32)
    scores = np.ascontiguousarray(scores, np.float32)
    frames, classes = scores.shape
    count = len(costs)
    occupancies = np.zeros_like(scores)
    if not count:
        return np.inf, occupancies
    check_classes(edges, classes)
    if np.isnan(scores).any():
        return np.nan, occupancies
    if instruction_set() is None:
        return reference.full_sum(edges, costs, scores)
    loss = ctypes.c_double()
    status = library().sb_full_sum(
        *(address(edges, [3, count], np.int32), costs.ctypes.data, count, int(edges[:2].max()) + 1),
        *(scores.ctypes.data, frames, classes, occupancies.ctypes.data, ctypes.byref(loss)),
    )
    check_status(status)
    return loss.value, occupancies


def best_path(automaton: Automaton, costs: Array) -> Array | None:
    """Returns the edge [T] that the cheapest path takes at each frame of costs [T, C], if any."""
    edges = np.ascontiguousarray(automaton.edges, np.int32)
    edge_costs = contiguous(automaton.costs)
    costs = contiguous(costs)
    check_classes(edges, costs.shape[1])
    path = np.empty(len(costs), np.int32)
    total = ctypes.c_double()
    status = library().sb_best_path(
        *(address(edges, [3, len(edge_costs)], np.int32), edge_costs.ctypes.data, len(edge_costs)),
        *(int(edges[:2].max()) + 1, costs.ctypes.data, *costs.shape),
        *(path.ctypes.data, ctypes.byref(total)),
    )
    check_status(status)
    return path if total.value < np.inf else None
