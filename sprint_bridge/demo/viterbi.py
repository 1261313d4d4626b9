"""A decoder for a loop of words, which stands in for RASR's search."""

from collections.abc import Mapping, Sequence

import numpy as np

from sprint_bridge.arrays import Array


def decode(costs: Array, words: Mapping[str, Sequence[int]], word_cost: float = 8.0) -> list[str]:
    """Returns the cheapest words for costs [T, C]. Each word is a chain of classes with loops.

    The word "" stands for silence; it costs nothing to enter and is left out of the result.
    """
    names, classes = list(words), np.concatenate([list(chain) for chain in words.values()])
    lasts = np.cumsum([len(chain) for chain in words.values()]) - 1
    firsts = np.concatenate([[0], lasts[:-1] + 1])
    entry_costs = np.array([word_cost * bool(name) for name in names])
    totals, entered = np.full(len(classes), np.inf), np.zeros(len(classes), int)
    best_total, best_ends = 0.0, []  # for each frame: the best word to end there, and its start
    for frame, frame_costs in enumerate(costs):
        moved, moved_entered = np.roll(totals, 1), np.roll(entered, 1)
        moved[firsts], moved_entered[firsts] = best_total + entry_costs, frame
        entered = np.where(moved < totals, moved_entered, entered)
        totals = np.minimum(moved, totals) + frame_costs[classes]
        word = int(totals[lasts].argmin())
        best_total = totals[lasts[word]]
        best_ends.append((names[word], entered[lasts[word]]))
    result, end = [], len(costs)
    while end > 0:
        name, end = best_ends[end - 1]
        result.append(name)
    return [name for name in reversed(result) if name]
