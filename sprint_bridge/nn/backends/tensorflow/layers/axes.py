"""Layers that split, merge, move or reduce axes."""

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value, with_frames
from sprint_bridge.nn.graph.layers.axes import (
    ExpandDims,
    MergeDims,
    Reduce,
    SplitDims,
    Squeeze,
    SwapAxes,
)


def reshaped(scope: Scope, tensor: Tensor) -> Value:
    """Returns the same numbers in the same order, in the node's shape."""
    sizes = [-1 if size is None else size for size in scope.node.shape.sizes]
    return scope.output(tf.reshape(tensor, [tf.shape(tensor)[0], *sizes]))


@computes(SplitDims)
def split_dims(scope: Scope, spec: SplitDims, x: Value) -> Value:
    if spec.axis != x.time_axis:
        return reshaped(scope, x.tensor)
    frames = (x.padded_frames + spec.known_size - 1) // spec.known_size * spec.known_size
    return reshaped(scope, with_frames(x.masked(), spec.axis, frames))


@computes(MergeDims)
def merge_dims(scope: Scope, spec: MergeDims, x: Value) -> Value:
    return reshaped(scope, tf.transpose(x.tensor, spec.order))


@computes(SwapAxes)
def swap_axes(scope: Scope, spec: SwapAxes, x: Value) -> Value:
    if spec.order == tuple(range(x.rank)):
        return x
    return scope.output(tf.transpose(x.tensor, spec.order))


@computes(Reduce)
def reduce(scope: Scope, spec: Reduce, x: Value) -> Value:
    dtype = x.tensor.dtype
    in_time = x.time_axis in spec.axes
    neutral = {"sum": 0.0, "mean": 0.0, "min": dtype.max, "max": dtype.min, "logsumexp": dtype.min}
    tensor = x.masked(float(neutral[spec.mode])) if in_time else x.tensor
    tensor = getattr(tf, f"reduce_{spec.mode}")(tensor, spec.axes, keepdims=True)
    if in_time:
        lengths = tf.reshape(x.lengths, [-1] + [1] * (x.rank - 1))
        if spec.mode == "mean":
            tensor *= tf.cast(x.padded_frames, dtype) / tf.cast(tf.maximum(lengths, 1), dtype)
        tensor = tf.where(lengths > 0, tensor, tf.zeros_like(tensor))
    return scope.output(tf.squeeze(tensor, spec.removed) if spec.removed else tensor)


@computes(Squeeze)
def squeeze(scope: Scope, spec: Squeeze, x: Value) -> Value:
    return reshaped(scope, x.tensor)


@computes(ExpandDims)
def expand_dims(scope: Scope, spec: ExpandDims, x: Value) -> Value:
    repeats = [spec.size if axis == spec.axis else 1 for axis in range(x.rank + 1)]
    return scope.output(tf.tile(tf.expand_dims(x.tensor, spec.axis), repeats))
