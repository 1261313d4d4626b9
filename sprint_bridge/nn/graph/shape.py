"""What is known of a layer's output without computing it: its axes, timing and meaning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from sprint_bridge.nn.graph.timing import LengthRule, Timing
from sprint_bridge.util.errors import ConfigError


class LayerError(ConfigError):
    """A layer's options do not fit its input. Whoever catches it adds the layer's name."""


class Content(Enum):
    """What the numbers along the feature axis are."""

    VALUES = "values"
    LOGITS = "logits"  # only of an ONNX model; a graph of ours names its softmax
    PROBABILITIES = "probabilities"
    LOG_PROBABILITIES = "log probabilities"


@dataclass(frozen=True)
class Shape:
    """The axes after the batch axis. The last is the feature axis, and None stands for time.

    Axes are numbered as in RETURNN, where 0 is the batch. A sparse value holds one index below
    `classes` in a feature axis of size 1.
    """

    sizes: tuple[int | None, ...]
    timing: Timing = field(default_factory=Timing)
    content: Content = Content.VALUES
    classes: int | None = None

    def __str__(self) -> str:
        return f"[batch, {', '.join('time' if n is None else str(n) for n in self.sizes)}]"

    @property
    def rank(self) -> int:
        return len(self.sizes) + 1

    @property
    def dim(self) -> int:
        return self.size(self.rank - 1)

    @property
    def time_axis(self) -> int | None:
        return self.sizes.index(None) + 1 if None in self.sizes else None

    @property
    def spatial_axes(self) -> list[int]:
        return list(range(1, self.rank - 1))

    @property
    def is_distribution(self) -> bool:
        return self.content is not Content.VALUES

    def size(self, axis: int) -> int:
        """Returns the size of an axis other than batch and time."""
        size = (None, *self.sizes)[axis]
        assert size is not None
        return size

    def with_sizes(self, sizes: Sequence[int | None]) -> "Shape":
        """Returns a shape of plain, dense values with the same timing."""
        return Shape(tuple(sizes), self.timing if None in sizes else Timing())

    def with_dim(self, dim: int) -> "Shape":
        return self.with_sizes([*self.sizes[:-1], dim])

    def resized(self, axis: int, rule: LengthRule) -> "Shape":
        """Returns the shape after an operation that changes one axis by `rule`."""
        if axis == self.time_axis:
            return Shape(self.sizes, self.timing.then(rule))
        if (size := int(rule(self.size(axis)))) < 1:
            raise LayerError(f"it leaves nothing of axis {axis} of {self}.")
        return self.with_sizes([*self.sizes[: axis - 1], size, *self.sizes[axis:]])

    def activated(self, activation: str) -> "Shape":
        if activation == "identity":
            return self
        content = {"softmax": Content.PROBABILITIES, "log_softmax": Content.LOG_PROBABILITIES}
        if self.content is Content.PROBABILITIES:
            content["log"] = Content.LOG_PROBABILITIES
        elif self.content is Content.LOG_PROBABILITIES:
            content["exp"] = Content.PROBABILITIES
        return replace(self, content=content.get(activation, Content.VALUES))

    def require_sequence(self) -> None:
        if self.sizes[:-1] != (None,):
            raise LayerError(f"it needs [batch, time, feature], but gets {self}. Add `merge_dims`.")

    def axes(self, names: Any) -> list[int]:
        """Resolves RETURNN's axis names, or numbers that count from the batch axis."""
        if isinstance(names, list | tuple):
            return list(dict.fromkeys(axis for name in names for axis in self.axes(name)))
        time = [] if self.time_axis is None else [self.time_axis]
        others = list(range(1, self.rank))
        static = [axis for axis in others if axis not in time]
        name = str(names).lower()
        groups = {
            **{key: [0] for key in ("b", "batch")},
            **dict.fromkeys(("t", "time", "dyn", "dynamic"), time),
            **{key: [self.rank - 1] for key in ("f", "feature", "non_spatial")},
            **dict.fromkeys(("static", "except_time"), static),
            "spatial": self.spatial_axes,
            "spatial_except_time": static[:-1],
            "except_batch": others,
            "bt": [0, *time],
        }
        found = groups.get(name, [])
        indexed = {"": [0, *others], "s": self.spatial_axes} | groups
        if match := re.fullmatch(r"(?:(\w+):)?(-?\d+)", name):
            group = indexed.get(match[1] or "", [])
            index = int(match[2])
            if match[1] == "dim":
                found = [axis for axis in static if self.size(axis) == index]
            elif -len(group) <= index < len(group):
                found = [group[index]]
        elif re.fullmatch(r"stag:.*:s\d", name) and len(static) == 2:
            found = static[:1]  # RETURNN's tag of a convolved axis; here only one can be meant.
        if not found:
            raise LayerError(f"the axis {names!r} does not exist in {self}.")
        return list(found)

    def axis(self, name: Any) -> int:
        if len(found := self.axes(name)) != 1:
            raise LayerError(f"{name!r} must name one axis of {self}.")
        return found[0]

    def missing_axes(self, wider: "Shape") -> list[int]:
        """Returns, ascending, where axes of size 1 let this broadcast against `wider`."""
        missing = wider.rank - self.rank
        lacks_time = missing and self.time_axis is None
        in_front = [wider.time_axis] if lacks_time and wider.time_axis else []
        before_features = range(wider.rank - 1 - missing + len(in_front), wider.rank - 1)
        return sorted([*in_front, *before_features])


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """Returns the shape of an operation on all of them, element by element."""
    widest = max(shapes, key=lambda shape: (shape.time_axis is not None, shape.rank))
    sizes = list(widest.sizes)
    mismatch = LayerError(f"its sources do not fit each other: {', '.join(map(str, shapes))}.")
    for shape in shapes:
        if shape.time_axis is not None and not shape.timing.matches(widest.timing):
            raise LayerError("its sources differ in length. Give them the same strides.")
        own = list(shape.sizes)
        for axis in shape.missing_axes(widest):
            own.insert(axis - 1, 1)
        if len(own) != len(sizes) or shape.time_axis not in (None, widest.time_axis):
            raise mismatch
        for index, size in enumerate(own):
            if size != 1 and sizes[index] not in (1, size):
                raise mismatch
            sizes[index] = sizes[index] if size == 1 else size
    return widest.with_sizes(sizes)


def joined(shapes: Sequence[Shape]) -> Shape:
    """Returns the shape of all of them side by side on the feature axis."""
    if len(shapes) == 1:
        return shapes[0]
    if any(shape.classes for shape in shapes):
        raise LayerError("it cannot join labels with other sources. Embed them by `linear` first.")
    return broadcast([s.with_dim(1) for s in shapes]).with_dim(sum(s.dim for s in shapes))
