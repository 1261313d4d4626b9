"""What a layer's function gets besides its input: parameters, randomness, and the other layers."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.value import Value
from sprint_bridge.graph.computation import Computation
from sprint_bridge.graph.node import Node
from sprint_bridge.graph.shape import Shape
from sprint_bridge.graph.timing import Timing


@dataclass(frozen=True)
class ComputeOptions:
    """How layers are computed. It changes no weight's name, shape or meaning."""

    lstm: str = "keras"  # native, keras, cudnn, or onnx for a stand-in that export replaces
    dtype: str = "float32"
    threads: int = 1
    tiles_attention: bool = False  # for scoring, where no gradient needs all the weights at once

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

    def value(self, tensor: Tensor, shape: Shape) -> Value:
        """Gives a tensor of `shape` the lengths that its rows have in this batch."""
        tensor.set_shape([None, *shape.sizes])
        if shape.time_axis is None:
            return Value(tensor)
        if shape.timing not in self._lengths:
            self._lengths[shape.timing] = shape.timing.frames(self.batch["data:lengths"], tf)
        return Value(tensor, self._lengths[shape.timing], shape.time_axis)

    def padded_frames(self, timing: Timing) -> Tensor:
        return tf.maximum(timing.frames(tf.shape(self.batch["data"])[1], tf), 1)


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

    def dropout(self, tensor: Tensor, rate: float, salt: object, elementwise: bool) -> Tensor:
        """As in RETURNN, one mask of features serves all frames and rows unless `elementwise`."""
        if not (self.training and rate):
            return tensor
        shape = tf.shape(tensor) if elementwise else [tensor.shape[-1]]
        kept = self.uniform(shape, salt, same_on_replicas=not elementwise) >= rate
        return tensor * (tf.cast(kept, tensor.dtype) / (1 - rate))
