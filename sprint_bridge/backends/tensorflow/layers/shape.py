"""Layers that move, cut, pad or reduce axes."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from sprint_bridge.backends.tensorflow.framework import tf
from sprint_bridge.backends.tensorflow.layers.registry import layer
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import (
    LayerError,
    Value,
    pad_axis,
    slice_axis,
    take_frames,
    with_frames,
)


def _chosen(scope: Scope, x: Value, names: Any) -> list[int]:
    axes = x.axes(names)
    if 0 in axes:
        raise LayerError("it cannot work on the batch axis.")
    if x.time_axis in axes:
        scope.uses_context()
    return axes


def _chosen_one(scope: Scope, x: Value, name: Any) -> int:
    return _chosen(scope, x, x.axis(name))[0]


def _transposed(x: Value, order: Sequence[int]) -> Value:
    time_axis = None if x.time_axis is None else order.index(x.time_axis)
    return x.with_tensor(tf.transpose(x.tensor, order), time_axis=time_axis)


@layer("split_dims")
def split_dims(scope: Scope, x: Value, axis: Any, dims: Sequence[int]) -> Value:
    at, sizes = _chosen_one(scope, x, axis), x.sizes()
    known = math.prod(size for size in dims if size != -1)
    if at == x.time_axis:
        if dims[0] != -1 or -1 in dims[1:]:
            raise LayerError("to split time, `dims` must start with its only -1.")
        padded = pad_axis(x.masked(), at, 0, -x.padded_frames % known)
        tensor = tf.reshape(padded, [*sizes[:at], *dims, *sizes[at + 1 :]])
        return x.retimed(tensor, lambda frames, _: (frames + known - 1) // known, known)
    parts = [sizes[at] // known if size == -1 else size for size in dims]
    if math.prod(parts) != sizes[at]:
        raise LayerError(f"`dims` is {dims}, which does not split an axis of {sizes[at]}.")
    time_axis = x.time_axis and x.time_axis + (len(dims) - 1) * (x.time_axis > at)
    tensor = tf.reshape(x.tensor, [*sizes[:at], *parts, *sizes[at + 1 :]])
    return x.with_tensor(tensor, time_axis=time_axis)


@layer("merge_dims")
def merge_dims(scope: Scope, x: Value, axes: Any, keep_order: bool | None = None) -> Value:
    chosen = _chosen(scope, x, axes)
    if not (scope.graph.behavior_version >= 6 if keep_order is None else keep_order):
        chosen.sort()
    others = [axis for axis in range(x.rank) if axis not in chosen]
    at = len(others) if x.rank - 1 in chosen else sum(axis < min(chosen) for axis in others)
    moved = _transposed(x, [*others[:at], *chosen, *others[at:]])
    sizes, end = moved.sizes(), at + len(chosen)
    if x.time_axis not in chosen:
        tensor = tf.reshape(moved.tensor, [*sizes[:at], math.prod(sizes[at:end]), *sizes[end:]])
        time_axis = moved.time_axis
        return moved.with_tensor(
            tensor, time_axis=time_axis and time_axis - (end - at - 1) * (time_axis > at)
        )
    if chosen[0] != x.time_axis or x.rank - 1 in chosen:
        raise LayerError("time can only be merged with the axes after it, and not the features.")
    factor = math.prod(sizes[at + 1 : end])
    tensor = tf.reshape(moved.tensor, [*sizes[:at], -1, *sizes[end:]])
    return moved.retimed(tensor, lambda frames, _: frames * factor, Fraction(1, factor))


@layer("swap_axes")
def swap_axes(scope: Scope, x: Value, axis1: Any, axis2: Any) -> Value:
    first, second = sorted((x.axis(axis1), x.axis(axis2)))
    if first == 0 or (first == x.time_axis and second == x.rank - 1):
        return x  # Only RETURNN's memory layout changes; each axis keeps its role.
    order = list(range(x.rank))
    order[first], order[second] = second, first
    return _transposed(x, order)


@layer("slice")
def slice_layer(
    scope: Scope,
    x: Value,
    axis: Any,
    slice_start: int | None = None,
    slice_end: int | None = None,
    slice_step: int | None = None,
) -> Value:
    at, step = _chosen_one(scope, x, axis), slice_step or 1
    if at != x.time_axis:
        return x.with_tensor(slice_axis(x.tensor, at, slice_start, slice_end, step))
    if step < 0:
        raise LayerError("`slice_step` must be positive in time.")

    def bound(index: int, frames: Any, math: Any) -> Any:
        return math.maximum(frames + index, 0) if index < 0 else math.minimum(frames, index)

    def rule(frames: Any, math: Any) -> Any:
        end = frames if slice_end is None else bound(slice_end, frames, math)
        return (end - bound(slice_start or 0, frames, math) + step - 1) // step

    count = tf.maximum(tf.reduce_max(rule(x.lengths, tf)), rule(x.padded_frames, tf))
    starts = bound(slice_start or 0, x.lengths, tf)[:, None]
    positions = starts + step * tf.range(tf.maximum(count, 1))[None]
    return x.retimed(take_frames(x.tensor, at, positions), rule, step)


@layer("pad")
def pad(
    scope: Scope, x: Value, axes: Any, padding: Any, value: float = 0.0, mode: str = "constant"
) -> Value:
    chosen = _chosen(scope, x, axes)
    if mode.lower() not in ("constant", "replication"):
        raise LayerError(f"`mode` is {mode!r}, but must be constant or replication.")
    amounts = [padding, padding] if isinstance(padding, int) else padding
    pairs: Any = [amounts] * len(chosen) if isinstance(amounts[0], int) else amounts
    for axis, (before, after) in zip(chosen, pairs, strict=True):
        x = _padded(x, axis, before, after, None if mode.lower() == "replication" else value)
    return x


def _padded(x: Value, axis: int, before: int, after: int, fill: float | None) -> Value:
    is_time = axis == x.time_axis
    if fill is not None:
        tensor = pad_axis(x.masked(fill) if is_time else x.tensor, axis, before, after, fill)
    elif is_time:
        positions = tf.range(-before, x.padded_frames + after)[None]
        tensor = take_frames(x.tensor, axis, tf.minimum(positions, x.lengths[:, None] - 1))
    else:
        size = x.tensor.shape[axis]
        positions = [min(max(index, 0), size - 1) for index in range(-before, size + after)]
        tensor = tf.gather(x.tensor, positions, axis=axis)
    return x.retimed(tensor, lambda n, _: n + before + after) if is_time else x.with_tensor(tensor)


@layer("reduce", harmless=("use_time_mask",))
def reduce(
    scope: Scope, x: Value, mode: str, axes: Any = None, axis: Any = None, keep_dims: bool = False
) -> Value:
    chosen, dtype = _chosen(scope, x, axis if axes is None else axes), x.tensor.dtype
    mode = mode.lower().replace("avg", "mean")
    neutral = {"sum": 0.0, "mean": 0.0, "min": dtype.max, "max": dtype.min, "logsumexp": dtype.min}
    if mode not in neutral:
        raise LayerError(f"`mode` is {mode!r}, but must be avg or one of {', '.join(neutral)}.")
    in_time = x.time_axis in chosen
    tensor = x.masked(float(neutral[mode])) if in_time else x.tensor
    tensor = getattr(tf, f"reduce_{mode}")(tensor, chosen, keepdims=True)
    if in_time:
        lengths = tf.reshape(x.lengths, [-1] + [1] * (x.rank - 1))
        if mode == "mean":
            tensor *= tf.cast(x.padded_frames, dtype) / tf.cast(tf.maximum(lengths, 1), dtype)
        tensor = tf.where(lengths > 0, tensor, tf.zeros_like(tensor))
    # Without its feature axis, a sequence of numbers counts as one of dimension 1.
    last = x.rank - 1
    has_static = any(a not in (*chosen, x.time_axis) for a in range(1, x.rank))
    removed = [] if keep_dims else [a for a in chosen if a != last or has_static]
    tensor = tf.squeeze(tensor, removed) if removed else tensor
    if in_time or x.time_axis is None:
        return Value(tensor)
    return x.with_tensor(tensor, time_axis=x.time_axis - sum(a < x.time_axis for a in removed))


@layer("reinterpret_data", harmless=("enforce_batch_major", "enforce_time_major"))
def reinterpret_data(
    scope: Scope, x: Value, size_base: str | None = None, set_axes: Mapping[str, Any] | None = None
) -> Value:
    for role, name in (set_axes or {}).items():
        if x.axis(role) != x.axis(name):
            raise LayerError("`set_axes` cannot give an axis a new role. Use `swap_axes`.")
    if size_base is None:
        return x
    at, context = x.axis("T"), scope.graph.frontend.context_window - 1
    is_target = size_base.startswith("data:") and size_base not in scope.run.values
    base = scope.layer("data" if is_target else size_base)
    if is_target:
        # Scoring has no targets. They are as long as the input, or as a shorter output.
        if x.timing.stride > 1:
            return x
        base = base.retimed(base.tensor[:, context:], lambda frames, _: frames - context)
    tensor = with_frames(x.masked(), at, base.padded_frames)
    return x.with_tensor(tensor, lengths=base.lengths, timing=base.timing)
