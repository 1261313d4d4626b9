"""A graph's variables in TensorFlow, and its run over a batch."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, keras, tf
from sprint_bridge.nn.backends.tensorflow.layers import recurrent
from sprint_bridge.nn.backends.tensorflow.layers.native_lstm import apply_stack
from sprint_bridge.nn.backends.tensorflow.layers.registry import apply_layer
from sprint_bridge.nn.backends.tensorflow.lstm_stacks import NodeStack, lstm_groups, lstm_stacks
from sprint_bridge.nn.backends.tensorflow.probe import probe
from sprint_bridge.nn.backends.tensorflow.scope import LSTM_PARTS, ComputeOptions, Pass, Scope
from sprint_bridge.nn.backends.tensorflow.value import Value, safe_log, with_frames
from sprint_bridge.nn.backends.tensorflow.variables import make_variables
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.graph import FEATURES, Graph
from sprint_bridge.nn.graph.layers.recurrent import Lstm
from sprint_bridge.nn.graph.node import Node
from sprint_bridge.nn.graph.shape import Content, LayerError
from sprint_bridge.util.arrays import Array, Weights
from sprint_bridge.util.errors import ConfigError


class Network:
    """The one TensorFlow form of a graph, which training, scoring and export share."""

    def __init__(
        self, graph: Graph, compute: ComputeOptions, training: bool, seed: int = 0
    ) -> None:
        """With `training`, the layers that only the losses need are built too."""
        self.graph = graph
        self.compute = compute
        self.computation = computation = Computation(graph, training, probe)
        self.nodes = computation.nodes
        self.shapes = computation.weight_shapes
        self.variables, self._keras_layers = make_variables(computation, compute, seed)
        self.trainable = [name for name, p in computation.parameters.items() if p.is_trained]

    def run(
        self, batch: Mapping[str, Tensor], training: bool = False, seed: Tensor | None = None
    ) -> Pass:
        """Takes `data` [B, T, D] with `data:lengths` [B], and each further input by its key."""
        has_frames = batch[f"{FEATURES}:lengths"] > 0
        run = Pass(batch, training, tf.zeros(2, tf.int64) if seed is None else seed, has_frames)
        for key in self.computation.inputs:
            run.values[f"data:{key}"] = self._input(run, key)
        run.values[FEATURES] = run.values[f"data:{FEATURES}"]
        stacks = self._native_stacks(training)
        for node in self.nodes:
            try:
                if node.name not in stacks:
                    run.values[node.name] = apply_layer(self.scope(node, run))
                elif node.name not in run.values and node in (stack := stacks[node.name])[-1]:
                    run.values |= apply_stack([[self.scope(n, run) for n in ns] for ns in stack])
            except LayerError as error:
                raise node.wrong(error) from error
        return run

    def marked_if_long(self, batch: dict[str, Array]) -> dict[str, Array]:
        """Marks a batch whose LSTMs must run in parts. It then gets a trace of its own."""
        if not self.compute.is_for_gpu:
            return batch
        timings = {node.shape.timing for node in self.nodes if isinstance(node.spec, Lstm)}
        frames = max((timing.frames(batch[FEATURES].shape[1]) for timing in timings), default=0)
        parts = math.ceil(frames / recurrent.MAX_CUDNN_FRAMES)
        return batch | {LSTM_PARTS: np.zeros((1, 1, parts), np.float32)} if parts > 1 else batch

    def scope(self, node: Node, run: Pass) -> Scope:
        return Scope(node, self.computation, self.compute, self.variables, self._keras_layers, run)

    def output(self, run: Pass, layer: str) -> Value:
        """Returns a layer as float32 [B, T', F], cut to the input's length if it is longer.

        Probabilities and their logarithms come with `logits`, and nothing else does.
        """
        value = run.values[layer]
        shape = self.computation.shapes[layer]
        flat = self.computation.output_shape(layer)
        frames = self.computation.segment_timing.frames(run.batch["data:lengths"], tf)
        time_axis = shape.time_axis or 1

        def flattened(tensor: Tensor) -> Tensor:
            tensor = tensor[:, None] if shape.time_axis is None else tensor
            if (rank := len(tensor.shape)) > 3:
                others = [axis for axis in range(1, rank) if axis != time_axis]
                tensor = tf.transpose(tensor, [0, time_axis, *others])
                tensor = tf.reshape(tensor, [tf.shape(tensor)[0], -1, flat.dim])
            if shape.timing.rules:
                # Unlike an index, this copies nothing for its gradient if it cuts nothing.
                kept = tf.minimum(tf.shape(tensor)[1], tf.shape(run.batch["data"])[1])
                tensor = tf.slice(tensor, [0, 0, 0], [-1, kept, flat.dim])
            return tf.cast(tensor, tf.float32)

        tensor = flattened(value.tensor)
        logits = None
        if flat.is_distribution and value.logits is not None:
            logits = flattened(value.logits)
            if shape.timing.rules and flat.content is Content.PROBABILITIES:
                tensor = tf.nn.softmax(logits)  # A loss takes this softmax too, and they share it.
        elif flat.is_distribution:
            logits = tensor if flat.content is Content.LOG_PROBABILITIES else safe_log(tensor)
        lengths = tf.minimum(1 if value.lengths is None else value.lengths, frames)
        return Value(tensor, lengths, 1, logits)

    def l2_penalty(self) -> Tensor:
        factors = dict.fromkeys(self.trainable, 0.0)
        for node in self.nodes:
            for name in node.parameters().keys() & factors.keys():
                factors[name] = max(factors[name], node.l2)
        parameters = self.computation.parameters
        terms = [
            factor * tf.reduce_sum(tf.square(self.variables[name] - parameters[name].origin))
            for name, factor in factors.items()
            if factor
        ]
        return sum(terms, tf.constant(0.0))

    def weights(self) -> Weights:
        return {name: np.array(variable.numpy()) for name, variable in self.variables.items()}

    def assign(self, weights: Mapping[str, Array]) -> None:
        for name, value in weights.items():
            variable = self.variables[name]
            variable.assign(np.asarray(value, variable.dtype.as_numpy_dtype))

    def describe(self) -> dict[str, Any]:
        """Adds Keras's description of a model that a function made, so that it loads alone."""
        described = self.graph.describe()
        for node in self.nodes:
            if node.kind == "keras":
                try:
                    serialised = keras.saving.serialize_keras_object(self._keras_layers[node.owner])
                except (NotImplementedError, TypeError):
                    continue  # The checkpoint then says that it needs its config.
                described["layers"][node.name]["model"] = serialised
        return described

    def _input(self, run: Pass, key: str) -> Value:
        """A batch holds labels as [B, T], and what is given once for a segment as one frame."""
        shape = self.computation.inputs[key]
        tensor = run.batch[key]
        if shape.classes and len(tensor.shape) > 2:
            raise ConfigError(f"The network reads `{key}` as labels, but the data holds vectors.")
        tensor = tensor[..., None] if shape.classes else tf.cast(tensor, self.compute.dtype)
        if shape.time_axis is None:
            return run.value(tensor[:, 0], shape)
        if key != FEATURES:
            tensor = with_frames(tensor, 1, run.padded_frames(shape.timing))
        value = run.value(tensor, shape)
        return value.with_tensor(value.masked())

    def _native_stacks(self, training: bool) -> dict[str, NodeStack]:
        """Returns the stack that each LSTM layer runs in, if the native kernels run them."""
        if self.compute.lstm != "native":
            return {}
        # A stack holds all its groups' tapes at once, which only a gradient is worth.
        alone = [[group] for group in lstm_groups(self.nodes)]
        stacks = lstm_stacks(self.graph, self.nodes) if training else alone
        return {node.name: stack for stack in stacks for group in stack for node in group}
