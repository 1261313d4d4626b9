"""CTM files: one word a line with its file, channel and time, as NIST's sclite reads them."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_text


@dataclass(frozen=True)
class CtmWord:
    """Times are in seconds from the start of the file."""

    file: str
    channel: str
    start: float
    end: float
    word: str
    confidence: float | None = None

    @property
    def place(self) -> tuple[str, str, float]:
        """What lines are sorted by."""
        return _field(self.file), _field(self.channel), self.start


def ctm_lines(words: Iterable[CtmWord]) -> Iterator[str]:
    """Yields lines without their ends, sorted by file, channel and time as sclite demands."""
    for word in sorted(words, key=lambda word: word.place):
        # Rounding both ends keeps a word from overlapping the next.
        start = round(word.start, 2)
        seconds = round(word.end, 2) - start
        file, channel, _ = word.place
        sure = "" if word.confidence is None else f" {word.confidence:.3f}"
        yield f"{file} {channel} {start:.2f} {seconds:.2f} {_field(word.word)}{sure}"


def read_ctm(path: str | os.PathLike[str]) -> list[CtmWord]:
    """Returns the words sorted by file, channel and time. Further columns are not used."""
    words = []
    for number, line in enumerate(read_text(path, "CTM file").split("\n"), 1):
        if not line.strip() or line.lstrip().startswith(";;"):
            continue
        try:
            file, channel, start, seconds, word = line.split()[:5]
            end = float(start) + float(seconds)
            if not float(start) <= end < math.inf:
                raise ValueError
        except ValueError:
            raise DataError(
                f"Line {number} of the CTM file {path} is {line.strip()[:80]!r}, but must be a "
                "file, a channel, start and length in seconds with decimal points, and a word."
            ) from None
        words.append(CtmWord(file, channel, float(start), end, word))
    return sorted(words, key=lambda word: word.place)


def _field(text: str) -> str:
    return "_".join(text.split())
