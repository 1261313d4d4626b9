"""All the ways to say a transcript, as an HMM or by the rules of CTC, and the best of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from sprint_bridge.nn.kernels.full_sum import Automaton, best_path
from sprint_bridge.util.arrays import Array

# A word's pronunciations, each as the classes that it passes through.
Word: TypeAlias = Sequence[Sequence[int]]
# States that a path may come from, each with the cost of leaving it.
Sources: TypeAlias = list[tuple[int, float]]

# The transition costs of rasr_configs/hmm.config, which are meant to be scaled.
TRANSITION_SCALE = 0.1
_LOOP = 3.0
_SKIP = 30.0
_LEAVING_SILENCE = 20.0


class Place(NamedTuple):
    """Where in a transcript a state is: which word, which pronunciation, and how far into it."""

    word: int
    pronunciation: int
    position: int


PAUSE = Place(-1, -1, -1)


@dataclass(frozen=True)
class TranscriptGraph:
    """An automaton for the full sum, with the place that each of its edges leads to."""

    automaton: Automaton
    places: Sequence[Place]

    def path(self, costs: Array, transition_scale: float = TRANSITION_SCALE) -> Array | None:
        """Returns the edge [T] at each frame of costs [T, C], or None if they are too few."""
        scaled = Automaton(self.automaton.edges, transition_scale * self.automaton.costs)
        return best_path(scaled, costs)

    def places_on(self, path: Array) -> list[Place]:
        return [self.places[edge] for edge in path.tolist()]

    def excess(self, path: Array, costs: Array) -> Array:
        """Returns by how much [T] the class of each frame is worse than its best."""
        taken = costs[np.arange(len(costs)), self.automaton.edges[2, path]]
        return np.asarray(taken - costs.min(axis=1))


class GraphBuilder:
    """Collects states that each take frames of one class. State 0 is the start, and takes none.

    In an HMM, states loop and may be skipped. In CTC, labels loop, and the class of a pause is the
    blank, which may stand anywhere and must stand between equal labels.
    """

    def __init__(self, pause: int, is_ctc: bool) -> None:
        self._pause = pause
        self._is_ctc = is_ctc
        self._labels = [-1]
        self._places = [PAUSE]
        self._arrivals: list[Sources] = [[]]

    @property
    def states(self) -> int:
        return len(self._labels)

    def add(self, label: int, place: Place, sources: Sources, loop_cost: float = 0.0) -> int:
        state = self.states
        self._labels.append(label)
        self._places.append(place)
        self._arrivals.append([*sources, (state, loop_cost)])
        return state

    def connect(self, sources: Sources, state: int) -> None:
        self._arrivals[state] += sources

    def add_pause(self, sources: Sources) -> tuple[int, float]:
        return self.add(self._pause, PAUSE, sources), 0.0 if self._is_ctc else _LEAVING_SILENCE

    def add_word(self, index: int, word: Word, starts: Sources) -> Sources:
        """Returns the ends of its pronunciations."""
        add_one = self._add_labels if self._is_ctc else self._add_states
        return [
            add_one([(label, Place(index, variant, at)) for at, label in enumerate(labels)], starts)
            for variant, labels in enumerate(word)
        ]

    def finish(self, ends: Sources) -> TranscriptGraph:
        """An automaton has one final state, so each edge into an end gets a twin into that."""
        final = self.states
        targets = [(state, state, 0.0) for state in range(final)]
        targets += [(state, final, cost) for state, cost in ends]
        edges = []
        costs = []
        places = []
        for state, target, last_cost in targets:
            for source, cost in self._arrivals[state]:
                edges.append((source, target, self._labels[state]))
                costs.append(cost + last_cost)
                places.append(self._places[state])
        automaton = Automaton(np.array(edges, np.int32).T, np.array(costs, np.float32))
        return TranscriptGraph(automaton, places)

    def _add_states(self, states: list[tuple[int, Place]], sources: Sources) -> tuple[int, float]:
        skipping: Sources = []
        for label, place in states:
            state = self.add(label, place, sources + skipping, _LOOP)
            skipping = [(source, cost + _SKIP) for source, cost in sources]
            sources = [(state, 0.0)]
        return sources[0]

    def _add_labels(self, labels: list[tuple[int, Place]], sources: Sources) -> tuple[int, float]:
        for label, place in labels:
            if place.position:
                sources = [*sources, (self.add(self._pause, place, sources), 0.0)]
            unequal = [source for source in sources if self._labels[source[0]] != label]
            sources = [(self.add(label, place, unequal), 0.0)]
        return sources[0]


def transcript_graph(words: Sequence[Word], pause: int, is_ctc: bool) -> TranscriptGraph:
    """A pause may stand before, between and after the words."""
    graph = GraphBuilder(pause, is_ctc)
    ends: Sources = [(0, 0.0)]
    for index, word in enumerate(words):
        ends = graph.add_word(index, word, [*ends, graph.add_pause(ends)])
    return graph.finish([*ends, graph.add_pause(ends)])
