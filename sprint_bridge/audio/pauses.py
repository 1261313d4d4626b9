"""Tells speech from pauses by loudness."""

import numpy as np

from sprint_bridge.arrays import Array

_MARGIN_FRAMES = 10  # around loud frames, for the weak sounds at the edges of words
_ROUNDS = 20


def is_speech(levels: Array) -> Array:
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
    near = np.convolve(is_loud, np.ones(2 * _MARGIN_FRAMES + 1))
    return np.asarray(near[_MARGIN_FRAMES:-_MARGIN_FRAMES] > 0)
