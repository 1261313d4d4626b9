"""Counts the errors of recognised words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

_RESAMPLINGS = 2000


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
        self._segments: list[ErrorCounts] = []

    def add(self, reference: Sequence[str], recognised: Sequence[str], speaker: str | None) -> None:
        edits = Levenshtein.editops(reference, recognised)
        kinds = Counter(edit.tag for edit in edits)
        counts = ErrorCounts(len(reference), kinds["replace"], kinds["delete"], kinds["insert"])
        self.total += counts
        self._segments.append(counts)
        if speaker is not None:
            self.speakers[speaker] = self.speakers.get(speaker, ErrorCounts()) + counts
        for edit in edits:
            spoken = "" if edit.tag == "insert" else reference[edit.src_pos]
            self.confusions[spoken, "" if edit.tag == "delete" else recognised[edit.dest_pos]] += 1

    def confidence_interval(self) -> tuple[float, float]:
        """Returns the central 95 % of the rates of segments drawn with replacement."""
        counts = np.array([(segment.errors, segment.words) for segment in self._segments])
        random = np.random.default_rng(0)
        sums = (random.choice(counts, len(counts)).sum(axis=0) for _ in range(_RESAMPLINGS))
        rates = [errors / max(words, 1) for errors, words in sums]
        low, high = np.quantile(rates, [0.025, 0.975])
        return float(low), float(high)
