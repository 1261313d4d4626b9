"""Cuts a recording at its pauses, and leaves out the middle of those that are long and still."""

import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.audio.pauses import is_speech, runs_of

# Takes a start and an end in seconds, and returns the samples [N] that there are between them.
Reader: TypeAlias = Callable[[float, float], Array]

# All lengths here are in ticks.
TICK_SECONDS = 0.1
_READ_AT_ONCE = 600
_LONGEST_PIECE = 300  # what Whisper was trained on
_SHORTEST_PAUSE = 3  # besides the margins of the speech around it
# No speech keeps its level within so many decibels for so long.
_STILL_TICKS = 20
_STILL_DECIBELS = 4
# Far below the recording's loud parts, a background may waver more.
_FAR_DECIBELS = 24
_FAR_STILL_DECIBELS = 12
_KEPT_OF_STILLNESS = 4  # at either end
_MUTE_DECIBELS = -90.0  # one step of 16 bits


@dataclass(frozen=True)
class Piece:
    """Samples [N], and for each of their ticks its number in the whole."""

    samples: Array
    rate: int
    ticks: Array

    def span(self, start: float, end: float) -> tuple[float, float]:
        """Maps seconds in the piece to seconds in the whole."""

        def moved(seconds: float, nudge: float) -> float:
            place = min(max(int((seconds + nudge) / TICK_SECONDS), 0), len(self.ticks) - 1)
            return seconds + TICK_SECONDS * (int(self.ticks[place]) - place)

        first = moved(start, 1e-6)
        return first, max(moved(end, -1e-6), first)


class PieceClock:
    """Maps the frames of an utterance's pieces, counted in a row, to seconds in its recording."""

    def __init__(self, start: float, end: float, frame_seconds: float) -> None:
        self._start = start
        self._end = end
        self._frame_seconds = frame_seconds
        self._pieces: list[Piece] = []
        self._first_frames = [0]

    def add(self, piece: Piece, frames: int) -> None:
        if frames:
            self._pieces.append(replace(piece, samples=np.zeros(0)))
            self._first_frames.append(self._first_frames[-1] + frames)

    def span(self, start: int, end: int) -> tuple[float, float]:
        """Takes a first frame and the one after the last. The times lie on 10 ms."""
        first = self._frame(start)[0]
        return first, max(self._frame(max(end - 1, start))[1], first)

    def _frame(self, frame: int) -> list[float]:
        index = bisect.bisect(self._first_frames, frame) - 1
        within = (frame - self._first_frames[index]) * self._frame_seconds
        moved = self._pieces[index].span(within, within + self._frame_seconds)
        return [round(min(self._start + time, self._end - 0.005), 2) for time in moved]


def pieces(read: Reader, seconds: float, rate: int, least_seconds: float) -> Iterator[Piece]:
    """Yields pieces of at most 30 s. Of longer audio, each ends in its first pause after
    `least_seconds`, or without one at a quiet place.
    """
    levels = _levels(read, seconds, rate)
    kept = np.flatnonzero(~_is_still(levels))
    is_long = len(kept) > _LONGEST_PIECE
    while len(kept):
        window = levels[kept[: _LONGEST_PIECE + 1], 0]
        count = _first_cut(window, round(least_seconds / TICK_SECONDS)) if is_long else len(kept)
        ticks, kept = np.split(kept, [count])
        parts = [
            read(run[0] * TICK_SECONDS, (run[-1] + 1) * TICK_SECONDS)
            for run in np.split(ticks, np.flatnonzero(np.diff(ticks) > 1) + 1)
        ]
        yield Piece(np.concatenate(parts), rate, ticks)


def _levels(read: Reader, seconds: float, rate: int) -> Array:
    """Returns decibels [ticks, 2]: of the samples, and of their differences, which hide a hum."""
    blocks = [np.zeros((0, 2), np.float32)]
    for start in np.arange(0, seconds, _READ_AT_ONCE * TICK_SECONDS).tolist():
        samples = read(start, start + _READ_AT_ONCE * TICK_SECONDS)
        count = min(int(np.ceil(len(samples) / rate / TICK_SECONDS - 1e-6)), _READ_AT_ONCE)
        if not count:
            continue
        edges = (np.arange(count) * (rate * TICK_SECONDS)).astype(int)
        signals = (samples - samples.mean(), np.diff(samples, prepend=samples[0]))
        sums = np.stack([np.add.reduceat(signal**2, edges) for signal in signals], axis=1)
        powers = sums / np.maximum(np.diff(edges, append=len(samples)), 1)[:, None]
        # Digital silence stays so beside a recording with an offset.
        powers[powers[:, 1] <= 10 ** (_MUTE_DECIBELS / 10)] = 0
        blocks.append(10 * np.log10(np.maximum(powers, 10 ** (_MUTE_DECIBELS / 10))))
    return np.concatenate(blocks)


def _is_still(levels: Array) -> Array:
    """Returns [ticks]. The ends of a still stretch stay, unless they are those of the whole."""
    still = np.zeros(len(levels), bool)
    if len(levels) >= _STILL_TICKS:
        windows = np.lib.stride_tricks.sliding_window_view(levels, _STILL_TICKS, axis=0)
        is_far = windows.max(axis=2) < np.quantile(levels, 0.99, axis=0) - _FAR_DECIBELS
        ranges = np.ptp(windows, axis=2)
        is_faint = is_far.all(axis=1) & (ranges.min(axis=1) < _FAR_STILL_DECIBELS)
        starts = is_faint | (ranges.max(axis=1) < _STILL_DECIBELS)
        still = np.convolve(starts, np.ones(_STILL_TICKS)) > 0
    for start, end in runs_of(still):
        if start > 0:
            still[start : start + _KEPT_OF_STILLNESS] = False
        if end < len(still):
            still[end - _KEPT_OF_STILLNESS : end] = False
    # Padding with zeros then changes nothing.
    is_mute = levels.max(axis=1) <= _MUTE_DECIBELS + 0.01
    return (
        still | np.logical_and.accumulate(is_mute) | np.logical_and.accumulate(is_mute[::-1])[::-1]
    )


def _first_cut(levels: Array, least: int) -> int:
    """Takes the levels [ticks] that the next piece may have, and one more if there is one."""
    # Digital silence would pull the threshold below the background.
    floor = levels.min(initial=levels.max(), where=levels > _MUTE_DECIBELS + 0.01)
    for start, end in runs_of(~is_speech(np.maximum(levels, floor), margin=1)):
        if start >= least and end - start >= _SHORTEST_PAUSE and end < len(levels):
            return (start + end) // 2
    if len(levels) <= _LONGEST_PIECE:
        return len(levels)
    # The last piece must not be a mere scrap, so the cut leaves some room.
    first = _LONGEST_PIECE // 3
    return first + 1 + int(np.convolve(levels[first:-_STILL_TICKS], [1, 1], "valid").argmin())
