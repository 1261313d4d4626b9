"""What a layer function gets besides its input: parameters, randomness, and the other layers."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.initializers import make_initializer
from sprint_bridge.backends.tensorflow.value import LayerError, Timing, Value
from sprint_bridge.graph.graph import Graph, Node


@dataclass(frozen=True)
class ComputeOptions:
    """How layers are computed. It changes no weight's name, shape or meaning."""

    lstm: str = "keras"  # native, keras, cudnn, or onnx for a stand-in that export replaces
    dtype: str = "float32"
    threads: int = 1


@dataclass
class Parameters:
    """What building a network leaves behind."""

    seed: int
    variables: dict[str, Any] = field(default_factory=dict)
    trainable: list[str] = field(default_factory=list)
    l2: dict[str, tuple[float, Array | float]] = field(default_factory=dict)  # factor, origin
    keras_layers: dict[str, Any] = field(default_factory=dict)
    attention_timings: list[Timing] = field(default_factory=list)
    uses_context: bool = False
    is_building: bool = True


@dataclass
class Pass:
    """One run of the network over a batch."""

    batch: Mapping[str, Tensor]
    training: bool
    seed: Tensor  # int64 [2]; all randomness of the step follows from it
    usable_rows: Tensor  # bool [B]
    values: dict[str, Value] = field(default_factory=dict)
    joined: dict[Any, Value] = field(default_factory=dict)  # layers' inputs, by their sources
    updates: dict[str, Tensor] = field(default_factory=dict)  # applied with the gradients


def sum_over_replicas(tensor: Tensor) -> Tensor:
    """Also takes nested lists and dictionaries of tensors."""
    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return tensor
    return context.all_reduce("SUM", tensor)


@dataclass(frozen=True)
class Scope:
    node: Node
    graph: Graph
    compute: ComputeOptions
    parameters: Parameters
    run: Pass

    @property
    def training(self) -> bool:
        return self.run.training

    def layer(self, name: str) -> Value:
        if name not in self.run.values:
            raise LayerError(f"it reads `{name}`, but only `data` can be an input.")
        return self.run.values[name]

    def uses_context(self) -> None:
        """Notes that a frame's output depends on other frames, so their order matters."""
        self.parameters.uses_context = True

    def initial(self, name: str, shape: Sequence[int], initializer: Any) -> Array:
        seed = zlib.crc32(f"{self.parameters.seed} {self._path(name)}".encode()) % 2**31
        return np.array(make_initializer(initializer, seed)(tuple(shape)), np.float32)

    def parameter(
        self, name: str, shape: Sequence[int], initializer: Any = "glorot_uniform"
    ) -> Tensor:
        """Returns a trained variable in the type that layers compute in."""
        variable = self.variable(name, shape, lambda: self.initial(name, shape, initializer))
        return tf.cast(tf.convert_to_tensor(variable), self.compute.dtype)

    def state(self, name: str, shape: Sequence[int], initial: float) -> Tensor:
        """Returns a float32 variable that is stored, and changed only by `update`."""
        variable = self.variable(name, shape, lambda: np.full(shape, initial, np.float32), False)
        return tf.convert_to_tensor(variable)

    def update(self, name: str, value: Tensor) -> None:
        if self.training and self.node.trainable:
            self.run.updates[self._path(name)] = tf.stop_gradient(value)

    def variable(
        self, name: str, shape: Sequence[int], initial: Callable[[], Array], trainable: bool = True
    ) -> Any:
        if self._path(name) not in self.parameters.variables:
            self.adopt(name, tf.Variable(initial(), trainable=trainable), trainable)
        variable = self.parameters.variables[self._path(name)]
        if tuple(variable.shape) != tuple(shape):
            raise LayerError(f"`reuse_params` gives shape {variable.shape}, but it needs {shape}.")
        self._note_l2(name, trainable)
        return variable

    def adopt(self, name: str, variable: Any, trainable: bool, origin: Array | float = 0.0) -> None:
        """Registers a variable. L2 draws it towards `origin`."""
        path = self._path(name)
        self.parameters.variables[path] = variable
        if trainable and self.node.trainable:
            self.parameters.trainable.append(path)
            self.parameters.l2[path] = (0.0, origin)
        self._note_l2(name, trainable)

    def uniform(self, shape: Any, salt: object, same_on_replicas: bool = False) -> Tensor:
        """Returns numbers in [0, 1) that depend only on the step's seed and `salt`."""
        offset = tf.constant(zlib.crc32(repr(salt).encode()), tf.int64)
        context = tf.distribute.get_replica_context()
        if context is not None and not same_on_replicas:
            offset += tf.cast(context.replica_id_in_sync_group, tf.int64) * 2**32
        return tf.random.stateless_uniform(shape, self.run.seed + tf.stack([offset, 0]))

    def dropout(self, tensor: Tensor, rate: float, salt: object, elementwise: bool) -> Tensor:
        """As in RETURNN, one mask of features serves all frames and rows unless `elementwise`."""
        if not (self.training and rate):
            return tensor
        shape = tf.shape(tensor) if elementwise else [tensor.shape[-1]]
        kept = self.uniform(shape, salt, same_on_replicas=not elementwise) >= rate
        return tensor * (tf.cast(kept, tensor.dtype) / (1 - rate))

    def _path(self, name: str) -> str:
        return f"{self.node.owner}/{name}"

    def _note_l2(self, name: str, trainable: bool) -> None:
        path = self._path(name)
        if self.parameters.is_building and trainable and path in self.parameters.l2:
            factor, origin = self.parameters.l2[path]
            self.parameters.l2[path] = (max(factor, self.node.l2), origin)
