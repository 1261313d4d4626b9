"""Counts the errors of recognised words."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Editops, Levenshtein

from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import DataError

_RESAMPLINGS = 2000
_MAX_BLOCK_WORDS = 100
_Z_95 = 1.96


@dataclass(frozen=True)
class ErrorCounts:
    """The edits that turn references of `words` words into what was recognised."""

    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        return self.errors / max(self.words, 1)

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(*(count + vars(other)[kind] for kind, count in vars(self).items()))


@dataclass(frozen=True)
class Comparison:
    """How much higher a second error rate is than the first, by a paired bootstrap.

    Args:
        low, high: the central 95 % of the differences on segments drawn with replacement.
        p_value: about how often chance gives such a difference, in either direction.
    """

    difference: float
    low: float
    high: float
    p_value: float


class WordErrors:
    """Errors in all and by speaker. In `confusions`, "" stands for no word.

    `characters` counts those of the words, without the blanks between them.
    """

    def __init__(self) -> None:
        self.total = ErrorCounts()
        self.characters = ErrorCounts()
        self.is_unspaced = False  # If so, where a word ends is a guess, and characters count.
        self.speakers: dict[str, ErrorCounts] = {}
        self.confusions: Counter[tuple[str, str]] = Counter()
        self._word_errors: list[_Errors] = []
        self._character_errors: list[_Errors] = []

    def add(self, reference: Sequence[str], recognised: Sequence[str], speaker: str | None) -> None:
        edits = Levenshtein.editops(reference, recognised)
        counts = _counts(edits, len(reference))
        self.total += counts
        self._word_errors.append(_Errors([edit.src_pos for edit in edits], len(reference)))
        letters = "".join(reference)
        by_letter = Levenshtein.editops(letters, "".join(recognised))
        self.characters += _counts(by_letter, len(letters))
        self._character_errors.append(_Errors([edit.src_pos for edit in by_letter], len(letters)))
        if speaker is not None:
            self.speakers[speaker] = self.speakers.get(speaker, ErrorCounts()) + counts
        for edit in edits:
            spoken = "" if edit.tag == "insert" else reference[edit.src_pos]
            self.confusions[spoken, "" if edit.tag == "delete" else recognised[edit.dest_pos]] += 1

    def confidence_interval(self, of_characters: bool = False) -> tuple[float, float]:
        """Returns the central 95 % of the rates of segments that are drawn with replacement.

        Few or like segments would give next to no width, so it includes Wilson's interval.
        """
        rates = _resampled_rates(self._blocks(self, of_characters))
        total = self.characters if of_characters else self.total
        ends = [*np.quantile(rates, [0.025, 0.975]).tolist(), *_wilson_interval(total)]
        return min(ends), max(ends)

    def compare(self, other: "WordErrors", of_characters: bool = False) -> Comparison:
        """Takes the errors on the same segments, and draws the same ones for both."""
        if len(self._word_errors) != len(other._word_errors):
            raise DataError("Errors can be compared only on the same segments.")
        first, second = (self._blocks(one, of_characters) for one in (self, other))
        differences = _resampled_rates(second) - _resampled_rates(first)
        rates = [blocks[:, 0].sum() / max(blocks[:, 1].sum(), 1) for blocks in (first, second)]
        # With n segments that differ, all on one side, chance has 2 in 2**n.
        differing = int((first[:, 0] != second[:, 0]).sum())
        tail = max(min((differences <= 0).mean(), (differences >= 0).mean()), 0.5**differing)
        low, high = np.quantile(differences, [0.025, 0.975]).tolist()
        return Comparison(float(rates[1] - rates[0]), low, high, min(2 * float(tail), 1.0))

    def _blocks(self, counted: "WordErrors", of_characters: bool) -> Array:
        """Returns the errors and lengths [N, 2] of `counted`, in blocks of a segment's length."""
        segments = counted._character_errors if of_characters else counted._word_errors
        counts = (math.ceil(one.length / _MAX_BLOCK_WORDS) for one in self._word_errors)
        pairs = zip(segments, counts, strict=True)
        return np.array([block for one, count in pairs for block in one.in_blocks(count)])


class _Errors(NamedTuple):
    """Where they are in one reference."""

    places: list[int]
    length: int

    def in_blocks(self, count: int) -> list[tuple[int, int]]:
        if count <= 1:
            return [(len(self.places), self.length)]
        edges = np.linspace(0, self.length, count + 1).round()
        errors = np.histogram(self.places, edges)[0].tolist()
        return list(zip(errors, np.histogram(range(self.length), edges)[0].tolist(), strict=True))


def _counts(edits: Editops, length: int) -> ErrorCounts:
    kinds = Counter(edit.tag for edit in edits)
    return ErrorCounts(length, kinds["replace"], kinds["delete"], kinds["insert"])


def _resampled_rates(blocks: Array) -> Array:
    """Takes errors and lengths [N, 2]. Equally many blocks are always drawn alike."""
    random = np.random.default_rng(0)
    sums = (random.choice(blocks, len(blocks)).sum(axis=0) for _ in range(_RESAMPLINGS))
    return np.array([errors / max(length, 1) for errors, length in sums])


def _wilson_interval(total: ErrorCounts) -> tuple[float, float]:
    """Is the interval of independent errors. With insertions there may be more than words."""
    trials = max(total.words, total.errors, 1)
    middle = total.errors + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(total.errors * (1 - total.errors / trials) + _Z_95**2 / 4)
    scale = trials / (trials + _Z_95**2) / max(total.words, 1)
    return max(middle - spread, 0) * scale, (middle + spread) * scale
