"""Layers that slide a window."""

from collections.abc import Sequence

import numpy as np

from sprint_bridge.nn.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.nn.graph.layers.convolution import Conv, Pool, Sliding, TransposedConv, Window
from sprint_bridge.nn.kernels import rows
from sprint_bridge.nn.kernels.convolution import Slide, convolve, convolve_depthwise, pool_windows
from sprint_bridge.util.arrays import Array


@computes(Conv)
def conv(spec: Conv, loader: Loader) -> Operation:
    filters = loader.weight("W")
    bias = loader.weight("bias") if spec.with_bias else None
    if spec.groups > 1 and filters.shape[-2] == 1:
        return _depthwise(spec, filters[..., 0, :], bias)
    matrices = [loader.packed(m) for m in np.hsplit(filters.reshape(-1, spec.n_out), spec.groups)]

    def run(x: Array, call: Call) -> Array:
        image = x[..., None] if spec.adds_channel else x
        slides = _slides(spec.slidings, image)
        epilogue = call.epilogue(bias)
        if spec.groups == 1:
            return convolve(image, matrices[0], slides, epilogue, call.pool)
        groups = zip(np.split(image, spec.groups, -1), matrices, strict=True)
        results = [convolve(part, matrix, slides, pool=call.pool) for part, matrix in groups]
        return rows.scale(np.concatenate(results, -1), None, epilogue, call.pool)

    return run


def _depthwise(spec: Conv, filters: Array, bias: Array | None) -> Operation:
    def run(x: Array, call: Call) -> Array:
        image = x if spec.n_out == spec.groups else np.repeat(x, spec.n_out // spec.groups, -1)
        slides = _slides(spec.slidings, image)
        return convolve_depthwise(image, filters, slides, call.epilogue(bias), call.pool)

    return run


@computes(Pool)
def pool(spec: Pool, loader: Loader) -> Operation:
    pooling = "max" if spec.is_max else "mean"
    return lambda x, call: pool_windows(x, pooling, _slides(spec.slidings, x), call.pool)


def _slides(slidings: Sequence[Sliding], image: Array) -> list[Slide]:
    return [
        Slide(int(s.rule(length)), s.size, s.stride, s.dilation, int(s.padding(length)[0]))
        for s, length in zip(slidings, image.shape[:-1], strict=True)
    ]


@computes(TransposedConv)
def transposed_conv(spec: TransposedConv, loader: Loader) -> Operation:
    """One product gives each input's contribution through every tap."""
    filters = loader.weight("W_native_transposed_conv")
    matrix = loader.packed(filters.reshape(-1, filters.shape[-1]).T)
    bias = loader.weight("bias") if spec.with_bias else None

    def run(x: Array, call: Call) -> Array:
        by_tap = matrix.apply(x, pool=call.pool).reshape(*x.shape[:-1], *spec.sizes, spec.n_out)
        return rows.scale(_overlapped(spec, by_tap), None, call.epilogue(bias), call.pool)

    return run


def _overlapped(spec: TransposedConv, by_tap: Array) -> Array:
    """Adds up [*lengths, *sizes, N] where the taps fall, and crops."""
    lengths = by_tap.shape[: len(spec.sizes)]
    axes = list(zip(lengths, spec.sizes, spec.strides, strict=True))
    full = [n * stride + max(size - stride, 0) for n, size, stride in axes]
    if len(axes) == 1 and spec.sizes == spec.strides:
        result = by_tap.reshape(*full, spec.n_out)
    else:
        result = np.zeros([*full, spec.n_out], np.float32)
        for tap in np.ndindex(*spec.sizes):
            places = (slice(i, i + n * s, s) for i, (n, _, s) in zip(tap, axes, strict=True))
            result[tuple(places)] += by_tap[(..., *tap, slice(None))]
    return result[tuple(slice(before, -after or None) for before, after in spec.crops)]


@computes(Window)
def window(spec: Window, loader: Loader) -> Operation:
    time = loader.step.shape.axis("T") - 1

    def run(x: Array, _: Call) -> Array:
        padding = [(spec.left, spec.right) if axis == time else (0, 0) for axis in range(x.ndim)]
        padded = np.pad(x, padding)
        starts = np.arange(0, padded.shape[time] - spec.size + 1, spec.stride)
        return padded.take(starts[:, None] + np.arange(spec.size), time)

    return run
