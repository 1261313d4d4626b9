"""Measures how loud audio is over time."""

from collections.abc import Sequence

import numpy as np

from sprint_bridge.util.arrays import Array

LEVEL_FRAME_SECONDS = 0.1
_STANDARD_RMS = 0.15  # of the loudest frame, as in a well-made recording
_MARGIN_FRAMES = 10  # around loud frames, for the weak sounds at the edges of words
_ROUNDS = 20
_STEADY_BANDS_HERTZ = (100, 500, 1000, 1500, 2200, 3000, 4000)
_STEADY_FRAMES = 4  # A syllable rises or falls within so many.
_STEADY_DECIBELS = 8  # Gaussian noise keeps within this in each of the bands.
_STEADY_RANGE_DECIBELS = 60  # below the loudest band, where only rounding errors are left
_MIN_STEADY_SECONDS = 1


def band_levels(samples: Array, rate: int, edges_hertz: Sequence[float]) -> Array:
    """Maps samples [N] to decibels [T, bands], for each 100 ms and between each two edges."""
    frames = _frames(samples, rate)
    size = frames.shape[1]
    power = np.abs(np.fft.rfft(frames * np.hanning(size).astype(np.float32))) ** 2
    bands = np.searchsorted(edges_hertz, np.fft.rfftfreq(size, 1 / rate), "right") - 1
    sums = [power[:, bands == band].sum(axis=1) for band in range(len(edges_hertz) - 1)]
    return np.asarray(10 * np.log10(np.stack(sums, axis=1) + 1e-30))


def at_standard_level(samples: Array, rate: int) -> Array:
    """Undoes the gain and offset of samples [N]. The loudest frame counts, so pauses do not."""
    if not len(samples):
        return samples
    loudest = float(_frames(samples, rate).std(axis=1, dtype=np.float64).max())
    centred = samples - np.float32(samples.mean(dtype=np.float64))
    return np.asarray(centred * np.float32(_STANDARD_RMS / loudest) if loudest else centred)


def _frames(samples: Array, rate: int) -> Array:
    """Returns [T, 100 ms]. The last is filled by repeating the samples before it."""
    size = int(LEVEL_FRAME_SECONDS * rate)
    return np.pad(samples, (0, -len(samples) % size), "symmetric").reshape(-1, size)


def is_steady(samples: Array, rate: int) -> bool:
    """Whether the spectrum never changes as in a syllable, however loud or soft it is."""
    size = int(LEVEL_FRAME_SECONDS * rate)
    if len(samples) < _MIN_STEADY_SECONDS * rate:
        return False
    levels = band_levels(samples[: len(samples) // size * size], rate, _STEADY_BANDS_HERTZ)
    floor = 10 * np.log10(np.var(samples) * size**2 + 1e-30) - _STEADY_RANGE_DECIBELS
    windows = np.lib.stride_tricks.sliding_window_view(
        np.maximum(levels, floor), _STEADY_FRAMES, axis=0
    )
    return bool(np.ptp(windows, axis=2).max() < _STEADY_DECIBELS)


def is_loud(levels: Array, margin: int = _MARGIN_FRAMES) -> Array:
    """Maps logarithmic levels [T] to whether each frame is loud or near a loud one, [T].

    The threshold lies midway between the means of the two sides, wherever most frames are. So
    it does not move when pauses get longer.
    """
    threshold = levels.mean()
    for _ in range(_ROUNDS):
        is_above = levels >= threshold
        if is_above.all() or not is_above.any():
            return np.ones(len(levels), bool)
        before, threshold = threshold, (levels[is_above].mean() + levels[~is_above].mean()) / 2
        if threshold == before:
            break
    near = np.convolve(is_above, np.ones(2 * margin + 1))
    return np.asarray(near[margin:-margin] > 0)


def runs_of(mask: Array) -> list[tuple[int, int]]:
    """Returns the start and end of each stretch of a mask [T] that is true."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
