"""Builds a graph's variables, and runs it over a batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array, Weights
from sprint_bridge.backends.tensorflow.framework import Tensor, keras, tf
from sprint_bridge.backends.tensorflow.layers import apply_layer
from sprint_bridge.backends.tensorflow.layers.native_lstm import apply_stack
from sprint_bridge.backends.tensorflow.losses import RUNNING_PRIOR
from sprint_bridge.backends.tensorflow.lstm_stacks import NodeStack, lstm_levels, lstm_stacks
from sprint_bridge.backends.tensorflow.scope import ComputeOptions, Parameters, Pass, Scope
from sprint_bridge.backends.tensorflow.value import LayerError, Timing, Value
from sprint_bridge.errors import SegmentError
from sprint_bridge.graph.graph import Graph, Node
from sprint_bridge.limits import MAX_ATTENTION_FRAMES

_BUILD_FRAMES = 24


class Network:
    def __init__(
        self, graph: Graph, compute: ComputeOptions, training: bool, seed: int = 0
    ) -> None:
        """With `training`, the layers that only the losses need are built too."""
        self.graph, self.compute, self.nodes = graph, compute, graph.nodes(training)
        self._parameters = Parameters(seed)
        frames = _BUILD_FRAMES + graph.frontend.context_window
        sample = {
            "data": tf.zeros([1, frames, graph.input_dim]),
            "data:lengths": tf.fill([1], frames),
        }
        # One eager pass creates the variables and shows every layer's shape.
        run = self.run(sample)
        self._samples = run.values
        for node in self.nodes:
            if node.loss and node.loss.kind == "fast_bw":
                classes = self._samples[node.name].dim
                self.scope(node, run).state(RUNNING_PRIOR, [classes], 1 / classes)
        self._parameters.is_building = False
        self.variables, self.trainable = self._parameters.variables, self._parameters.trainable
        self.uses_context = self._parameters.uses_context

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(variable.shape) for name, variable in self.variables.items()}

    def sample(self, layer: str) -> Value:
        """Returns a layer's output for some input, from which to read its shape and timing."""
        return self._samples[layer]

    def output_frames(self, layer: str, frames: int) -> int:
        """Returns how many frames `output` gives for a segment of `frames`."""
        value = self._samples[layer]
        if value.time_axis is None:
            return 1
        return min(value.timing.frames(frames + self.graph.frontend.context_window - 1), frames)

    def check_length(self, frames: int, title: str) -> None:
        timings: list[Timing] = self._parameters.attention_timings
        if any(timing.frames(frames) > MAX_ATTENTION_FRAMES for timing in timings):
            raise SegmentError(
                f"{title} has {frames} frames, but self-attention takes at most "
                f"{MAX_ATTENTION_FRAMES} after subsampling. Split it, or set `chunking`.",
                "too long",
            )

    def run(
        self, batch: Mapping[str, Tensor], training: bool = False, seed: Tensor | None = None
    ) -> Pass:
        """Takes `data` [B, T, D] and `data:lengths` [B]."""
        lengths = batch["data:lengths"]
        run = Pass(batch, training, tf.zeros(2, tf.int64) if seed is None else seed, lengths > 0)
        data = Value(tf.cast(batch["data"], self.compute.dtype), lengths, 1)
        run.values["data"] = run.values["data:data"] = data.with_tensor(data.masked())
        stacks = self._native_stacks(training)
        for node in self.nodes:
            try:
                if node.name not in stacks:
                    run.values[node.name] = apply_layer(self.scope(node, run))
                elif node.name not in run.values and node in (stack := stacks[node.name])[-1]:
                    run.values |= apply_stack([[self.scope(n, run) for n in ns] for ns in stack])
            except LayerError as error:
                raise node.wrong(str(error)) from error
            except (ValueError, TypeError, ArithmeticError, tf.errors.OpError) as error:
                if not self._parameters.is_building:
                    raise
                raise node.wrong(f"its options do not fit its input: {error}") from error
        return run

    def scope(self, node: Node, run: Pass) -> Scope:
        return Scope(node, self.graph, self.compute, self._parameters, run)

    def output(self, run: Pass, layer: str) -> Value:
        """Returns a layer as float32 [B, T', F], cut to the input's length if it is longer."""
        value = run.values[layer]
        frames = run.batch["data:lengths"] - (self.graph.frontend.context_window - 1)
        if value.time_axis is None:
            value = Value(
                value.tensor[:, None],
                tf.ones_like(frames),
                1,
                logits=None if value.logits is None else value.logits[:, None],
            )
        order = [0, value.time_axis, *(a for a in range(1, value.rank) if a != value.time_axis)]
        width = int(np.prod([value.tensor.shape[axis] for axis in order[2:]]))

        def shaped(tensor: Tensor) -> Tensor:
            if value.rank > 3:
                tensor = tf.transpose(tensor, order)
                tensor = tf.reshape(tensor, [tf.shape(tensor)[0], -1, width])
            if value.timing.rules:
                tensor = tensor[:, : tf.shape(run.batch["data"])[1]]
            return tf.cast(tensor, tf.float32)

        logits = None if value.logits is None or value.rank > 3 else shaped(value.logits)
        lengths = tf.maximum(tf.minimum(value.lengths, frames), 0)
        return Value(shaped(value.tensor), lengths, 1, value.timing, logits)

    def l2_penalty(self) -> Tensor:
        terms = [
            factor * tf.reduce_sum(tf.square(self.variables[name] - origin))
            for name, (factor, origin) in self._parameters.l2.items()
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
                model = self._parameters.keras_layers[node.owner].layer
                try:
                    serialised = keras.saving.serialize_keras_object(model)
                except (NotImplementedError, TypeError):
                    continue  # The checkpoint then says that it needs its config.
                described["layers"][node.name]["model"] = serialised
        return described

    def _native_stacks(self, training: bool) -> dict[str, NodeStack]:
        """Returns the stack that each LSTM layer runs in, if the native kernels run them."""
        if self.compute.lstm != "native" or self._parameters.is_building:
            return {}
        # A stack holds all its levels' tapes at once, which only a gradient is worth.
        alone = [[level] for level in lstm_levels(self.nodes)]
        stacks = lstm_stacks(self.graph, self.nodes) if training else alone
        return {node.name: stack for stack in stacks for level in stack for node in level}
