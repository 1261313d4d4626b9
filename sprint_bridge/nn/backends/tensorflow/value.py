"""What flows between layers: a tensor, and which of its frames are real."""

from dataclasses import dataclass, replace
from typing import Any

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.graph.shape import Shape


@dataclass(frozen=True)
class Value:
    """A tensor [B, ..., F]. One of the middle axes may be time, with `lengths` [B] valid frames.

    Frames beyond a row's length hold any finite values. `logits` is set after a softmax.
    """

    tensor: Tensor
    lengths: Tensor = None
    time_axis: int | None = None
    logits: Tensor = None
    real_rows: Tensor = None  # bool [B], in place of `lengths` where there is no time

    @property
    def rank(self) -> int:
        return len(self.tensor.shape)

    @property
    def dim(self) -> int:
        return int(self.tensor.shape[-1])

    @property
    def padded_frames(self) -> Tensor:
        return tf.shape(self.tensor)[self.time_axis]

    def sizes(self) -> list[Any]:
        """Returns the shape, with tensors for batch and time and numbers for the rest."""
        shape = tf.shape(self.tensor)
        dynamic = (0, self.time_axis)
        return [shape[a] if a in dynamic else int(n) for a, n in enumerate(self.tensor.shape)]

    def with_tensor(self, tensor: Tensor, logits: Tensor = None) -> "Value":
        return replace(self, tensor=tensor, logits=logits)

    def mask(self) -> Tensor:
        """Returns which frames are real, shaped to broadcast against the tensor."""
        if self.time_axis is None:
            rows = tf.ones([1], tf.bool) if self.real_rows is None else self.real_rows
            return tf.reshape(rows, [-1] + [1] * (self.rank - 1))
        shape = [1] * self.rank
        shape[0] = tf.shape(self.lengths)[0]
        shape[self.time_axis] = self.padded_frames
        return tf.reshape(tf.sequence_mask(self.lengths, self.padded_frames), shape)

    def masked(self, fill: float = 0.0) -> Tensor:
        return tf.where(self.mask(), self.tensor, tf.cast(fill, self.tensor.dtype))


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
    swap[1] = axis
    swap[axis] = 1
    moved = tf.transpose(tensor, swap)
    batch = tf.shape(moved)[0]
    frames = tf.shape(moved)[1]
    # A flat gather has a plain gradient, and converts to ONNX.
    rows = tf.reshape(moved, [-1, *moved.shape[2:]])
    return tf.transpose(tf.gather(rows, clipped + frames * tf.range(batch)[:, None]), swap)


def expanded(tensor: Tensor, shape: Shape, wider: Shape) -> Tensor:
    """Adds the axes that let a tensor of `shape` broadcast against `wider`."""
    for axis in shape.missing_axes(wider):
        tensor = tf.expand_dims(tensor, axis)
    return tensor


def safe_log(tensor: Tensor, eps: float = 1e-20) -> Tensor:
    """Stays finite; the gradient passes through the floor, as in RETURNN."""
    wide = tf.cast(tensor, tf.float32)
    floored = tf.stop_gradient(tf.maximum(wide, eps)) + (wide - tf.stop_gradient(wide))
    return tf.cast(tf.math.log(floored), tensor.dtype)


def spread_columns(values: Tensor, columns: Tensor, classes: int) -> Tensor:
    """Returns [B, T, classes], with `values` [B, T, K] added up at each row's `columns` [B, K].

    Sequence criteria look at few of the classes, and work on those columns alone.
    """
    rows, frames, _ = tf.unstack(tf.shape(values, tf.int64))
    starts = tf.reshape(tf.range(rows * frames) * classes, [rows, frames, 1])
    places = tf.reshape(starts + columns[:, None], [-1, 1])
    flat = tf.scatter_nd(places, tf.reshape(values, [-1]), [rows * frames * classes])
    return tf.reshape(flat, [rows, frames, classes])
