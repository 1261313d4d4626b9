"""Layers that shorten or lengthen an axis."""

import numpy as np

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import (
    Value,
    pad_axis,
    slice_axis,
    take_frames,
    with_frames,
)
from sprint_bridge.nn.graph.layers.cutting import Pad, ReinterpretData, Slice


@computes(Slice)
def slice_layer(scope: Scope, spec: Slice, x: Value) -> Value:
    if spec.axis != x.time_axis:
        return scope.output(slice_axis(x.tensor, spec.axis, spec.start, spec.end, spec.step))
    start = spec.start or 0
    starts = tf.maximum(x.lengths + start, 0) if start < 0 else tf.minimum(x.lengths, start)
    steps = spec.step * tf.range(scope.run.padded_frames(scope.node.shape.timing))
    return scope.output(take_frames(x.tensor, spec.axis, starts[:, None] + steps[None]))


@computes(Pad)
def pad(scope: Scope, spec: Pad, x: Value) -> Value:
    for axis, (before, after) in spec.amounts.items():
        x = x.with_tensor(_padded(x, axis, before, after, spec.fill))
    return scope.output(x.tensor)


@computes(ReinterpretData)
def reinterpret_data(scope: Scope, spec: ReinterpretData, x: Value) -> Value:
    if spec.timing is None:
        return x
    time = scope.node.shape.axis("T")
    frames = scope.run.padded_frames(spec.timing)
    return scope.output(with_frames(x.masked(), time, frames))


def _padded(x: Value, axis: int, before: int, after: int, fill: float | None) -> Tensor:
    is_time = axis == x.time_axis
    if fill is not None:
        return pad_axis(x.masked(fill) if is_time else x.tensor, axis, before, after, fill)
    if is_time:
        positions = tf.range(-before, x.padded_frames + after)[None]
        return take_frames(x.tensor, axis, tf.minimum(positions, x.lengths[:, None] - 1))
    size = x.tensor.shape[axis]
    return tf.gather(x.tensor, np.clip(np.arange(-before, size + after), 0, size - 1), axis=axis)
