"""Tells speech from pauses by loudness."""

import numpy as np

from sprint_bridge.arrays import Array

_MARGIN_FRAMES = 10  # around loud frames, for the weak sounds at the edges of words
_ROUNDS = 20
_BLOCK_SECONDS = 0.02
# Hardly any sound of speech keeps its level so well for so long.
_STEADY_BLOCKS = 12
_STEADY_DECIBELS = 2.5
_CLEAR_DECIBELS = 6


def is_speech(levels: Array, margin: int = _MARGIN_FRAMES) -> Array:
    """Maps logarithmic levels [T] to whether each frame is loud or near a loud one, [T].

    The threshold lies midway between the means of the two sides, wherever most frames are. So
    it does not move when pauses get longer.
    """
    threshold = levels.mean()
    for _ in range(_ROUNDS):
        is_loud = levels >= threshold
        if is_loud.all() or not is_loud.any():
            return np.ones(len(levels), bool)
        threshold = (levels[is_loud].mean() + levels[~is_loud].mean()) / 2
    near = np.convolve(is_loud, np.ones(2 * margin + 1))
    return np.asarray(near[margin:-margin] > 0)


def runs_of(mask: Array) -> list[tuple[int, int]]:
    """Returns the start and end of each stretch of a mask [T] that is true."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def without_hiss(samples: Array, rate: int) -> Array:
    """Mutes steady noise in samples [N] that is louder than their background, but not loudest.

    Where a recording was edited or a fan starts, a model would hear a long `f` or `s`.
    """
    size = round(_BLOCK_SECONDS * rate)
    count = len(samples) // size
    if count < _STEADY_BLOCKS:
        return samples
    blocks = np.diff(samples[: count * size], prepend=samples[0]).reshape(count, size)
    powers = (blocks**2).mean(axis=1)
    if not powers.any():
        return samples
    levels = 10 * np.log10(powers + 1e-20)
    # A piece may start or end within a longer noise.
    half = _STEADY_BLOCKS // 2
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(levels, half, "reflect"), _STEADY_BLOCKS
    )
    starts = np.ptp(windows, axis=1) < _STEADY_DECIBELS
    is_steady = np.convolve(starts, np.ones(_STEADY_BLOCKS))[half:-half] > 0
    background = np.quantile(levels[powers > 0], 0.02)
    is_hiss = (
        is_steady
        & (levels > background + _CLEAR_DECIBELS)
        & (levels < levels.max() - _CLEAR_DECIBELS)
    )
    return np.where(np.pad(np.repeat(is_hiss, size), (0, len(samples) % size), "edge"), 0, samples)
