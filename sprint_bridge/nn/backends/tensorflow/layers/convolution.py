"""Layers that slide a window. Each row is padded as if it were alone in its batch."""

import functools
from collections.abc import Callable, Sequence

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.dense import activated
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value, pad_axis, slice_axis, take_frames
from sprint_bridge.nn.graph.layers.convolution import Conv, Pool, Sliding, TransposedConv, Window


@computes(Conv)
def conv(scope: Scope, spec: Conv, x: Value) -> Value:
    x = x.with_tensor(x.tensor[..., None]) if spec.adds_channel else x
    filters = scope.parameter("W")
    filters = filters if len(spec.slidings) == 2 else filters[None]
    for axis, sliding in enumerate(_in_two_axes(spec.slidings)):
        filters = _dilated(filters, axis, sliding)

    def convolve(image: Tensor, _: list[int], strides: list[int]) -> Tensor:
        if spec.groups > 1 and spec.groups == x.dim:
            by_channel = tf.reshape(filters, [*filters.shape[:2], x.dim, spec.n_out // x.dim])
            result = tf.nn.depthwise_conv2d(image, by_channel, [1, 1, 1, 1], "VALID")
            return result if strides == [1, 1] else result[:, :: strides[0], :: strides[1]]
        pairs = zip(
            tf.split(image, spec.groups, -1), tf.split(filters, spec.groups, -1), strict=True
        )
        return tf.concat([tf.nn.conv2d(part, taps, strides, "VALID") for part, taps in pairs], -1)

    result = _slide(convolve, x, spec.slidings, fill=0.0)
    return _finished(scope, spec, scope.output(result))


@computes(TransposedConv)
def transposed_conv(scope: Scope, spec: TransposedConv, x: Value) -> Value:
    filters = scope.parameter("W_native_transposed_conv")
    is_flat = len(spec.sizes) == 1
    image = x.with_tensor(x.masked()[:, :, None] if is_flat else x.masked())
    batch, *lengths, _ = image.sizes()
    strides = [*spec.strides, 1][:2]
    full = [n * s + max(k - s, 0) for n, k, s in zip(lengths, filters.shape, strides, strict=False)]
    result = tf.nn.conv2d_transpose(
        image.tensor, filters, [batch, *full, spec.n_out], strides, "VALID"
    )
    result = result[:, :, 0] if is_flat else result
    for axis, (before, after) in enumerate(spec.crops, 1):
        result = slice_axis(result, axis, before, -after or None)
    return _finished(scope, spec, scope.output(result))


@computes(Pool)
def pool(scope: Scope, spec: Pool, x: Value) -> Value:
    if spec.is_max:
        maximum = functools.partial(tf.nn.max_pool2d, padding="VALID")
        result = scope.output(_slide(maximum, x, spec.slidings, float(x.tensor.dtype.min)))
        return result.with_tensor(result.masked())
    mean = functools.partial(tf.nn.avg_pool2d, padding="VALID")
    real_share = _slide(mean, x.with_tensor(tf.ones_like(x.tensor[..., :1])), spec.slidings, 0.0)
    return scope.output(_slide(mean, x, spec.slidings, 0.0) / tf.maximum(real_share, 1e-4))


@computes(Window)
def window(scope: Scope, spec: Window, x: Value) -> Value:
    time = scope.node.input_shape.axis("T")
    right = tf.maximum(spec.size - spec.left - x.padded_frames, spec.right)
    tensor = pad_axis(x.masked(), time, spec.left, right)
    count = tf.shape(tensor)[time] - spec.size + 1
    shifted = [slice_axis(tensor, time, i, i + count, spec.stride) for i in range(spec.size)]
    return scope.output(tf.stack(shifted, time + 1))


def _finished(scope: Scope, spec: Conv | TransposedConv, result: Value) -> Value:
    if spec.with_bias:
        result = result.with_tensor(result.tensor + scope.parameter("bias"))
    return activated(result, spec.activation)


def _slide(
    operation: Callable[[Tensor, list[int], list[int]], Tensor],
    x: Value,
    slidings: Sequence[Sliding],
    fill: float,
) -> Tensor:
    """Pads, and runs an unpadded operation of an image [B, H, W, C], its sizes and its strides."""
    padded = x.with_tensor(x.masked(fill))
    for axis, sliding in enumerate(slidings, 1):
        if axis == x.time_axis:
            padded = padded.with_tensor(_padded_in_time(padded, axis, sliding, fill))
        elif sliding.same:
            before, after = map(int, sliding.padding(x.tensor.shape[axis]))
            padded = padded.with_tensor(pad_axis(padded.tensor, axis, before, after, fill))
    both = _in_two_axes(slidings)
    image = padded.tensor if len(slidings) == 2 else padded.tensor[:, None]
    result = operation(image, [s.size for s in both], [s.stride for s in both])
    return result if len(slidings) == 2 else result[:, 0]


def _in_two_axes(slidings: Sequence[Sliding]) -> list[Sliding]:
    """Puts an axis of size 1 before a single one, as TensorFlow's kernels are two-dimensional."""
    return [Sliding(1, 1, same=False), *slidings][-2:]


def _padded_in_time(x: Value, axis: int, sliding: Sliding, fill: float) -> Tensor:
    if not sliding.same:
        return pad_axis(x.tensor, axis, 0, tf.maximum(sliding.span - x.padded_frames, 0), fill)
    max_before = (sliding.span - 1) // 2
    tensor = pad_axis(x.tensor, axis, max_before, sliding.span // 2, fill)
    if sliding.stride == 1 or not max_before:
        return tensor
    before, _ = sliding.padding(x.lengths, tf)  # which differs from row to row
    frames = tf.range((sliding.rule(x.padded_frames, tf) - 1) * sliding.stride + sliding.span)
    return take_frames(tensor, axis, frames[None] + (max_before - before)[:, None])


def _dilated(filters: Tensor, axis: int, sliding: Sliding) -> Tensor:
    """Puts zeros between the taps, as the CPU has no gradient for dilated filters."""
    if sliding.dilation == 1:
        return filters
    spread = pad_axis(tf.expand_dims(filters, axis + 1), axis + 1, 0, sliding.dilation - 1)
    shape = [n * sliding.dilation if a == axis else n for a, n in enumerate(filters.shape)]
    return slice_axis(tf.reshape(spread, shape), axis, 0, sliding.span)
