"""Layers that split, merge, move or reduce axes."""

import math
from dataclasses import replace

from typing_extensions import Self

from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.spec import LayerOptions, LayerSpec, layer_class
from sprint_bridge.nn.graph.timing import LengthRule

_ORDER_KEPT_FROM_VERSION = 6


@layer_class("split_dims")
class SplitDims(LayerSpec):
    """Reshapes one axis into `parts`. Time is padded with zeros, and stays the first of them."""

    axis: int
    parts: tuple[int | None, ...]

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        axis = options.axis("axis", x)
        dims = options.items("dims")
        if not dims or dims.count(-1) > 1 or 0 in options.integers("dims", len(dims), low=-1):
            raise options.wrong("dims", "sizes, of which one may be -1")
        if axis == x.time_axis:
            if dims[0] != -1:
                raise LayerError("to split time, `dims` must start with its only -1.")
            return cls(axis, (None, *dims[1:]))
        known = math.prod(size for size in dims if size != -1)
        parts = [x.size(axis) // known if size == -1 else size for size in dims]
        if math.prod(parts) != x.size(axis):
            raise LayerError(f"`dims` is {dims}, which does not split an axis of {x.size(axis)}.")
        return cls(axis, tuple(parts))

    @property
    def known_size(self) -> int:
        return math.prod(part for part in self.parts if part is not None)

    def output(self, x: Shape) -> Shape:
        split = x.with_sizes([*x.sizes[: self.axis - 1], *self.parts, *x.sizes[self.axis :]])
        if self.axis == x.time_axis:
            return split.resized(self.axis, LengthRule.strided(self.known_size))
        return split

    def uses_context(self, x: Shape) -> bool:
        return self.axis == x.time_axis


@layer_class("merge_dims")
class MergeDims(LayerSpec):
    """Transposes to `order`, which starts with the batch, and reshapes `merged` into one axis."""

    order: tuple[int, ...]
    merged: tuple[int, ...]

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        merged = options.axes("axes", x)
        features = x.rank - 1
        if not options.flag(
            "keep_order", options.context.behavior_version >= _ORDER_KEPT_FROM_VERSION
        ):
            merged.sort()
        if x.time_axis in merged and (merged[0] != x.time_axis or features in merged):
            raise LayerError(
                "time can only be merged with the axes after it, and not the features."
            )
        others = [axis for axis in range(x.rank) if axis not in merged]
        place = len(others) if features in merged else sum(axis < min(merged) for axis in others)
        return cls((*others[:place], *merged, *others[place:]), tuple(merged))

    def output(self, x: Shape) -> Shape:
        size = math.prod(x.size(axis) for axis in self.merged if axis != x.time_axis)
        kept = [axis for axis in self.order[1:] if axis not in self.merged[1:]]
        sizes = [x.sizes[axis - 1] for axis in kept]
        place = kept.index(self.merged[0])
        if x.time_axis in self.merged:
            return x.with_sizes(sizes).resized(place + 1, LengthRule(size))
        return x.with_sizes([*sizes[:place], size, *sizes[place + 1 :]])

    def uses_context(self, x: Shape) -> bool:
        return x.time_axis in self.merged


@layer_class("swap_axes")
class SwapAxes(LayerSpec):
    """Transposes to `order`, which starts with the batch."""

    order: tuple[int, ...]

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        first, second = sorted(x.axis(options.required(key)) for key in ("axis1", "axis2"))
        order = list(range(x.rank))
        # These two swaps change only RETURNN's memory layout; each axis keeps its role.
        if first != 0 and (first, second) != (x.time_axis, x.rank - 1):
            order[first] = second
            order[second] = first
        return cls(tuple(order))

    def output(self, x: Shape) -> Shape:
        if self.order == tuple(range(x.rank)):
            return x
        return x.with_sizes([x.sizes[axis - 1] for axis in self.order[1:]])


@layer_class("reduce")
class Reduce(LayerSpec):
    """The sum, mean, min, max or logsumexp over `axes`, of which `removed` then go."""

    harmless = ("use_time_mask",)

    mode: str
    axes: tuple[int, ...]
    removed: tuple[int, ...]

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        mode = options.choice("mode", ("sum", "mean", "avg", "min", "max", "logsumexp"), "")
        axes = options.axes("axis" if options.has("axis") else "axes", x)
        # Without its feature axis, a sequence of numbers counts as one of dimension 1.
        keeps_static = any(axis not in (*axes, x.time_axis) for axis in range(1, x.rank))
        removed = [axis for axis in axes if axis != x.rank - 1 or keeps_static]
        removed = [] if options.flag("keep_dims") else removed
        return cls(mode.replace("avg", "mean"), tuple(axes), tuple(removed))

    def output(self, x: Shape) -> Shape:
        kept = (axis for axis in range(1, x.rank) if axis not in self.removed)
        sizes = [1 if axis in self.axes else x.sizes[axis - 1] for axis in kept]
        if sizes[-1] is None:
            raise LayerError("it would leave time as the last axis. Set `keep_dims`.")
        return x.with_sizes(sizes)

    def uses_context(self, x: Shape) -> bool:
        return x.time_axis in self.axes


@layer_class("squeeze")
class Squeeze(LayerSpec):
    """Removes axes of size 1. A value that has no time axis has lost that already."""

    takes_labels = True
    harmless = ("enforce_batch_dim_axis", "allow_no_op")

    axes: tuple[int, ...]

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        name = options.required("axis")
        if name == "auto":
            return cls(tuple(axis for axis, size in enumerate(x.sizes, 1) if size == 1))
        if str(name).lower() in ("t", "time") and x.time_axis is None:
            return cls((1,) if x.rank > 2 and x.sizes[0] == 1 else ())
        axes = options.axes("axis", x)
        if any(x.sizes[axis - 1] != 1 for axis in axes):
            raise options.wrong("axis", f"one of size 1 in {x}")
        return cls(tuple(axes))

    def output(self, x: Shape) -> Shape:
        sizes = [size for axis, size in enumerate(x.sizes, 1) if axis not in self.axes]
        # Without its feature axis, a sequence of numbers counts as one of dimension 1.
        sizes += [1] if sizes[-1:] in ([], [None]) else []
        return replace(x.with_sizes(sizes), classes=x.classes)


@layer_class("expand_dims")
class ExpandDims(LayerSpec):
    """Repeats the input `size` times along a new axis with the number `axis`."""

    axis: int
    size: int

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        places = dict.fromkeys(("f", "feature"), x.rank)
        places |= dict.fromkeys(("spatial", "time", "t"), x.rank - 1)
        places |= {str(axis): axis for axis in range(1, x.rank + 1)}
        return cls(places[options.choice("axis", places, "")], options.integer("dim", 1, 1))

    def output(self, x: Shape) -> Shape:
        return x.with_sizes([*x.sizes[: self.axis - 1], self.size, *x.sizes[self.axis - 1 :]])
