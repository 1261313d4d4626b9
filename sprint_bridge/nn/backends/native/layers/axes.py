"""Layers that move, cut, pad or reduce axes. They cost little, and NumPy does the work.

A spec counts axes from the batch's, which the arrays here lack.
"""

from collections.abc import Callable, Mapping

import numpy as np

from sprint_bridge.nn.backends.native.elementwise import with_shape
from sprint_bridge.nn.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.nn.graph.layers.axes import (
    ExpandDims,
    MergeDims,
    Reduce,
    SplitDims,
    Squeeze,
    SwapAxes,
)
from sprint_bridge.nn.graph.layers.cutting import Pad, ReinterpretData, Slice
from sprint_bridge.util.arrays import Array


def _log_sum_exp(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    highest = x.max(axes, keepdims=keepdims)
    return np.asarray(highest + np.log(np.exp(x - highest).sum(axes, keepdims=keepdims)))


_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "sum": np.sum,
    "mean": np.mean,
    "min": np.min,
    "max": np.max,
    "logsumexp": _log_sum_exp,
}


def _padded(x: Array, amounts: Mapping[int, tuple[int, int]], fill: float | None = 0.0) -> Array:
    widths = [amounts.get(axis, (0, 0)) for axis in range(1, x.ndim + 1)]
    if fill is None and x.size:
        return np.pad(x, widths, "edge")
    return np.pad(x, widths, constant_values=fill or 0.0)


def _sliced(x: Array, axis: int, part: slice) -> Array:
    return x[(slice(None),) * (axis - 1) + (part,)]


@computes(SplitDims)
def split_dims(spec: SplitDims, loader: Loader) -> Operation:
    def run(x: Array, call: Call) -> Array:
        missing = -x.shape[spec.axis - 1] % spec.known_size
        return with_shape(_padded(x, {spec.axis: (0, missing)}) if missing else x, call.step.shape)

    return run


@computes(MergeDims)
def merge_dims(spec: MergeDims, loader: Loader) -> Operation:
    return lambda x, call: with_shape(x[None].transpose(spec.order), call.step.shape)


@computes(SwapAxes)
def swap_axes(spec: SwapAxes, loader: Loader) -> Operation:
    return lambda x, _: x[None].transpose(spec.order)[0]


@computes(Squeeze)
def squeeze(spec: Squeeze, loader: Loader) -> Operation:
    return lambda x, call: with_shape(x, call.step.shape)


@computes(ExpandDims)
def expand_dims(spec: ExpandDims, loader: Loader) -> Operation:
    return lambda x, _: np.expand_dims(x, spec.axis - 1).repeat(spec.size, spec.axis - 1)


@computes(Reduce)
def reduce(spec: Reduce, loader: Loader) -> Operation:
    def run(x: Array, call: Call) -> Array:
        if not x.size and call.step.shape.time_axis is None:
            return np.zeros([size or 0 for size in call.step.shape.sizes], np.float32)
        return with_shape(
            _REDUCTIONS[spec.mode](x[None], spec.axes, keepdims=True), call.step.shape
        )

    return run


@computes(Slice)
def slice_layer(spec: Slice, loader: Loader) -> Operation:
    return lambda x, _: _sliced(x, spec.axis, slice(spec.start, spec.end, spec.step))


@computes(Pad)
def pad(spec: Pad, loader: Loader) -> Operation:
    return lambda x, _: _padded(x, spec.amounts, spec.fill)


@computes(ReinterpretData)
def reinterpret_data(spec: ReinterpretData, loader: Loader) -> Operation:
    def run(x: Array, call: Call) -> Array:
        if spec.timing is None:
            return x
        time = call.step.shape.axis("T")
        frames = int(spec.timing.frames(call.input_frames))
        if (missing := frames - x.shape[time - 1]) > 0:
            return _padded(x, {time: (0, missing)})
        return _sliced(x, time, slice(frames))

    return run
