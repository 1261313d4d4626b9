"""Pads batches to a few shapes, for a GPU.

cuDNN tunes each convolution anew for every shape that it meets, and keeps the result for ever.
"""

from collections.abc import Mapping

import numpy as np

from sprint_bridge.nn.config.data import BatchLimits
from sprint_bridge.util.arrays import Array

_SIZES_PER_DOUBLING = 8
_MIN_STEP_FRAMES = 64


def padded_shape(
    rows: int, frames: int, limits: BatchLimits | None = None, context_frames: int = 0
) -> tuple[int, int]:
    """Returns the rows and frames to pad to. A full batch of whole chunks keeps its shape.

    It depends on no earlier batch, so that a resumed run takes the steps of an unbroken one.
    """
    padded_rows = _rounded_up(rows, 1)
    padded_frames = _rounded_up(frames, _MIN_STEP_FRAMES)
    if limits is None:
        return padded_rows, padded_frames
    max_rows = limits.rows
    if limits.chunking and frames <= (chunk := limits.chunking.size_frames + context_frames):
        padded_frames = min(padded_frames, chunk)
        max_rows = min(max_rows, limits.frames / padded_frames)
    return (int(min(padded_rows, max_rows)) if rows <= max_rows else padded_rows), padded_frames


def pad_batch(arrays: Mapping[str, Array], rows: int, frames: int) -> dict[str, Array]:
    """Adds rows of length zero to all arrays [B, ...], and frames to `data` [B, T, D]."""
    padded = {}
    for key, array in arrays.items():
        sizes = (rows, frames) if key == "data" else (rows,)
        padded[key] = np.zeros((*sizes, *array.shape[len(sizes) :]), array.dtype)
        padded[key][tuple(map(slice, array.shape))] = array
    return padded


def _rounded_up(size: int, min_step: int) -> int:
    step = max(2 ** (size - 1).bit_length() // (2 * _SIZES_PER_DOUBLING), min_step)
    return -(-size // step) * step
