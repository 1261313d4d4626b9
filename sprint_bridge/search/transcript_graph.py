"""All the ways to say a transcript, as an HMM or by the rules of CTC, and the best of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.kernels.full_sum import Automaton, best_path

# A word's pronunciations, each as the classes that it passes through.
Word: TypeAlias = Sequence[Sequence[int]]
# States that a path may come from, each with the cost of leaving it.
_Sources: TypeAlias = list[tuple[int, float]]

# The transition costs of rasr_configs/hmm.config, which are meant to be scaled.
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

    def align(self, costs: Array, transition_scale: float) -> list[Place] | None:
        """Returns the place of each frame of costs [T, C], or None if they are too few."""
        scaled = Automaton(self.automaton.edges, transition_scale * self.automaton.costs)
        path = best_path(scaled, costs)
        return None if path is None else [self.places[edge] for edge in path.tolist()]


def hmm_graph(words: Sequence[Word], silence: int) -> TranscriptGraph:
    """States loop and may be skipped. Silence may stand before, between and after the words."""
    graph = _Builder()
    ends: _Sources = [(0, 0.0)]
    for index, word in enumerate(words):
        starts = [*ends, (graph.add(silence, PAUSE, ends), _LEAVING_SILENCE)]
        ends = []
        for variant, classes in enumerate(word):
            sources = starts
            skipping: _Sources = []
            for position, label in enumerate(classes):
                state = graph.add(label, Place(index, variant, position), sources + skipping, _LOOP)
                skipping = [(source, cost + _SKIP) for source, cost in sources]
                sources = [(state, 0.0)]
            ends += sources
    return graph.finish([*ends, (graph.add(silence, PAUSE, ends), _LEAVING_SILENCE)])


def ctc_graph(words: Sequence[Word], blank: int) -> TranscriptGraph:
    """Labels loop. A blank may stand anywhere, and must stand between equal labels."""
    graph = _Builder()
    ends: _Sources = [(0, 0.0)]
    for index, word in enumerate(words):
        starts = [*ends, (graph.add(blank, PAUSE, ends), 0.0)]
        ends = []
        for variant, labels in enumerate(word):
            sources = starts
            for position, label in enumerate(labels):
                place = Place(index, variant, position)
                if position:
                    sources = [*sources, (graph.add(blank, place, sources), 0.0)]
                unequal = [source for source in sources if graph.labels[source[0]] != label]
                sources = [(graph.add(label, place, unequal), 0.0)]
            ends += sources
    return graph.finish([*ends, (graph.add(blank, PAUSE, ends), 0.0)])


class _Builder:
    """Collects states that each take frames of one class. State 0 is the start, and takes none."""

    def __init__(self) -> None:
        self.labels = [-1]
        self._places = [PAUSE]
        self._arrivals: list[_Sources] = [[]]

    def add(self, label: int, place: Place, sources: _Sources, loop_cost: float = 0.0) -> int:
        state = len(self.labels)
        self.labels.append(label)
        self._places.append(place)
        self._arrivals.append([*sources, (state, loop_cost)])
        return state

    def finish(self, ends: _Sources) -> TranscriptGraph:
        """An automaton has one final state, so each edge into an end gets a twin into that."""
        final = len(self.labels)
        targets = [(state, state, 0.0) for state in range(final)]
        targets += [(state, final, cost) for state, cost in ends]
        edges = []
        costs = []
        places = []
        for state, target, last_cost in targets:
            for source, cost in self._arrivals[state]:
                edges.append((source, target, self.labels[state]))
                costs.append(cost + last_cost)
                places.append(self._places[state])
        automaton = Automaton(np.array(edges, np.int32).T, np.array(costs, np.float32))
        return TranscriptGraph(automaton, places)
