"""What flows between layers: a tensor, and which of its frames are real."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from sprint_bridge.backends.tensorflow.framework import Tensor, tf

# Maps a number of frames to another, given NumPy or TensorFlow for `minimum` and `maximum`.
LengthRule: TypeAlias = Callable[[Any, Any], Any]


class LayerError(ValueError):
    """A layer's options do not fit its input. The builder adds the layer's name."""


@dataclass(frozen=True)
class Timing:
    """How a layer's length follows from the input's, so that it is known without running."""

    rules: tuple[LengthRule, ...] = ()
    stride: Fraction = Fraction(1)

    def frames(self, input_frames: int) -> int:
        for rule in self.rules:
            input_frames = max(int(rule(input_frames, np)), 0)
        return input_frames

    def matches(self, other: "Timing") -> bool:
        return self == other or all(self.frames(n) == other.frames(n) for n in range(500, 512))


@dataclass(frozen=True)
class Value:
    """A tensor [B, ..., F]. One of the middle axes may be time, with `lengths` [B] valid frames.

    Frames beyond a row's length hold any finite values. `logits` is set after a softmax.
    """

    tensor: Tensor
    lengths: Tensor = None
    time_axis: int | None = None
    timing: Timing = field(default_factory=Timing)
    logits: Tensor = None

    @property
    def rank(self) -> int:
        return len(self.tensor.shape)

    @property
    def dim(self) -> int:
        return int(self.tensor.shape[-1])

    @property
    def spatial_axes(self) -> list[int]:
        return list(range(1, self.rank - 1))

    @property
    def padded_frames(self) -> Tensor:
        return tf.shape(self.tensor)[self.time_axis]

    def sizes(self) -> list[Any]:
        """Returns the shape, with tensors for batch and time and numbers for the rest."""
        shape = tf.shape(self.tensor)
        dynamic = (0, self.time_axis)
        return [shape[a] if a in dynamic else int(n) for a, n in enumerate(self.tensor.shape)]

    def with_tensor(self, tensor: Tensor, **changes: Any) -> "Value":
        return dataclasses.replace(self, **{"tensor": tensor, "logits": None, **changes})

    def retimed(self, tensor: Tensor, rule: LengthRule, stride: Fraction | int = 1) -> "Value":
        timing = Timing((*self.timing.rules, rule), self.timing.stride * stride)
        return self.with_tensor(
            tensor, lengths=tf.maximum(rule(self.lengths, tf), 0), timing=timing
        )

    def mask(self) -> Tensor:
        """Returns which frames are real, shaped to broadcast against the tensor."""
        if self.time_axis is None:
            return tf.ones([1] * self.rank, tf.bool)
        shape = [1] * self.rank
        shape[0], shape[self.time_axis] = tf.shape(self.lengths)[0], self.padded_frames
        return tf.reshape(tf.sequence_mask(self.lengths, self.padded_frames), shape)

    def masked(self, fill: float = 0.0) -> Tensor:
        return tf.where(self.mask(), self.tensor, tf.cast(fill, self.tensor.dtype))

    def sequence(self) -> "Value":
        if self.rank != 3 or self.time_axis != 1:
            raise LayerError(
                f"it needs [batch, time, feature], but gets {self.layout()}. Add `merge_dims`."
            )
        return self

    def layout(self) -> str:
        names = {0: "batch", self.time_axis: "time"}
        return f"[{', '.join(names.get(a, str(n)) for a, n in enumerate(self.tensor.shape))}]"

    def axes(self, names: Any) -> list[int]:
        """Resolves RETURNN's axis names, or numbers that count from the batch axis."""
        if isinstance(names, list | tuple):
            return list(dict.fromkeys(axis for name in names for axis in self.axes(name)))
        time = [] if self.time_axis is None else [self.time_axis]
        others = list(range(1, self.rank))
        static = [axis for axis in others if axis not in time]
        name = str(names).lower()
        groups = {
            **dict.fromkeys(("b", "batch"), [0]),  # noqa: RUF024 - never changed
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
            group, index = indexed.get(match[1] or "", []), int(match[2])
            if match[1] == "dim":
                found = [axis for axis in static if self.tensor.shape[axis] == index]
            elif -len(group) <= index < len(group):
                found = [group[index]]
        if not found:
            raise LayerError(f"the axis {names!r} does not exist in {self.layout()}.")
        return list(found)

    def axis(self, name: Any) -> int:
        if len(found := self.axes(name)) != 1:
            raise LayerError(f"{name!r} must name one axis of {self.layout()}.")
        return found[0]


def pad_axis(tensor: Tensor, axis: int, before: Any, after: Any, fill: float = 0.0) -> Tensor:
    paddings = [[before, after] if a == axis else [0, 0] for a in range(len(tensor.shape))]
    padded = tf.pad(tensor, paddings, constant_values=tf.cast(fill, tensor.dtype))
    if isinstance(before, int) and isinstance(after, int):
        return padded
    return tf.ensure_shape(padded, [None if a == axis else n for a, n in enumerate(tensor.shape)])


def slice_axis(tensor: Tensor, axis: int, start: Any, end: Any, step: int = 1) -> Tensor:
    return tensor[(slice(None),) * axis + (slice(start, end, step),)]


def with_frames(tensor: Tensor, axis: int, frames: Tensor) -> Tensor:
    """Cuts or pads an axis to `frames`."""
    missing = tf.maximum(frames - tf.shape(tensor)[axis], 0)
    return slice_axis(pad_axis(tensor, axis, 0, missing), axis, 0, frames)


def take_frames(tensor: Tensor, axis: int, positions: Tensor) -> Tensor:
    """Picks frames `positions` [B, N] from each row; those out of range repeat the edge."""
    clipped = tf.clip_by_value(positions, 0, tf.shape(tensor)[axis] - 1)
    swap = list(range(len(tensor.shape)))
    swap[1], swap[axis] = axis, 1
    moved = tf.transpose(tensor, swap)
    batch, frames = tf.shape(moved)[0], tf.shape(moved)[1]
    # A flat gather has a plain gradient, and converts to ONNX.
    rows = tf.reshape(moved, [-1, *moved.shape[2:]])
    return tf.transpose(tf.gather(rows, clipped + frames * tf.range(batch)[:, None]), swap)


def aligned(values: Sequence[Value]) -> tuple[Value, list[Tensor]]:
    """Returns the value of highest rank, and all tensors shaped to broadcast against it."""
    widest = max(values, key=lambda value: (value.time_axis is not None, value.rank))
    tensors = []
    for value in values:
        tensor = value.tensor
        if value.time_axis is None and widest.time_axis is not None and value.rank < widest.rank:
            tensor = tf.expand_dims(tensor, widest.time_axis)
        elif value.time_axis is not None and (
            value.time_axis != widest.time_axis or not value.timing.matches(widest.timing)
        ):
            raise LayerError("its sources differ in length. Give them the same strides.")
        while len(tensor.shape) < widest.rank:
            tensor = tf.expand_dims(tensor, -2)
        tensors.append(tensor)
    return widest, tensors
