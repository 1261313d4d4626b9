"""A stretch of audio with what is known of it, whichever kind of corpus names it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sprint_bridge.arrays import Array
from sprint_bridge.audio.files import read_audio
from sprint_bridge.audio.pieces import Piece, pieces
from sprint_bridge.formats.ctm import CtmWord


@dataclass(frozen=True, slots=True)
class Utterance:
    """Times are in seconds. Without a track, all are mixed. `rate` is known once it is measured."""

    name: str
    recording: str
    audio: str
    start: float = 0.0
    end: float = math.inf
    track: int | None = None
    speaker: str | None = None
    text: str = ""
    rate: int = 0
    # What a CTM calls the recording and its track, where that is not `recording` and 1.
    ctm_file: str = ""
    ctm_channel: str = "1"

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def samples(self) -> Array:
        """Returns [N] at `rate`."""
        return read_audio(Path(self.audio), self.start, self.end, self.track)[0]

    def blocks(self) -> Iterator[Array]:
        """Yields the samples of a measured one, a minute at a time."""
        return (self._between(start, start + 60) for start in range(0, math.ceil(self.seconds), 60))

    def pieces(self, least_seconds: float) -> Iterator[Piece]:
        """Yields a measured one, cut at pauses."""
        return pieces(self._between, self.seconds, self.rate, least_seconds)

    def _between(self, start: float, end: float) -> Array:
        return replace(
            self, start=self.start + start, end=min(self.start + end, self.end)
        ).samples()

    def ctm_word(
        self, word: str, start: float, end: float, confidence: float | None = None
    ) -> CtmWord:
        """Takes times from the start of the recording."""
        return CtmWord(
            self.ctm_file or self.recording, self.ctm_channel, start, end, word, confidence
        )
