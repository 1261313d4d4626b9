"""Cuts a recording into chunks that a model can score. Loudness says where, and drops nothing."""

import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.frontends.levels import (
    LEVEL_FRAME_SECONDS,
    band_levels,
    is_loud,
    is_steady,
    runs_of,
)
from sprint_bridge.util.arrays import Array

# All frames here are those of `band_levels`, of 100 ms.
_MAX_CHUNK_FRAMES = 300  # what Whisper was trained on
_MIN_PAUSE_FRAMES = 3  # besides a frame next to the speech on either side
# Front ends adapt to the loudest talker, so what stays far below that one gets a chunk of its own.
_STEP_DECIBELS = 18
_MIN_SOFT_FRAMES = 20
_ONSET_FRAMES = 5  # from the start of a word to its loudest sound
_MARGIN_FRAMES = range(2, 8)  # between the loud side of such a step and the cut
_SPEECH_BAND_HERTZ = (200, 4000)


@dataclass(frozen=True)
class Chunk:
    """Samples [N] that begin `start` seconds into an utterance."""

    samples: Array
    rate: int
    start: float

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / self.rate

    @property
    def is_steady(self) -> bool:
        """A model that has never heard noise alone would find words in such a chunk."""
        return is_steady(self.samples, self.rate)


class ChunkClock:
    """Maps the frames of an utterance's chunks, counted in a row, to seconds in its recording."""

    def __init__(self, start: float, end: float, frame_seconds: float) -> None:
        self._start = start
        self._end = end
        self._frame_seconds = frame_seconds
        self._chunk_starts: list[float] = []
        self._first_frames = [0]

    def add(self, chunk: Chunk, frames: int) -> None:
        if frames:
            self._chunk_starts.append(self._start + chunk.start)
            self._first_frames.append(self._first_frames[-1] + frames)

    def span(self, start: int, end: int) -> tuple[float, float]:
        """Takes a first frame and the one after the last. The times lie on 10 ms."""
        first = self._frame(start)[0]
        return first, max(self._frame(max(end - 1, start))[1], first)

    def _frame(self, frame: int) -> list[float]:
        index = bisect.bisect(self._first_frames, frame) - 1
        within = frame - self._first_frames[index]
        times = (self._chunk_starts[index] + (within + n) * self._frame_seconds for n in (0, 1))
        return [round(min(time, self._end - 0.005), 2) for time in times]


def chunks(blocks: Iterable[Array], rate: int, min_seconds: float) -> Iterator[Chunk]:
    """Takes samples in blocks [N] of any size, and yields chunks of at most 30 s.

    A chunk ends where the level steps up or down for long. In audio of over 30 s it also ends in
    its first pause after `min_seconds`, or without one at a quiet place. Only digital silence at
    a chunk's ends is left out, as it holds no sound at all.
    """
    size = int(LEVEL_FRAME_SECONDS * rate)
    window = (_MAX_CHUNK_FRAMES + 1) * size
    min_frames = round(min_seconds / LEVEL_FRAME_SECONDS)
    waiting = np.zeros(0, np.float32)
    done = 0
    is_long = False
    source = iter(blocks)
    while True:
        parts = [waiting]
        count = len(waiting)
        while count < window and (block := next(source, None)) is not None:
            parts.append(block)
            count += len(block)
        waiting = np.concatenate(parts) if len(parts) > 1 else waiting
        if not count:
            return
        is_long |= count > _MAX_CHUNK_FRAMES * size
        is_mute = _is_mute(waiting[:window], size)
        first = frames = int(np.logical_and.accumulate(is_mute).sum())
        if not first:
            levels = speech_levels(waiting[:window], rate)
            # Digital silence would pull any threshold below the background.
            levels = np.maximum(levels, levels[~is_mute].min())
            frames = _first_cut(levels, min_frames if is_long else _MAX_CHUNK_FRAMES)
            last = int(np.flatnonzero(~is_mute[:frames])[-1])
            yield Chunk(waiting[: (last + 1) * size], rate, done / rate)
        waiting = waiting[frames * size :]
        done += frames * size


def speech_levels(samples: Array, rate: int) -> Array:
    """Maps samples [N] to decibels [T] in the band of speech, for each 100 ms."""
    return band_levels(samples, rate, _SPEECH_BAND_HERTZ)[:, 0]


def _is_mute(samples: Array, size: int) -> Array:
    """Returns whether each frame [T] of samples [N] has only one value."""
    starts = np.arange(0, len(samples), size)
    return np.asarray(np.maximum.reduceat(samples, starts) == np.minimum.reduceat(samples, starts))


def _first_cut(levels: Array, min_frames: int) -> int:
    """Takes the levels [T] that the next chunk may have, and one more if there is one."""
    levels = levels[: _first_step(levels)]
    for start, end in runs_of(~is_loud(levels, margin=1)):
        if start >= min_frames and end - start >= _MIN_PAUSE_FRAMES and end < len(levels):
            return (start + end) // 2
    if len(levels) <= _MAX_CHUNK_FRAMES:
        return len(levels)
    # The last chunk must not be a mere scrap, so the cut leaves some room.
    return _quietest(levels, range(_MAX_CHUNK_FRAMES // 3, len(levels) - _MIN_SOFT_FRAMES))


def _first_step(levels: Array) -> int:
    """Returns where to cut at the first edge of a long soft stretch in levels [T], or else T."""
    if len(levels) <= _MIN_SOFT_FRAMES:
        return len(levels)
    windows = np.lib.stride_tricks.sliding_window_view
    peak = np.maximum.accumulate(levels)  # up to each frame, and with it
    ahead = windows(levels[1:], _MIN_SOFT_FRAMES).max(axis=1)
    falls = np.flatnonzero(ahead < peak[: len(ahead)] - _STEP_DECIBELS)
    onsets = windows(levels[1:], _ONSET_FRAMES).max(axis=1)
    # It rises after the last frame that lies far below what follows at once.
    rises = [end for _, end in runs_of(onsets > peak[: len(onsets)] + _STEP_DECIBELS)]
    rises = [end for end in rises if end >= _MIN_SOFT_FRAMES - _MARGIN_FRAMES[-1]]
    if rises and not (len(falls) and falls[0] < rises[0]):
        return _quietest(levels, range(rises[0] - _MARGIN_FRAMES[-1], rises[0] - _MARGIN_FRAMES[0]))
    if len(falls):
        start = int(falls[0]) + 1
        return _quietest(levels, range(start + _MARGIN_FRAMES[0], start + _MARGIN_FRAMES[-1]))
    return len(levels)


def _quietest(levels: Array, places: range) -> int:
    """Returns the one of these places that lies between the two quietest frames."""
    return min(places, key=lambda place: levels[place - 1] + levels[place])
