"""Scores with any network, in TensorFlow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.devices import Placement
from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.network import Network
from sprint_bridge.backends.tensorflow.scope import ComputeOptions
from sprint_bridge.data.batching import pad_rows
from sprint_bridge.data.preprocessing import pad_context
from sprint_bridge.formats.lazy import read_all
from sprint_bridge.graph.graph import FEATURES, Graph
from sprint_bridge.graph.weights import WeightLoader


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

    def __str__(self) -> str:
        return str(self._placement)

    def run(self, batch: Sequence[Mapping[str, Array]]) -> list[Array]:
        context = self.computation.graph.preprocessing.context_window
        arrays = {}
        features = [pad_context(row[FEATURES], context) for row in batch]
        arrays[FEATURES], arrays[f"{FEATURES}:lengths"] = pad_rows(features)
        for key in self.computation.inputs.keys() - {FEATURES}:
            arrays[key], _ = pad_rows([row[key] for row in batch])
        with tf.device(self._placement.devices[0]):
            outputs, lengths = self.function(arrays)
        return [row[:length] for row, length in zip(outputs.numpy(), lengths.numpy(), strict=True)]

    def _forward(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        network = self._network
        output = network.output(network.run(batch), network.graph.output)
        return output.tensor if output.logits is None else output.logits, output.lengths
