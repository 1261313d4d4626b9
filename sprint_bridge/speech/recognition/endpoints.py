"""Endpointing: where an utterance of live audio ends.

Loudness says when it is worth asking the model, and the model's words say whether the speaker
has paused. Nothing here depends on the time of day or on how the audio arrived.
"""

from collections.abc import Sequence

import numpy as np

from sprint_bridge.nn.frontends.levels import LEVEL_FRAME_SECONDS, is_loud

# All frames here are those of `band_levels`, of 100 ms. Words and cuts are in frames too.
_PAUSE_FRAMES = 5
# A long utterance has context enough, and is costly to score again. A shorter pause ends it.
_LONG_FRAMES = 80
_SHORT_PAUSE_FRAMES = 3
_MIN_FRAMES = 10
_MAX_FRAMES = 200
_FADE_FRAMES = 2  # A word's last sound may be too soft to count as loud.
_MARGIN_FRAMES = 3  # between a cut and the sound next to it
_MAX_UNCHECKED_FRAMES = 40  # Music or other voices can hide a pause from loudness.
_RANGE_DECIBELS = 45  # Digital silence would pull the threshold below the background.

Span = tuple[float, float]


class Endpointer:
    """Follows one open utterance from its start."""

    def __init__(self) -> None:
        self._levels: list[float] = []
        self._checked = 0

    @property
    def frames(self) -> int:
        return len(self._levels)

    def add(self, level: float) -> None:
        self._levels.append(level)

    def wants_words(self) -> bool:
        """Whether the frames so far should now be recognised, and their words given to `cut`."""
        unchecked = self.frames - self._checked
        if unchecked >= _MAX_UNCHECKED_FRAMES or self.frames >= _MAX_FRAMES:
            return True
        if self.frames < _MIN_FRAMES or unchecked < self._pause:
            return False
        # While the model hears words in a quiet stretch, it is asked ever less often.
        return self._pause + _FADE_FRAMES <= self._quiet() <= 2 * unchecked

    def cut(self, words: Sequence[Span], ends_steadily: bool) -> float | None:
        """Returns where the utterance ends, or None if it goes on."""
        frames = self._checked = self.frames
        edges = [0, *(edge for word in words for edge in word), frames]
        gaps = list(zip(edges[::2], edges[1::2], strict=True))
        # Cuts lie early in a pause, so that a soft voice in it is heard again without the loud one.
        if pauses := [(start, end) for start, end in gaps[1:] if end - start >= self._pause]:
            start, end = pauses[-1]
            return min(start + _MARGIN_FRAMES, (start + end) / 2)
        # Having no words is not enough, as a sentence may be accepted only once it is whole.
        if not words and ends_steadily:
            return frames - _PAUSE_FRAMES
        if not words and (quiet := self._quiet()) >= self._pause + _FADE_FRAMES:
            return frames - quiet + _MARGIN_FRAMES
        return self._best_place(gaps) if frames >= _MAX_FRAMES else None

    @property
    def _pause(self) -> int:
        return _PAUSE_FRAMES if self.frames < _LONG_FRAMES else _SHORT_PAUSE_FRAMES

    def _quiet(self) -> int:
        """Returns how many of the last frames are not loud."""
        levels = np.array(self._levels)
        loud = is_loud(np.maximum(levels, levels.max() - _RANGE_DECIBELS), margin=1)
        return 0 if loud[-1] else int(loud[::-1].argmax()) + 1

    def _best_place(self, gaps: Sequence[Span]) -> float:
        """Prefers the widest gap between words, and of like ones the quietest."""
        # The last word may be cut off, and an early cut would soon need another.
        first, last = self.frames // 2, self.frames - _MIN_FRAMES
        places = [(0.0, float(place)) for place in range(first, last)]
        between = [
            (end - start, max((start + end) / 2, end - _PAUSE_FRAMES)) for start, end in gaps
        ]
        places = [(width, place) for width, place in between if first <= place < last] or places
        return max(places, key=lambda one: (round(one[0], 1), -self._levels[int(one[1])]))[1]


def frame_samples(rate: int) -> int:
    return int(LEVEL_FRAME_SECONDS * rate)
