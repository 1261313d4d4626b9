"""What a layer's function gets besides its input: parameters, randomness, and the other layers."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.value import Value, slice_axis, with_frames
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.node import Node
from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.nn.graph.timing import Timing

# Only a batch too long for one call of cuDNN's LSTM has this key. Its shape is [1, 1, parts].
LSTM_PARTS = "lstm_parts"


@dataclass(frozen=True)
class ComputeOptions:
    """How layers are computed. It changes no weight's name, shape or meaning."""

    lstm: str = "keras"  # native, keras, cudnn, or onnx for a stand-in that export replaces
    dtype: str = "float32"
    threads: int = 1
    tiles_attention: bool = False  # for scoring, where no gradient needs all the weights at once
    bfloat16_products: bool = False  # in training, for the weight matrices

    @property
    def is_for_gpu(self) -> bool:
        return self.lstm == "cudnn"


@dataclass
class Pass:
    """One run of the network over a batch."""

    batch: Mapping[str, Tensor]
    training: bool
    seed: Tensor  # int64 [2], the second being the step's number; all randomness follows from it
    usable_rows: Tensor  # bool [B]
    values: dict[str, Value] = field(default_factory=dict)
    joined: dict[Any, Value] = field(default_factory=dict)  # layers' inputs, by their sources
    updates: dict[str, Tensor] = field(default_factory=dict)  # applied with the gradients
    _lengths: dict[Timing, Tensor] = field(default_factory=dict)

    @property
    def real_rows(self) -> Tensor:
        """bool [B]. The others only pad the batch."""
        return self.batch["data:lengths"] > 0

    def value(self, tensor: Tensor, shape: Shape) -> Value:
        """Gives a tensor of `shape` the lengths that its rows have in this batch."""
        tensor.set_shape([None, *shape.sizes])
        if shape.time_axis is None:
            is_for_all_rows = tensor.shape[0] == 1
            return Value(tensor, real_rows=None if is_for_all_rows else self.real_rows)
        if shape.timing not in self._lengths:
            self._lengths[shape.timing] = shape.timing.frames(self.batch["data:lengths"], tf)
        return Value(tensor, self._lengths[shape.timing], shape.time_axis)

    def padded_frames(self, timing: Timing) -> Tensor:
        return tf.maximum(timing.frames(tf.shape(self.batch["data"])[1], tf), 1)

    def longest_frames(self, timing: Timing) -> Tensor:
        """Returns what `padded_frames` would be without the padding for a GPU."""
        return tf.maximum(timing.frames(tf.reduce_max(self.batch["data:lengths"]), tf), 1)


def sum_over_replicas(tensor: Tensor) -> Tensor:
    """Also takes nested lists and dictionaries of tensors."""
    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return tensor
    return context.all_reduce("SUM", tensor)


@dataclass(frozen=True)
class Scope:
    """One node in one pass."""

    node: Node
    computation: Computation
    compute: ComputeOptions
    variables: Mapping[str, Any]
    keras_layers: Mapping[str, Any]  # by the layer that owns them
    run: Pass

    @property
    def training(self) -> bool:
        return self.run.training

    def layer(self, name: str) -> Value:
        return self.run.values[name]

    def output(self, tensor: Tensor) -> Value:
        """Returns the node's result, for a layer that changes axes or lengths."""
        return self.run.value(tensor, self.node.shape)

    def parameter(self, name: str) -> Tensor:
        """Returns a variable in the type that layers compute in."""
        return tf.cast(self.state(name), self.compute.dtype)

    def state(self, name: str) -> Tensor:
        """Returns a variable in float32."""
        return tf.convert_to_tensor(self.variables[self.node.path(name)])

    def update(self, name: str, value: Tensor) -> None:
        """Has the step assign a variable that is not trained, if the step succeeds."""
        if self.training and self.node.trainable:
            self.run.updates[self.node.path(name)] = tf.stop_gradient(value)

    def seed(self, salt: object, same_on_replicas: bool = False) -> Tensor:
        """Returns a seed [2] that depends only on the step's seed and `salt`."""
        offset = tf.constant(zlib.crc32(repr(salt).encode()), tf.int64)
        context = tf.distribute.get_replica_context()
        if context is not None and not same_on_replicas:
            offset += tf.cast(context.replica_id_in_sync_group, tf.int64) * 2**32
        return self.run.seed + tf.stack([offset, 0])

    def uniform(self, shape: Any, salt: object, same_on_replicas: bool = False) -> Tensor:
        """Returns numbers in [0, 1) from that seed."""
        return tf.random.stateless_uniform(shape, self.seed(salt, same_on_replicas))

    def dropout(
        self,
        tensor: Tensor,
        rate: float,
        salt: object,
        elementwise: bool,
        time_axes: Sequence[int] = (),
    ) -> Tensor:
        """As in RETURNN, one mask of features serves all frames and rows unless `elementwise`.

        Along the input's `time_axes`, the padding for a GPU takes no random numbers.
        """
        if not (self.training and rate):
            return tensor
        shape = tf.unstack(tf.shape(tensor)) if elementwise else [tensor.shape[-1]]
        time_axes = time_axes if elementwise and self.compute.is_for_gpu else ()
        missing = [0] * len(shape)
        for axis in time_axes:
            frames = self.run.longest_frames(self.node.input_shape.timing)
            missing[axis] = tf.maximum(shape[axis] - frames, 0)
        drawn = [size - gap for size, gap in zip(shape, missing, strict=True)]
        kept = self.uniform(drawn, salt, same_on_replicas=not elementwise) >= rate
        factors = tf.cast(kept, tensor.dtype) / (1 - rate)
        if time_axes:
            factors = tf.ensure_shape(tf.pad(factors, [[0, gap] for gap in missing]), tensor.shape)
        return tensor * factors

    def run_users_code(
        self, code: Callable[..., Tensor], inputs: Sequence[Tensor], shape: Shape
    ) -> Tensor:
        """Hides the padding for a GPU from code that cannot tell it from real frames.

        `inputs` have the axes of `shape`, or size 1 in their place. The result has the node's.
        """
        if not self.compute.is_for_gpu:
            return code(*inputs)
        is_real = self.run.real_rows
        rows = tf.maximum(tf.reduce_sum(tf.cast(is_real, tf.int32)), 1)
        inputs = [tensor if tensor.shape[0] == 1 else tensor[:rows] for tensor in inputs]
        if (axis := shape.time_axis) is not None:
            frames = self.run.longest_frames(shape.timing)
            inputs = [t if t.shape[axis] == 1 else slice_axis(t, axis, 0, frames) for t in inputs]
        result = code(*inputs)
        if result.shape[0] != 1:
            result = with_frames(result, 0, tf.size(is_real))
        if (axis := self.node.shape.time_axis) is not None:
            result = with_frames(result, axis, self.run.padded_frames(self.node.shape.timing))
        return result
