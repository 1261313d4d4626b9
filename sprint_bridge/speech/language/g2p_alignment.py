"""Finds which phonemes each letter of a lexicon's words stands for, by expectation maximisation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sprint_bridge.util.arrays import Array

# A word's letters with one pronunciation; or, as a graphone, one letter with its phonemes.
Entry: TypeAlias = tuple[str, tuple[str, ...]]

_ITERATIONS = 8
_COVERED_SHARE = 0.99  # The rest, mostly abbreviations, have more phonemes than letters can take.
_MAX_PHONEMES_PER_LETTER = 6
_MAX_WORD_LETTERS = 60  # Beyond it the products of probabilities could underflow.
_MIN_PROBABILITY = 1e-9


@dataclass
class _Lattices:
    """The entries [N] that have L letters and P phonemes.

    `arcs[k]` [L, P + 1 - k, N] is the graphone in which a letter takes k phonemes from a place on.
    """

    entries: list[int]
    arcs: list[Array]

    def forward(self, probabilities: Array, combine: np.ufunc) -> Array:
        """Returns the sum or the maximum over the paths to each point, [L + 1, P + 1, N]."""
        letters, places, count = self.arcs[0].shape
        reach = np.zeros((letters + 1, places, count))
        reach[0, 0] = 1
        for letter in range(letters):
            for taken, arcs in enumerate(self.arcs):
                ends = reach[letter + 1, taken:]
                arriving = reach[letter, : places - taken] * probabilities[arcs[letter]]
                combine(ends, arriving, out=ends)
        return reach

    def expected_counts(self, probabilities: Array) -> Array:
        reach = self.forward(probabilities, np.add)
        letters, places, _ = self.arcs[0].shape
        rest = np.zeros_like(reach)
        rest[-1, -1] = 1 / np.maximum(reach[-1, -1], np.finfo(float).tiny)
        for letter in reversed(range(letters)):
            for taken, arcs in enumerate(self.arcs):
                onward = probabilities[arcs[letter]] * rest[letter + 1, taken:]
                rest[letter, : places - taken] += onward
        counts = np.zeros_like(probabilities)
        for taken, arcs in enumerate(self.arcs):
            around = reach[:-1, : places - taken] * rest[1:, taken:]
            counts += np.bincount(arcs.ravel(), around.ravel(), len(counts))
        return np.asarray(counts * probabilities)

    def best_paths(self, probabilities: Array) -> Array:
        """Returns graphones [N, L]."""
        reach = self.forward(probabilities, np.maximum)
        letters, places, count = self.arcs[0].shape
        rows = np.arange(count)
        place = np.full(count, places - 1)
        paths = np.empty((count, letters), np.int64)
        for letter in reversed(range(letters)):
            starts = place - np.arange(len(self.arcs))[:, None]
            inside = np.maximum(starts, 0)
            options = np.stack([arcs[letter, inside[k], rows] for k, arcs in enumerate(self.arcs)])
            scores = np.where(starts < 0, -1, reach[letter, inside, rows] * probabilities[options])
            # Both l in "ball" could be the silent one. Rounding must not be what chooses.
            taken = np.argmax(scores >= scores.max(axis=0) * (1 - 1e-9), axis=0)
            paths[:, letter] = options[taken, rows]
            place = inside[taken, rows]
        return paths


def align_letters(entries: Sequence[Entry]) -> tuple[list[Entry], dict[int, list[int]]]:
    """Returns the graphones, and by the index of each entry that fits, its sequence of them."""
    ratios = [len(phonemes) / len(letters) for letters, phonemes in entries]
    usual = math.ceil(np.quantile(ratios, _COVERED_SHARE))
    max_run = min(max(usual, 2), _MAX_PHONEMES_PER_LETTER)
    shapes: dict[tuple[int, int], list[int]] = {}
    for index, (letters, phonemes) in enumerate(entries):
        if ratios[index] <= max_run and len(letters) <= _MAX_WORD_LETTERS:
            shapes.setdefault((len(letters), len(phonemes)), []).append(index)
    if not shapes:
        return [], {}
    runs: dict[tuple[str, ...], int] = {}
    groups = [_lattices(entries, members, max_run, runs) for members in shapes.values()]
    codes = np.unique(np.concatenate([np.unique(arcs) for group in groups for arcs in group.arcs]))
    for group in groups:
        group.arcs = [np.searchsorted(codes, arcs).astype(np.int32) for arcs in group.arcs]
    probabilities = np.full(len(codes), 1 / len(codes))
    for _ in range(_ITERATIONS):
        counts = np.sum([group.expected_counts(probabilities) for group in groups], axis=0)
        probabilities = np.maximum(counts / counts.sum(), _MIN_PROBABILITY)
    paths = [group.best_paths(probabilities) for group in groups]
    used = np.unique(np.concatenate([path.ravel() for path in paths]))
    sequences: dict[int, list[int]] = {}
    for group, path in zip(groups, paths, strict=True):
        sequences.update(zip(group.entries, np.searchsorted(used, path).tolist(), strict=True))
    by_number = list(runs)
    return [(chr(code >> 32), by_number[code % 2**32]) for code in codes[used].tolist()], sequences


def _lattices(
    entries: Sequence[Entry], members: list[int], max_run: int, runs: dict[tuple[str, ...], int]
) -> _Lattices:
    """An arc is its letter above the number of its run of phonemes, which `runs` hands out."""
    letters = np.array([list(map(ord, entries[index][0])) for index in members], np.int64).T
    spoken = [entries[index][1] for index in members]
    length = len(spoken[0])
    arcs = []
    for taken in range(min(max_run, length) + 1):
        numbers = [
            [runs.setdefault(phonemes[place : place + taken], len(runs)) for phonemes in spoken]
            for place in range(length + 1 - taken)
        ]
        arcs.append((letters[:, None] << 32) + np.array(numbers))
    return _Lattices(members, arcs)
