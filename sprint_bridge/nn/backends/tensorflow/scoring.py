"""Scores with any network, in TensorFlow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sprint_bridge.nn.backends.tensorflow.custom_gradients import CustomGradients
from sprint_bridge.nn.backends.tensorflow.devices import Placement
from sprint_bridge.nn.backends.tensorflow.failures import explaining_failures
from sprint_bridge.nn.backends.tensorflow.forks import claim_tensorflow
from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.backends.tensorflow.scope import LSTM_PARTS, ComputeOptions
from sprint_bridge.nn.data.batching import pad_rows
from sprint_bridge.nn.data.padding import pad_batch, padded_shape
from sprint_bridge.nn.data.preprocessing import pad_context
from sprint_bridge.nn.graph.graph import FEATURES, Graph
from sprint_bridge.nn.graph.weights import WeightLoader
from sprint_bridge.nn.io.lazy import read_all
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import DataError

_TO_SAVE_MEMORY = 'Split the segment, or score it with `device = "cpu"` and more memory.'


def loaded_network(graph: Graph, load_weights: WeightLoader, compute: ComputeOptions) -> Network:
    network = Network(graph, compute, training=False)
    network.assign(read_all(load_weights(network.computation)))
    return network


class TensorFlowBackend:
    """The scorer's back end for a GPU, and for layers that the native kernels lack."""

    def __init__(self, graph: Graph, load_weights: WeightLoader, placement: Placement) -> None:
        self._placement = placement
        compute = replace(placement.compute, tiles_attention=True)
        with tf.device(placement.devices[0]):
            self._network = loaded_network(graph, load_weights, compute)
        self.computation = self._network.computation
        signature = {f"{FEATURES}:lengths": tf.TensorSpec([None], tf.int32)}
        for key, shape in self.computation.inputs.items():
            labels = tf.TensorSpec([None, None], tf.int32)
            vectors = tf.TensorSpec([None, None, shape.dim])
            signature[key] = labels if shape.classes else vectors
        self.function = tf.function(self._forward, [signature], autograph=False)
        self._signature = signature
        self._by_lstm_parts: dict[int, Any] = {}

    def __str__(self) -> str:
        return str(self._placement)

    def run(self, batch: Sequence[Mapping[str, Array]]) -> list[Array]:
        claim_tensorflow()
        context = self.computation.graph.preprocessing.context_window
        arrays = {}
        features = [pad_context(row[FEATURES], context) for row in batch]
        arrays[FEATURES], arrays[f"{FEATURES}:lengths"] = pad_rows(features)
        for key in self.computation.inputs.keys() - {FEATURES}:
            arrays[key], _ = pad_rows([row[key] for row in batch])
        rows, frames, _ = arrays[FEATURES].shape
        if self._network.compute.is_for_gpu:
            arrays = self._network.marked_if_long(pad_batch(arrays, *padded_shape(rows, frames)))
        function = self._in_parts(arrays[LSTM_PARTS]) if LSTM_PARTS in arrays else self.function
        with (
            explaining_failures(DataError, lambda: f"scoring {frames} frames", _TO_SAVE_MEMORY),
            tf.device(self._placement.devices[0]),
        ):
            outputs, lengths = (result.numpy()[:rows] for result in function(arrays))
        return [row[:length] for row, length in zip(outputs, lengths, strict=True)]

    def _in_parts(self, mark: Array) -> Any:
        if mark.size not in self._by_lstm_parts:
            signature = self._signature | {LSTM_PARTS: tf.TensorSpec(mark.shape)}
            self._by_lstm_parts[mark.size] = tf.function(
                self._forward, [signature], autograph=False
            )
        return self._by_lstm_parts[mark.size]

    def _forward(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        network = self._network
        custom_gradients = CustomGradients()
        with custom_gradients.recording():
            output = network.output(network.run(batch), network.graph.output)
        custom_gradients.release()
        return output.tensor if output.logits is None else output.logits, output.lengths
