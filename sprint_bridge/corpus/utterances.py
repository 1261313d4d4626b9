"""A stretch of audio with what is known of it, whichever kind of corpus names it."""

import math
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.arrays import Array
from sprint_bridge.audio.files import read_audio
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

    def ctm_word(self, word: str, start: float, end: float) -> CtmWord:
        """Takes times from the start of the recording."""
        return CtmWord(self.ctm_file or self.recording, self.ctm_channel, start, end, word)
