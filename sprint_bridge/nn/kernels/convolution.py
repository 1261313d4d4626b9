"""Convolution and pooling of one image [*axes, channels], which has one or two axes."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sprint_bridge.nn.kernels.epilogue import PLAIN, Epilogue
from sprint_bridge.nn.kernels.library import (
    address,
    aligned_empty,
    check_status,
    contiguous,
    isa_number,
    library,
)
from sprint_bridge.nn.kernels.matrix import PackedMatrix
from sprint_bridge.nn.kernels.threads import ONE_THREAD, ThreadPool
from sprint_bridge.util.arrays import Array

POOLINGS = ("max", "mean")


@dataclass(frozen=True)
class Slide:
    """A window's `count` positions along one axis. What lies outside the axis is padding.

    At position p, its tap i of `size` is on p * stride - before + i * dilation.
    """

    count: int
    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0


def convolve(
    image: Array,
    filters: PackedMatrix,
    slides: Sequence[Slide],
    epilogue: Epilogue = PLAIN,
    pool: ThreadPool = ONE_THREAD,
) -> Array:
    """Returns [*counts, N], for filters [*sizes, channels, N] that were packed as a matrix."""
    if filters.rows != math.prod(slide.size for slide in slides) * image.shape[-1]:
        raise ValueError(f"Filters of {filters.rows} rows do not fit {image.shape} and {slides}.")
    image = contiguous(image)
    out = _output(slides, filters.columns)
    status = library().sb_convolve(
        *(pool.handle, filters.handle, _window(image, slides), image.ctypes.data),
        *(epilogue.handle(out.shape), out.ctypes.data),
    )
    check_status(status)
    return out


def convolve_depthwise(
    image: Array,
    filters: Array,
    slides: Sequence[Slide],
    epilogue: Epilogue = PLAIN,
    pool: ThreadPool = ONE_THREAD,
) -> Array:
    """Returns [*counts, channels], for filters [*sizes, channels]."""
    image = contiguous(image)
    out = _output(slides, image.shape[-1])
    taps = address(filters, [*(slide.size for slide in slides), image.shape[-1]])
    status = library().sb_convolve_depthwise(
        *(isa_number(), pool.handle, taps, _window(image, slides), image.ctypes.data),
        *(epilogue.handle(out.shape), out.ctypes.data),
    )
    check_status(status)
    return out


def pool_windows(
    image: Array, pooling: str, slides: Sequence[Slide], pool: ThreadPool = ONE_THREAD
) -> Array:
    """Returns each window's `max` or `mean`, [*counts, channels]. Padding does not count."""
    image = contiguous(image)
    out = _output(slides, image.shape[-1])
    status = library().sb_pool_window(
        *(isa_number(), pool.handle, POOLINGS.index(pooling), _window(image, slides)),
        *(image.ctypes.data, out.ctypes.data),
    )
    check_status(status)
    return out


def _output(slides: Sequence[Slide], channels: int) -> Array:
    return aligned_empty([*(slide.count for slide in slides), channels])


def _window(image: Array, slides: Sequence[Slide]) -> Any:
    """Returns `sb_window` of kernels.h."""
    axes = list(zip(image.shape[:-1], slides, strict=True))
    rows, columns = axes if len(axes) == 2 else [(1, Slide(1, 1)), *axes]
    fields = [
        number
        for length, s in (rows, columns)
        for number in (length, s.count, s.size, s.stride, s.dilation, s.before)
    ]
    return (ctypes.c_int64 * 13)(*fields, image.shape[-1])
