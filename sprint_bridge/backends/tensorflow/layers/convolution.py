"""Layers that slide a window. Each row is padded as if it were alone in its batch."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.layers.dense import activated
from sprint_bridge.backends.tensorflow.layers.registry import layer
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import (
    LayerError,
    Value,
    pad_axis,
    slice_axis,
    take_frames,
)

_CHANNELS_FIRST = ("auto_use_channel_first", "use_channel_first")
_BIAS_BY_DEFAULT_FROM_VERSION = 10


def _per_axis(x: Value, option: Any, name: str) -> list[int]:
    count = len(x.spatial_axes)
    values = list(option) if isinstance(option, list | tuple) else [option] * count
    if len(values) != count or not 1 <= count <= 2 or not all(value >= 1 for value in values):
        raise LayerError(
            f"`{name}` is {option!r}, but needs a positive number for each of the one or two "
            f"axes between batch and feature of {x.layout()}."
        )
    return values


def _is_same(padding: str) -> bool:
    if str(padding).lower() not in ("same", "valid"):
        raise LayerError(f"`padding` is {padding!r}, but must be same or valid.")
    return padding.lower() == "same"


def _check_spatial_axes(x: Value, names: Any) -> None:
    if names is not None and [x.axes(name)[0] for name in names] != x.spatial_axes:
        raise LayerError(f"`in_spatial_dims` must list the middle axes of {x.layout()} in order.")


def _padded(
    x: Value, sizes: Sequence[int], strides: Sequence[int], padding: str, fill: float = 0.0
) -> Value:
    """Pads so that an unpadded operation gives `padding`'s result, whose lengths it carries."""
    same, result = _is_same(padding), x.with_tensor(x.masked(fill))
    for axis, size, stride in zip(x.spatial_axes, sizes, strides, strict=True):
        if axis == x.time_axis:
            result = _padded_in_time(result, axis, size, stride, same, fill)
        elif same:
            length = x.tensor.shape[axis]
            total = max((-(-length // stride) - 1) * stride + size - length, 0)
            result = result.with_tensor(
                pad_axis(result.tensor, axis, total // 2, -(-total // 2), fill)
            )
    return result


def _padded_in_time(x: Value, axis: int, size: int, stride: int, same: bool, fill: float) -> Value:
    def rule(frames: Any, _: Any) -> Any:
        return (frames - (0 if same else size - 1) + stride - 1) // stride

    if not same:
        tensor = pad_axis(x.tensor, axis, 0, tf.maximum(size - x.padded_frames, 0), fill)
        return x.retimed(tensor, rule, stride)
    most_left = (size - 1) // 2
    tensor = pad_axis(x.tensor, axis, most_left, size // 2, fill)
    if stride > 1 and most_left:
        # With a stride, TensorFlow's left padding depends on the length, and so on the row.
        left = tf.maximum((rule(x.lengths, tf) - 1) * stride + size - x.lengths, 0) // 2
        frames = tf.range((rule(x.padded_frames, tf) - 1) * stride + size)
        tensor = take_frames(tensor, axis, frames[None] + (most_left - left)[:, None])
    return x.retimed(tensor, rule, stride)


def _as_image(tensor: Tensor, values: Sequence[int]) -> tuple[Tensor, list[int]]:
    """Gives one spatial axis a second of size 1, as TensorFlow's kernels are two-dimensional."""
    return (tensor, list(values)) if len(values) == 2 else (tensor[:, None], [1, *values])


@layer("conv", harmless=_CHANNELS_FIRST)
def conv(
    scope: Scope,
    x: Value,
    n_out: int,
    filter_size: Sequence[int],
    padding: str,
    strides: Any = 1,
    dilation_rate: Any = 1,
    groups: int = 1,
    with_bias: bool | None = None,
    activation: str | None = None,
    input_add_feature_dim: bool = False,
    in_spatial_dims: Any = None,
    forward_weights_init: Any = "glorot_uniform",
    bias_init: Any = 0.0,
) -> Value:
    scope.uses_context()
    x = x.with_tensor(x.tensor[..., None]) if input_add_feature_dim else x
    _check_spatial_axes(x, in_spatial_dims)
    sizes, steps = _per_axis(x, filter_size, "filter_size"), _per_axis(x, strides, "strides")
    rates = _per_axis(x, dilation_rate, "dilation_rate")
    if x.dim % groups or n_out % groups:
        raise LayerError(f"`groups` is {groups}, but must divide {x.dim} and {n_out}.")
    filters = scope.parameter("W", [*sizes, x.dim // groups, n_out], forward_weights_init)
    spans = [(size - 1) * rate + 1 for size, rate in zip(sizes, rates, strict=True)]
    padded = _padded(x, spans, steps, padding)
    image, image_steps = _as_image(padded.tensor, steps)
    filters = filters if len(sizes) == 2 else filters[None]
    result = _convolve(image, filters, image_steps, [1, *rates][-2:], groups)
    result = result if len(sizes) == 2 else result[:, 0]
    if with_bias is None:
        with_bias = scope.graph.behavior_version >= _BIAS_BY_DEFAULT_FROM_VERSION
    if with_bias:
        result += scope.parameter("bias", [n_out], bias_init)
    return activated(padded.with_tensor(result), activation)


def _convolve(
    image: Tensor, filters: Tensor, steps: list[int], rates: list[int], groups: int
) -> Tensor:
    height, width, _, n_out = filters.shape
    for axis, rate in enumerate(rates):
        if rate > 1:  # The CPU has no gradient for dilated filters, so zeros are put between taps.
            size = filters.shape[axis]
            spread = pad_axis(tf.expand_dims(filters, axis + 1), axis + 1, 0, rate - 1)
            shape = [size * rate if a == axis else n for a, n in enumerate(filters.shape)]
            filters = slice_axis(tf.reshape(spread, shape), axis, 0, (size - 1) * rate + 1)
            height, width = filters.shape[:2]
    if groups > 1 and groups == image.shape[-1]:
        by_channel = tf.reshape(filters, [height, width, groups, n_out // groups])
        result = tf.nn.depthwise_conv2d(image, by_channel, [1, 1, 1, 1], "VALID")
        return result if steps == [1, 1] else result[:, :: steps[0], :: steps[1]]
    pairs = zip(tf.split(image, groups, -1), tf.split(filters, groups, -1), strict=True)
    return tf.concat([tf.nn.conv2d(part, taps, steps, "VALID") for part, taps in pairs], -1)


@layer("transposed_conv")
def transposed_conv(
    scope: Scope,
    x: Value,
    n_out: int,
    filter_size: Sequence[int],
    strides: Any = None,
    padding: str = "same",
    remove_padding: Any = 0,
    with_bias: bool = True,
    activation: str | None = None,
    in_spatial_dims: Any = None,
    forward_weights_init: Any = "glorot_uniform",
    bias_init: Any = 0.0,
) -> Value:
    scope.uses_context()
    _check_spatial_axes(x, in_spatial_dims)
    sizes = _per_axis(x, filter_size, "filter_size")
    steps = _per_axis(x, strides or sizes, "strides")
    removed = remove_padding if isinstance(remove_padding, list) else [remove_padding] * len(sizes)
    # RETURNN stores a one-dimensional filter with a second axis of size 1.
    shape = [*[*sizes, 1][:2], n_out, x.dim]
    filters = scope.parameter("W_native_transposed_conv", shape, forward_weights_init)
    image = x.with_tensor(x.masked() if len(sizes) == 2 else x.masked()[:, :, None])
    batch, *lengths, _ = image.sizes()
    image_steps = [*steps, 1][:2]
    full = [n * s + max(k - s, 0) for n, k, s in zip(lengths, shape, image_steps, strict=False)]
    tensor = tf.nn.conv2d_transpose(
        image.tensor, filters, [batch, *full, n_out], image_steps, "VALID"
    )
    tensor.set_shape([None, *(n if isinstance(n, int) else None for n in full), n_out])
    result = x.with_tensor(tensor if len(sizes) == 2 else tensor[:, :, 0])
    for axis, size, step, cut in zip(x.spatial_axes, sizes, steps, removed, strict=True):
        result = _cropped(result, axis, max(size - step, 0), step, cut, _is_same(padding))
    if with_bias:
        result = result.with_tensor(result.tensor + scope.parameter("bias", [n_out], bias_init))
    return activated(result, activation)


def _cropped(x: Value, axis: int, overhang: int, step: int, cut: int, same: bool) -> Value:
    left, right = cut + same * (overhang // 2), cut + same * -(-overhang // 2)
    tensor = slice_axis(x.tensor, axis, left, -right or None)
    if axis != x.time_axis:
        return x.with_tensor(tensor)
    return x.retimed(tensor, lambda n, _: n * step + overhang - left - right, Fraction(1, step))


@layer("pool", harmless=_CHANNELS_FIRST)
def pool(
    scope: Scope,
    x: Value,
    mode: str,
    pool_size: Sequence[int],
    padding: str = "valid",
    strides: Any = None,
    in_spatial_dims: Any = None,
) -> Value:
    scope.uses_context()
    _check_spatial_axes(x, in_spatial_dims)
    sizes = _per_axis(x, pool_size, "pool_size")
    steps = _per_axis(x, strides or sizes, "strides")

    def pooled(value: Value, operation: Any, fill: float) -> Value:
        padded = _padded(value, sizes, steps, padding, fill)
        image, image_steps = _as_image(padded.tensor, steps)
        result = operation(image, [1, *sizes][-2:], image_steps, "VALID")
        return padded.with_tensor(result if len(sizes) == 2 else result[:, 0])

    if mode.lower() == "max":
        result = pooled(x, tf.nn.max_pool2d, float(x.tensor.dtype.min))
        return result.with_tensor(result.masked())
    if mode.lower() not in ("avg", "mean"):
        raise LayerError(f"`mode` is {mode!r}, but must be max or avg.")
    result = pooled(x, tf.nn.avg_pool2d, 0.0)
    real_share = pooled(x.with_tensor(tf.ones_like(x.tensor[..., :1])), tf.nn.avg_pool2d, 0.0)
    return result.with_tensor(result.tensor / tf.maximum(real_share.tensor, 1e-4))


@layer("window")
def window(
    scope: Scope,
    x: Value,
    window_size: int,
    window_left: int | None = None,
    window_right: int | None = None,
    axis: Any = "T",
    padding: str = "same",
    stride: int = 1,
) -> Value:
    """Adds an axis of `window_size` after `axis`."""
    scope.uses_context()
    at = x.axis(axis)
    if at != x.time_axis:
        raise LayerError("it slides along time only.")
    if window_left is None:
        window_left = (
            (window_size - 1) // 2 if window_right is None else window_size - 1 - window_right
        )
    same = _is_same(padding)
    missing = (
        window_size - 1 - window_left if same else tf.maximum(window_size - x.padded_frames, 0)
    )
    tensor = pad_axis(x.masked(), at, window_left * same, missing)
    count = tf.shape(tensor)[at] - window_size + 1
    shifted = [slice_axis(tensor, at, first, first + count, stride) for first in range(window_size)]
    lost = 0 if same else window_size - 1
    return x.retimed(
        tf.stack(shifted, at + 1), lambda n, _: (n - lost + stride - 1) // stride, stride
    )
