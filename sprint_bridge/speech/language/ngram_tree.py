"""An n-gram model as a tree of arrays, estimated by interpolated modified Kneser-Ney smoothing.

The formulas are Chen and Goodman's. Words and the units of `pronouncing` are both just numbers.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sprint_bridge.util.arrays import Array

BEGIN = 0
END = 1
FIRST_TOKEN = 2
_ROOT = 0
_USUAL_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


@dataclass(frozen=True, eq=False)
class NgramTree:
    """A node is an n-gram. Node 0 is the empty one, and all arrays are [nodes].

    Args:
        size: the number of tokens.
        keys: `context * size + token`, where the context is a node. They ascend.
        suffixes: the node without the first token.
        starts: the first node of each order from 1 on, and then the number of nodes.
    """

    size: int
    keys: Array
    suffixes: Array
    log_probabilities: Array
    log_backoffs: Array
    starts: list[int]

    def first_states(self, count: int) -> Array:
        return self._as_states(np.full(count, self.starts[0] + BEGIN))

    def advance(self, states: Array, tokens: Array) -> tuple[Array, Array]:
        """Maps states [N] and tokens [N] to log10 probabilities [N] and the next states [N]."""
        scores = np.zeros(len(states), np.float32)
        nodes = states.astype(np.int64)
        pending = np.arange(len(states))
        while len(pending):
            contexts = nodes[pending]
            keys = contexts * self.size + tokens[pending]
            found = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
            is_there = self.keys[found] == keys
            backoffs = self.log_backoffs[contexts]
            scores[pending] += np.where(is_there, self.log_probabilities[found], backoffs)
            nodes[pending] = np.where(is_there, found, self.suffixes[contexts])
            pending = pending[~is_there]
        return scores, self._as_states(nodes)

    def _as_states(self, nodes: Array) -> Array:
        """No context is as long as the highest order."""
        return np.where(nodes >= self.starts[-2], self.suffixes[nodes], nodes)


def joined(sentences: Iterable[Sequence[int]]) -> Array:
    """Returns all tokens [N], with BEGIN and END around each sentence."""
    framed = ((BEGIN, *sentence, END) for sentence in sentences)
    return np.fromiter(itertools.chain.from_iterable(framed), np.int32)


def estimate_tree(text: Array, size: int, order: int) -> NgramTree:
    """Takes what `joined` returns. Each token below `size` gets a share, seen or not.

    The order is lower than asked if no sentence is that long.
    """
    levels = _count(text, size, order)
    starts = [1, *(1 + np.cumsum([len(level.keys) for level in levels])).tolist()]
    probabilities = np.zeros(starts[-1])
    probabilities[_ROOT] = 1 / (size - 1)  # Below the unigrams all but BEGIN are equally likely.
    backoffs = np.ones(starts[-1])
    for index, level in enumerate(levels):
        counts = level.counts
        if index + 1 < len(levels):
            # A lower order counts the tokens that precede it, unless none can.
            preceding = np.bincount(levels[index + 1].suffixes - starts[index], None, len(counts))
            counts = np.where(preceding > 0, preceding, counts)
        discounts = _discounts(counts)[np.minimum(counts, 3)]
        contexts = level.keys // size
        totals = np.bincount(contexts, counts)[contexts]
        backoffs[contexts] = np.bincount(contexts, discounts)[contexts] / totals
        lower = backoffs[contexts] * probabilities[level.suffixes]
        probabilities[starts[index] : starts[index + 1]] = (counts - discounts) / totals + lower
    return NgramTree(
        size=size,
        keys=np.concatenate([[-1], *(level.keys for level in levels)]),
        suffixes=np.concatenate([[_ROOT], *(level.suffixes for level in levels)]),
        log_probabilities=np.log10(probabilities).astype(np.float32),
        log_backoffs=np.log10(backoffs).astype(np.float32),
        starts=starts,
    )


@dataclass(frozen=True)
class _Level:
    """The n-grams of one order, with how often the text has each."""

    keys: Array
    suffixes: Array
    counts: Array


def _count(text: Array, size: int, order: int) -> list[_Level]:
    unigrams = np.bincount(text[text != BEGIN], minlength=size)
    levels = [_Level(np.arange(size), np.full(size, _ROOT), unigrams)]
    first_node = 1 + size
    # The node of the n-gram that starts at each position, for the positions that have one.
    nodes = 1 + text.astype(np.int64)
    positions = np.arange(len(text))
    for length in range(1, order):
        positions = positions[text[positions + length - 1] != END]
        if not len(positions):
            break
        keys = nodes[positions] * size + text[positions + length]
        keys, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
        suffixes = np.empty(len(keys), np.int64)
        suffixes[places] = nodes[positions + 1]
        nodes[positions] = first_node + places
        first_node += len(keys)
        levels.append(_Level(keys, suffixes, counts))
    return levels


def _discounts(counts: Array) -> Array:
    """Returns what is taken from the counts 0, 1, 2, and 3 or more."""
    # How many n-grams occur once, twice, three and four times.
    times = np.bincount(np.minimum(counts, 5), minlength=5)[1:5]
    if not times.all():  # The text is too small, or has too few different words.
        return _USUAL_DISCOUNTS
    ratio = times[0] / (times[0] + 2 * times[1])
    steps = np.arange(1, 4)
    discounts = steps - (steps + 1) * ratio * times[1:] / times[:-1]
    return np.append(0, discounts) if (discounts > 0).all() else _USUAL_DISCOUNTS
