"""Word error rates from RASR's recognition logs."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from sprint_bridge.errors import DataError
from sprint_bridge.log import ensure_logging, log
from sprint_bridge.rasr.transcripts import logged_segments
from sprint_bridge.text import decode, read_bytes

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


def wer(logs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> WordErrors:
    """Counts the errors in the log of one recognition run, or in those of its parts."""
    ensure_logging()
    result, sources = WordErrors(), dict[str, str]()
    for path in map(str, [logs] if isinstance(logs, str | os.PathLike) else logs):
        text = decode(read_bytes(path, "log"))
        segments = list(logged_segments(text))
        if not any(segment.recognised is not None for segment in segments):
            raise DataError(f"{path} holds no recognition. Give what RASR's `log.channel` got.")
        if "<critical-error" in text or ("<sprint>" in text and "</sprint>" not in text):
            raise DataError(f"{path} breaks off after {len(segments)} segments: RASR failed.")
        for segment in segments:
            if segment.recognised is None:
                raise DataError(f"{path} has a segment without a result: RASR did not finish.")
            if segment.name and segment.name in sources:
                raise DataError(
                    f"{segment.name!r} is in both {sources[segment.name]} and {path}. "
                    "Give the logs of one run at a time."
                )
            sources[segment.name] = path
            result.add(segment.reference, segment.recognised, segment.speaker)
    if not result.total.words:
        raise DataError("The logs hold no reference words. The corpus needs transcripts.")
    if cased := sum(n for (a, b), n in result.confusions.items() if a.casefold() == b.casefold()):
        log.warning("%d errors are of letter case; see RASR's `capitalize-transcriptions`.", cased)
    return result
