"""Layers that shorten or lengthen an axis."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from typing_extensions import Self

from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.spec import LayerOptions, LayerSpec, layer_class
from sprint_bridge.nn.graph.timing import LengthRule, Timing


@layer_class("slice")
class Slice(LayerSpec):
    """A Python slice of one axis. In time, negative bounds count from each row's own end."""

    axis: int
    start: int | None
    end: int | None
    step: int

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        axis = options.axis("axis", x)
        step = options.integer("slice_step", 1) or 1
        start, end = map(options.optional_integer, ("slice_start", "slice_end"))
        if axis == x.time_axis and step < 0:
            raise options.wrong("slice_step", "positive in time")
        if axis == x.time_axis and (start or 0) < 0 and end is not None and end >= 0:
            raise options.wrong("slice_end", "negative like `slice_start`, or long rows are empty")
        return cls(axis, start, end, step)

    def output(self, x: Shape) -> Shape:
        if self.axis != x.time_axis:
            size = len(range(x.size(self.axis))[self.start : self.end : self.step])
            return x.resized(self.axis, LengthRule(offset=size - x.size(self.axis)))
        start = self.start or 0
        from_end = max(-(self.end or 0), 0)
        if start < 0:
            rule = LengthRule.strided(self.step, from_end, max_frames=-start)
        else:
            rule = LengthRule.strided(self.step, start + from_end, None if from_end else self.end)
        return replace(x.resized(self.axis, rule), content=x.content)

    def uses_context(self, x: Shape) -> bool:
        return self.axis == x.time_axis


@layer_class("pad")
class Pad(LayerSpec):
    """Adds (before, after) to some axes: the value `fill`, or if that is None, the edge."""

    amounts: Mapping[int, tuple[int, int]]
    fill: float | None

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        axes = options.axes("axes", x)
        value = options.number("value", 0.0)
        try:
            pairs = np.broadcast_to(options.required("padding"), (len(axes), 2))
            if pairs.dtype.kind != "i" or pairs.min() < 0:
                raise ValueError
        except ValueError:
            raise options.wrong("padding", "a number, a pair, or a pair for each axis") from None
        is_constant = options.choice("mode", ("constant", "replication"), "constant") == "constant"
        amounts = {axis: (int(a), int(b)) for axis, (a, b) in zip(axes, pairs, strict=True)}
        return cls(amounts, value if is_constant else None)

    def output(self, x: Shape) -> Shape:
        for axis, amount in self.amounts.items():
            x = x.resized(axis, LengthRule(offset=sum(amount)))
        return x

    def uses_context(self, x: Shape) -> bool:
        return x.time_axis in self.amounts


@layer_class("reinterpret_data")
class ReinterpretData(LayerSpec):
    """Cuts time, or pads it with zeros, to the length that `timing` gives; None leaves it."""

    harmless = ("enforce_batch_major", "enforce_time_major")

    timing: Timing | None

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        for role, name in options.section("set_axes").values.items():
            if x.axis(role) != x.axis(name):
                raise LayerError("`set_axes` cannot give an axis a new role. Use `swap_axes`.")
        if not (base := options.text("size_base")):
            return cls(None)
        x.axis("T")
        if base.startswith("data:") and base != "data:data":
            return cls.like_targets(options, x)
        if (shape := options.context.shapes[base]).time_axis is None:
            raise options.wrong("size_base", "a layer with a time axis")
        return cls(shape.timing)

    @classmethod
    def like_targets(cls, options: LayerOptions, x: Shape) -> Self:
        """Scoring has no targets. They are as long as the input, or as a shorter output."""
        return cls(None if x.timing.stride > 1 else options.context.segment_timing)

    def output(self, x: Shape) -> Shape:
        return x if self.timing is None else replace(x, timing=self.timing)


@layer_class("slice_nd")
class SliceNd(LayerSpec):
    """`size` places from a fixed `start`. It is read as a `Slice`, or where the size is the
    input's time, as a `ReinterpretData`."""

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> LayerSpec:
        axis = options.axis("axis", x) if options.has("axis") else x.axis("T")
        start = options.integer("start", 0, 0)
        size = options.get("size")
        if axis == x.time_axis and size == "T" and not start:
            return ReinterpretData.like_targets(options, x)
        if size is None:
            return Slice(axis, start, None, 1)
        if axis == x.time_axis or start + options.size("size") > x.size(axis):
            raise options.wrong("size", "None, the input's time from 0, or within a static axis")
        return Slice(axis, start, start + options.size("size"), 1)
