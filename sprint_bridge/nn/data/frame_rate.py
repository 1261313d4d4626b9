"""Outputs of a network that shortens time, at the rate of its input."""

import numpy as np

from sprint_bridge.util.arrays import Array


def at_input_rate(outputs: Array, frames: int) -> Array:
    """Repeats the rows of [T', C] to give [frames, C], so that HMM and word times stay as they are.

    At a factor k, row t stands for the frames around k t, whose label it was trained on.
    """
    count = len(outputs)
    if not 0 < count < frames:
        return outputs
    rows = (np.arange(frames) * count + (frames - count) // 2) // frames
    return np.asarray(outputs[np.minimum(rows, count - 1)])


def at_rate(rows: Array, frames: int) -> Array:
    """Repeats or leaves out rows of [T, ...] evenly, to give [frames, ...]."""
    if len(rows) < frames:
        return at_input_rate(rows, frames)
    return np.asarray(rows[np.arange(frames) * len(rows) // max(frames, 1)])
