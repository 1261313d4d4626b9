"""Weights that are stored in 8 bits. Each block of a row has a scale, so outliers cost little."""

import numpy as np

from sprint_bridge.nn.io.lazy import LazyArray
from sprint_bridge.util.arrays import Array

BLOCK = 64  # values along the last axis; part of the file format
_MIN_VALUES = 2**14  # Smaller arrays would save next to nothing.


def is_worth_quantising(array: Array) -> bool:
    """Vectors, such as biases and gains, stay exact. So does what is not finite, to be noticed."""
    is_large = array.ndim >= 2 and array.size >= _MIN_VALUES and array.shape[-1] >= BLOCK // 4
    return is_large and array.dtype == np.float32 and bool(np.isfinite(array).all())


def quantised(array: Array) -> tuple[Array, Array]:
    """Returns int8 levels [..., N] and float32 scales [..., ceil(N / BLOCK)]."""
    starts = np.arange(0, array.shape[-1], BLOCK)
    largest = np.maximum.reduceat(np.abs(array), starts, axis=-1)
    scales = np.maximum(largest / np.float32(127), np.finfo(np.float32).tiny)
    return np.rint(array / _spread(scales, array.shape[-1])).astype(np.int8), scales


def restored(levels: LazyArray, scales: Array) -> LazyArray:
    """Gives float32 values when it is read. Raises ValueError if the two do not fit."""
    *outer, width = levels.shape
    if scales.shape != (*outer, -(-width // BLOCK)) or scales.dtype != np.float32:
        raise ValueError(f"weights of shape {levels.shape} have scales of shape {scales.shape}")
    return LazyArray(levels.shape, lambda: levels.read() * _spread(scales, width))


def _spread(scales: Array, width: int) -> Array:
    return np.repeat(scales, BLOCK, axis=-1)[..., :width]
