"""Layers that slide a window over one or two axes between batch and feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from typing_extensions import Self

from sprint_bridge.nn.graph.layers.dense import Affine
from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.spec import LayerOptions, LayerSpec, Parameter, Size, layer_class
from sprint_bridge.nn.graph.timing import LengthRule

_CHANNELS_FIRST = ("auto_use_channel_first", "use_channel_first")
_BIAS_BY_DEFAULT_FROM_VERSION = 10


@dataclass(frozen=True)
class Sliding:
    """How a window moves along one axis. `same` is TensorFlow's padding of that name."""

    size: int
    stride: int
    same: bool
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def rule(self) -> LengthRule:
        return LengthRule.strided(self.stride, 0 if self.same else self.span - 1)

    def padding(self, length: Any, library: Any = np) -> tuple[Any, Any]:
        """Returns the frames before and after. With a stride, they depend on the length."""
        covered = (self.rule(length, library) - 1) * self.stride + self.span
        total = library.maximum(covered - length, 0) if self.same else 0
        return total // 2, total - total // 2


def _is_same(options: LayerOptions, default: str) -> bool:
    return options.choice("padding", ("same", "valid"), default) == "same"


def _per_axis(options: LayerOptions, key: str, x: Shape, default: int | None = None) -> list[int]:
    if not 1 <= len(x.spatial_axes) <= 2:
        raise LayerError(f"it needs one or two axes between batch and feature, but gets {x}.")
    names = options.get("in_spatial_dims")
    if names is not None and [x.axes(name)[0] for name in names] != x.spatial_axes:
        raise LayerError(f"`in_spatial_dims` must list the middle axes of {x} in order.")
    return options.integers(key, len(x.spatial_axes), default)


def _resized(x: Shape, rules: Sequence[LengthRule]) -> Shape:
    for axis, rule in zip(x.spatial_axes, rules, strict=True):
        x = x.resized(axis, rule)
    return x


@layer_class("conv")
class Conv(Affine):
    """A convolution with filters [*sizes, channels / groups, n_out]."""

    mixes_frames = True
    harmless = _CHANNELS_FIRST

    slidings: tuple[Sliding, ...]
    adds_channel: bool  # The input's features are a spatial axis, and it has one channel.
    groups: Size = 1

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        if adds_channel := options.flag("input_add_feature_dim"):
            x = x.with_sizes([*x.sizes, 1])
        sizes = _per_axis(options, "filter_size", x)
        strides = _per_axis(options, "strides", x, 1)
        dilations = _per_axis(options, "dilation_rate", x, 1)
        same = _is_same(options, "")
        slidings = tuple(map(Sliding, sizes, strides, [same] * len(sizes), dilations))
        has_bias = options.context.behavior_version >= _BIAS_BY_DEFAULT_FROM_VERSION
        with_bias = options.flag("with_bias", has_bias)
        spec = options.fill(cls, slidings=slidings, with_bias=with_bias, adds_channel=adds_channel)
        if x.dim % spec.groups or spec.n_out % spec.groups:
            raise options.wrong("groups", f"a divisor of {x.dim} and {spec.n_out}")
        return spec

    def image(self, x: Shape) -> Shape:
        """Returns the input as the filters see it."""
        return x.with_sizes([*x.sizes, 1]) if self.adds_channel else x

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        shape = (*(s.size for s in self.slidings), self.image(x).dim // self.groups, self.n_out)
        return self.own_parameters("W", shape, "bias")

    def output(self, x: Shape) -> Shape:
        resized = _resized(self.image(x), [sliding.rule for sliding in self.slidings])
        return resized.with_dim(self.n_out).activated(self.activation)


@layer_class("transposed_conv")
class TransposedConv(Affine):
    """Spreads each input over a filter's taps, and cuts `crops` (before, after) off each axis."""

    mixes_frames = True

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    crops: tuple[tuple[int, int], ...]

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        sizes = _per_axis(options, "filter_size", x)
        strides = _per_axis(options, "strides", x) if options.has("strides") else sizes
        removed = options.integers("remove_padding", len(sizes), 0, low=0)
        crops = []
        for size, stride, cut in zip(sizes, strides, removed, strict=True):
            overhang = max(size - stride, 0) if _is_same(options, "same") else 0
            crops.append((cut + overhang // 2, cut + overhang - overhang // 2))
        return options.fill(cls, sizes=tuple(sizes), strides=tuple(strides), crops=tuple(crops))

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        # RETURNN stores a one-dimensional filter with a second axis of size 1.
        shape = (*[*self.sizes, 1][:2], self.n_out, x.dim)
        return self.own_parameters("W_native_transposed_conv", shape, "bias")

    def output(self, x: Shape) -> Shape:
        axes = zip(self.sizes, self.strides, self.crops, strict=True)
        rules = [
            LengthRule(stride, max(size - stride, 0) - sum(crop)) for size, stride, crop in axes
        ]
        return _resized(x, rules).with_dim(self.n_out).activated(self.activation)


@layer_class("pool")
class Pool(LayerSpec):
    """The maximum or the mean of each window. Padding does not count."""

    mixes_frames = True
    harmless = _CHANNELS_FIRST

    is_max: bool
    slidings: tuple[Sliding, ...]

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        sizes = _per_axis(options, "pool_size", x)
        strides = _per_axis(options, "strides", x) if options.has("strides") else sizes
        slidings = map(Sliding, sizes, strides, [_is_same(options, "valid")] * len(sizes))
        return cls(options.choice("mode", ("max", "avg", "mean"), "") == "max", tuple(slidings))

    def output(self, x: Shape) -> Shape:
        return _resized(x, [sliding.rule for sliding in self.slidings])


@layer_class("window")
class Window(LayerSpec):
    """Adds an axis after time with `size` frames, from time padded by `left` and `right` zeros."""

    mixes_frames = True

    size: int
    stride: int
    left: int
    right: int

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        if x.axis(options.get("axis", "T")) != x.time_axis:
            raise LayerError("it slides along time only.")
        size = options.size("window_size")
        stride = options.integer("stride", 1, 1)
        right = options.integer("window_right", size // 2, 0)
        left = options.integer("window_left", size - 1 - right, 0)
        if not 0 <= left < size:
            raise LayerError(f"`window_left` and `window_right` must add up to {size - 1}.")
        is_same = _is_same(options, "same")
        return cls(size, stride, left, size - 1 - left) if is_same else cls(size, stride, 0, 0)

    def output(self, x: Shape) -> Shape:
        time = x.axis("T")
        lost = self.size - 1 - self.left - self.right
        widened = x.with_sizes([*x.sizes[:time], self.size, *x.sizes[time:]])
        return widened.resized(time, LengthRule.strided(self.stride, lost))
