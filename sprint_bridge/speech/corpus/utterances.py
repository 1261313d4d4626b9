"""A stretch of audio with what is known of it, whichever kind of corpus names it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from sprint_bridge.speech.annotations.ctm import CtmWord
from sprint_bridge.speech.annotations.cues import Cue
from sprint_bridge.speech.audio.files import Audio, open_audio
from sprint_bridge.speech.corpus.typed_text import Turn
from sprint_bridge.util.arrays import Array


@dataclass
class Borrowed:
    """A caller's array or open file. It is let go after the call, as results outlive that."""

    audio: Audio | None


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
    # The transcript file that it is from, and the cues that it joins.
    annotation_file: Path | None = field(default=None, compare=False, repr=False)
    cues: tuple[Cue, ...] = field(default=(), compare=False, repr=False)
    # `text` in parts, if it has several speakers or cues.
    turns: tuple[Turn, ...] = field(default=(), compare=False, repr=False)
    borrowed: Borrowed | None = field(default=None, compare=False, repr=False)

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def spoken_turns(self) -> tuple[Turn, ...]:
        return self.turns or (Turn(self.speaker, self.text),)

    def saying(self, turns: Sequence[Turn]) -> "Utterance":
        """A turn without a speaker is that of the whole, unless others have one."""
        speakers = {turn.speaker for turn in turns} - {None} or {self.speaker}
        speaker = speakers.pop() if len(speakers) == 1 else None
        named = tuple(turn._replace(speaker=turn.speaker or speaker) for turn in turns)
        text = " ".join(word for turn in turns for word in turn.text.split())
        return replace(self, speaker=speaker, text=text, turns=named)

    def open_audio(self) -> Audio:
        """Returns its whole recording."""
        return (self.borrowed and self.borrowed.audio) or open_audio(Path(self.audio))

    def blocks(self) -> Iterator[Array]:
        """Yields mono float32 samples [N] at `rate`, a few seconds at a time, in one pass."""
        return self.open_audio().blocks(self.start, self.end, self.track)

    def samples(self) -> Array:
        """Returns [N] at `rate`."""
        return np.concatenate([np.zeros(0, np.float32), *self.blocks()])

    def ctm_word(
        self, word: str, start: float, end: float, confidence: float | None = None
    ) -> CtmWord:
        """Takes times from the start of the recording."""
        return CtmWord(
            self.ctm_file or self.recording, self.ctm_channel, start, end, word, confidence
        )
