"""Runs any network in TensorFlow."""

from collections.abc import Sequence

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.devices import Placement
from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.network import Network
from sprint_bridge.backends.tensorflow.scope import ComputeOptions
from sprint_bridge.data.batching import pad_rows
from sprint_bridge.data.frontend import pad_context
from sprint_bridge.scoring.loading import Model


def loaded_network(model: Model, compute: ComputeOptions) -> Network:
    network = Network(model.graph, compute, training=False)
    network.assign(model.weights(network.shapes))
    return network


class TensorFlowBackend:
    def __init__(self, model: Model, placement: Placement) -> None:
        self._placement = placement
        self._network = network = loaded_network(model, placement.compute)
        sample = network.sample(model.graph.output)
        self.final_softmax: str | None = None
        if sample.logits is not None and sample.rank <= 3:
            self.final_softmax = "softmax" if np.max(sample.tensor) > 0 else "log_softmax"
        self.output_dim = int(np.prod([n for n in sample.sizes() if isinstance(n, int)]))
        self.uses_context = network.uses_context
        signature = [
            tf.TensorSpec([None, None, model.graph.input_dim]),
            tf.TensorSpec([None], tf.int32),
        ]
        self.function = tf.function(self._forward, signature, autograph=False)

    def __str__(self) -> str:
        return str(self._placement)

    def run(self, batch: Sequence[Array]) -> list[Array]:
        self._network.check_length(max(map(len, batch)), "A segment")
        context = self._network.graph.frontend.context_window
        outputs, lengths = self.function(*pad_rows([pad_context(row, context) for row in batch]))
        return [row[:length] for row, length in zip(outputs.numpy(), lengths.numpy(), strict=True)]

    def _forward(self, data: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        network = self._network
        output = network.output(
            network.run({"data": data, "data:lengths": lengths}), network.graph.output
        )
        return output.logits if self.final_softmax else output.tensor, output.lengths
