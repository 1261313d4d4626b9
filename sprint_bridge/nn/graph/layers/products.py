"""Products of two layers, and the weights over time by which they pool a segment."""

import string
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from typing_extensions import Self

from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.spec import LayerOptions, LayerSpec, layer_class

_AXES_NAMED_FROM_VERSION = 3


@layer_class("softmax_over_spatial")
class SoftmaxOverSpatial(LayerSpec):
    """The softmax, or its logarithm, of `factor` times the input along one axis."""

    axis: int
    factor: float
    as_log: bool

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        if not options.flag("use_time_mask", True):
            raise options.wrong("use_time_mask", "true, as padding never counts")
        return cls(
            options.axis("axis", x) if options.has("axis") else x.axis("T"),
            options.number("energy_factor", 0.0) or 1.0,
            options.flag("log_space"),
        )

    def uses_context(self, x: Shape) -> bool:
        return self.axis == x.time_axis


@layer_class("dot")
class Dot(LayerSpec):
    """The `einsum` of two sources, where `...` is the batch, reshaped to `shape`."""

    joins_sources = False

    equation: str
    shape: Shape
    sums_time: bool

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> "Dot":
        first, second = _two_sources(options)
        is_old = options.context.behavior_version < _AXES_NAMED_FROM_VERSION

        def axes(key: str, shape: Shape, default: Any) -> list[int]:
            names = options.get(key, None if key in options.values else default)
            return [] if names in (None, []) else shape.axes(names)

        both = options.get("reduce")
        summed = (
            axes("red1", first, both or (-1 if is_old else None)),
            axes("red2", second, both or (-2 if is_old else None)),
        )
        if options.get("var1") == options.get("var2") == "auto" or not (
            is_old or "var1" in options.values
        ):
            free = _free_axes((first, second), summed)
        else:
            free = (axes("var1", first, -2), axes("var2", second, -1))
        adds_axis = options.flag("add_var2_if_empty", is_old and options.get("var1") != "auto")
        return _product((first, second), summed, free, adds_axis and not free[1])

    def output(self, x: Shape) -> Shape:
        return self.shape

    def uses_context(self, x: Shape) -> bool:
        return self.sums_time


@layer_class("generic_attention")
class GenericAttention(Dot):
    """The sum of `base` over time, by `weights`. It is read as the `Dot` of those two."""

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Dot:
        weights, base = _two_sources(options)
        others = [axis for axis in range(1, weights.rank) if axis != weights.axis("T")]
        # The last of them go with the base's axes between time and feature, such as heads.
        free = others[: len(others) - (base.rank - 3)]
        summed = ([weights.axis("T")], [base.axis("T")])
        dot = _product((weights, base), summed, (free, [base.rank - 1]), adds_axis=False)
        if options.flag("auto_squeeze", True):
            kept = [weights.size(axis) for axis in free if weights.size(axis) > 1]
            sizes = [*dot.shape.sizes[: base.rank - 3], *kept, base.dim]
            return replace(dot, shape=dot.shape.with_sizes(sizes))
        return dot


def _two_sources(options: LayerOptions) -> tuple[Shape, Shape]:
    if len(sources := options.context.sources) != 2:
        raise LayerError(f"it needs two sources, but has {len(sources)}.")
    return sources[0], sources[1]


def _free_axes(shapes: Sequence[Shape], summed: Sequence[list[int]]) -> tuple[list[int], list[int]]:
    """Returns the axes that only one source has, where that is beyond doubt."""
    first, second = (
        {axis: size for axis, size in enumerate(shape.sizes, 1) if axis not in gone}
        for shape, gone in zip(shapes, summed, strict=True)
    )
    if (shared := set(first.values()) & set(second.values())) - {None}:
        raise LayerError("both sources have an axis of one size. Name `var1` and `var2`.")
    own = [[axis for axis in sizes if sizes[axis] not in shared] for sizes in (first, second)]
    return own[0], own[1]


def _product(
    shapes: Sequence[Shape], summed: Sequence[list[int]], free: Sequence[list[int]], adds_axis: bool
) -> Dot:
    """The result has the axes that the sources share, and then the free ones of each."""
    letters = iter(string.ascii_lowercase)
    sizes = dict[str, int | None]()
    subscripts: list[dict[int, str]] = [{}, {}]
    shared = [
        [axis for axis in range(1, shape.rank) if axis not in (*gone, *own)]
        for shape, gone, own in zip(shapes, summed, free, strict=True)
    ]
    mismatch = LayerError(
        f"the axes that it is given do not pair up in {shapes[0]} and {shapes[1]}."
    )
    for first, second in (shared, summed):
        if len(first) != len(second) or 0 in (*first, *second):
            raise mismatch
        for one, other in zip(first, second, strict=True):
            subscripts[0][one] = subscripts[1][other] = letter = next(letters)
            sizes[letter] = shapes[0].sizes[one - 1]
            is_equal = sizes[letter] == shapes[1].sizes[other - 1]
            if not is_equal or (
                sizes[letter] is None and not shapes[0].timing.matches(shapes[1].timing)
            ):
                raise mismatch
    result = [subscripts[0][axis] for axis in shared[0]]
    for shape, own, names in zip(shapes, free, subscripts, strict=True):
        for axis in own:
            if axis == 0 or axis in names:
                raise mismatch
            names[axis] = letter = next(letters)
            sizes[letter] = shape.sizes[axis - 1]
            result.append(letter)
    output = [sizes[letter] for letter in result]
    if output.count(None) > 1:
        raise LayerError("its result would have two time axes. Use `self_attention`.")
    if adds_axis or output[-1:] in ([], [None]):
        output.append(1)
    operands = ",".join(
        "..." + "".join(names[axis] for axis in sorted(names)) for names in subscripts
    )
    timed = next((shape for shape in shapes if shape.time_axis), shapes[0])
    return Dot(
        f"{operands}->...{''.join(result)}",
        timed.with_sizes(output),
        shapes[0].time_axis in summed[0],
    )
