"""Counts the errors of recognised words."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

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


class WordErrors:
    """Errors in all and by speaker. In `confusions`, "" stands for no word."""

    def __init__(self) -> None:
        self.total = ErrorCounts()
        self.speakers: dict[str, ErrorCounts] = {}
        self.confusions: Counter[tuple[str, str]] = Counter()
        self._blocks: list[tuple[int, int]] = []  # errors and words

    def add(self, reference: Sequence[str], recognised: Sequence[str], speaker: str | None) -> None:
        edits = Levenshtein.editops(reference, recognised)
        kinds = Counter(edit.tag for edit in edits)
        counts = ErrorCounts(len(reference), kinds["replace"], kinds["delete"], kinds["insert"])
        self.total += counts
        self._blocks += _in_blocks([edit.src_pos for edit in edits], len(reference))
        if speaker is not None:
            self.speakers[speaker] = self.speakers.get(speaker, ErrorCounts()) + counts
        for edit in edits:
            spoken = "" if edit.tag == "insert" else reference[edit.src_pos]
            self.confusions[spoken, "" if edit.tag == "delete" else recognised[edit.dest_pos]] += 1

    def confidence_interval(self) -> tuple[float, float]:
        """Returns the central 95 % of the rates of segments that are drawn with replacement.

        Few or like segments would give next to no width, so it includes Wilson's interval.
        """
        counts = np.array(self._blocks)
        random = np.random.default_rng(0)
        sums = (random.choice(counts, len(counts)).sum(axis=0) for _ in range(_RESAMPLINGS))
        rates = [errors / max(words, 1) for errors, words in sums]
        ends = [*np.quantile(rates, [0.025, 0.975]).tolist(), *_wilson_interval(self.total)]
        return min(ends), max(ends)


def _in_blocks(error_places: Sequence[int], words: int) -> list[tuple[int, int]]:
    """Divides an uncut recording into blocks of a segment's length, each with errors and words."""
    if words <= _MAX_BLOCK_WORDS:
        return [(len(error_places), words)]
    count = math.ceil(words / _MAX_BLOCK_WORDS)
    edges = np.linspace(0, words, count + 1).round()
    errors = np.histogram(error_places, edges)[0].tolist()
    return list(zip(errors, np.histogram(range(words), edges)[0].tolist(), strict=True))


def _wilson_interval(total: ErrorCounts) -> tuple[float, float]:
    """Is the interval of independent errors. With insertions there may be more than words."""
    trials = max(total.words, total.errors, 1)
    middle = total.errors + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(total.errors * (1 - total.errors / trials) + _Z_95**2 / 4)
    scale = trials / (trials + _Z_95**2) / max(total.words, 1)
    return max(middle - spread, 0) * scale, (middle + spread) * scale
