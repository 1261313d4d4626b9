"""One batch through the network: scores, and in training gradients. It changes no weight."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.engine.team import Team
from sprint_bridge.network.backend import Tensor, tf
from sprint_bridge.network.losses import loss_terms
from sprint_bridge.network.model import Network
from sprint_bridge.network.scope import sum_over_replicas

Arrays = Mapping[str, Array]


@dataclass
class StepResult:
    """Sums are over all replicas; rows are those of this worker's shards."""

    sums: dict[str, Array]  # by layer: loss, count and, if the loss has them, errors
    posterior_sum: Array
    frames: float
    non_finite_rows: int
    row_losses: list[Array]
    usable_rows: list[Array]
    gradients_finite: bool = True
    gradients: list[Tensor] = field(default_factory=list)
    statistics: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class OpenStep:
    """A forward pass that waits for a gradient from outside.

    `outputs` [B, T, C] are logits if the layer ends in a softmax. `close` takes their gradient.
    """

    outputs: Array
    lengths: Array
    close: Callable[[Array], StepResult]


class Stepper:
    def __init__(self, network: Network, team: Team) -> None:
        self._network, self._team = network, team
        self._weights = [network.variables[name] for name in network.trainable]
        self._functions: dict[Any, Any] = {}
        self.scales_loss = network.kernels.dtype == "float16"  # If not, `loss_scale` must be 1.
        self._unscaled_once = tf.function(self._unscaled, autograph=False)
        losses = [(node.name, node.loss.kind) for node in network.nodes if node.loss]
        self.external_layer = next((name for name, kind in losses if kind == "sprint"), None)

    @property
    def trace_count(self) -> int:
        return sum(f.experimental_get_tracing_count() for f in self._functions.values())

    def train(self, shards: Sequence[Arrays], seed: Tensor, loss_scale: float) -> StepResult:
        with self._team.naming_lost_workers():
            function = self._compiled(self._all_replicas, shards)
            return _result(*function(shards, seed, np.float32(loss_scale)))

    def evaluate(self, arrays: Arrays) -> StepResult:
        _, totals, rows, *_ = self._compiled(self._scoring, arrays)(arrays, [0, 0], 1.0)
        return _result(totals, [rows])

    def open(self, arrays: Arrays, seed: Tensor, loss_scale: float, training: bool) -> OpenStep:
        function = self._compiled(self._training if training else self._scoring, arrays)
        with tf.GradientTape(watch_accessed_variables=training) as tape:
            objective, totals, rows, statistics, (head, lengths) = function(arrays, seed, 1.0)

        def close(gradient: Array) -> StepResult:
            if not training:
                return _result(totals, [rows])
            given = [tf.constant(loss_scale), tf.constant(gradient * np.float32(loss_scale))]
            scaled = tape.gradient([objective, head], self._weights, given, "zero")
            gradients, finite = self._unscaled_once(scaled, tf.constant(loss_scale))
            return _result(totals, [rows], finite, gradients, statistics)

        return OpenStep(head.numpy(), lengths.numpy(), close)

    def _compiled(self, method: Callable[..., Any], arrays: Any) -> Any:
        """Traces once for each kind of batch, whatever its rows and frames."""

        def spec(array: Array) -> Any:
            return tf.TensorSpec([None] * min(array.ndim, 2) + list(array.shape[2:]), array.dtype)

        specs = tf.nest.map_structure(spec, arrays)
        key = (method.__name__, *tf.nest.flatten(specs))
        if key not in self._functions:
            signature = [specs, tf.TensorSpec([2], tf.int64), tf.TensorSpec([], tf.float32)]
            self._functions[key] = tf.function(method, signature, autograph=False)
        return self._functions[key]

    def _training(self, batch: Any, seed: Tensor, loss_scale: Tensor) -> Any:
        return self._forward(batch, seed, True)

    def _scoring(self, batch: Any, seed: Tensor, loss_scale: Tensor) -> Any:
        return self._forward(batch, seed, False)

    def _all_replicas(self, shards: Any, seed: Tensor, loss_scale: Tensor) -> Any:
        def one_replica(batch: Any) -> Any:
            with tf.GradientTape() as tape:
                objective, totals, rows, statistics, _ = self._forward(batch, seed, True)
                objective *= loss_scale
            gradients = tape.gradient(objective, self._weights, unconnected_gradients="zero")
            summed = [[tf.convert_to_tensor(gradient) for gradient in gradients], totals]
            return sum_over_replicas(summed), statistics, rows

        strategy = self._team.strategy
        results = strategy.run(one_replica, [self._team.spread(shards)])
        local = strategy.experimental_local_results(results)
        (scaled, totals), statistics, _ = local[0]
        gradients, finite = self._unscaled(scaled, loss_scale)
        return totals, [rows for *_, rows in local], finite, gradients, statistics

    def _forward(self, batch: Any, seed: Tensor, training: bool) -> Any:
        network = self._network
        run = network.run(batch, training, seed)
        all_terms = [
            (
                node.name,
                loss,
                loss_terms(network.scope(node, run), network.output(run, node.name), loss),
            )
            for node in network.nodes
            if (loss := node.loss) and loss.kind != "sprint"
        ]

        def usable(values: Tensor) -> Tensor:
            return tf.where(run.usable_rows, values, 0.0)

        objective, sums = network.l2_penalty() / self._team.replicas, {}
        row_losses = tf.zeros_like(run.usable_rows, tf.float32)
        for name, loss, terms in all_terms:
            parts = [terms.loss, terms.count, *([] if terms.errors is None else [terms.errors])]
            sums[name] = tf.stack([tf.reduce_sum(usable(part)) for part in parts])
            total = tf.reduce_sum(usable(terms.loss))
            if loss.normalised and training:
                total /= tf.maximum(sum_over_replicas(tf.stop_gradient(sums[name][1])), 1.0)
            objective += loss.scale * total
            row_losses += usable(terms.loss)
        output = network.output(run, network.graph.output)
        real = tf.cast(output.mask()[:, :, 0] & run.usable_rows[:, None], tf.float32)
        posterior_sum = tf.zeros([1])
        if output.logits is not None:
            posterior_sum = tf.tensordot(real, tf.nn.softmax(output.logits), 2)
        bad_rows = tf.reduce_sum(tf.cast(~tf.math.is_finite(row_losses), tf.float32))
        frames = tf.reduce_sum(usable(tf.cast(batch["weights:lengths"], tf.float32)))
        observed = ((sums, posterior_sum, frames, bad_rows), (row_losses, run.usable_rows))
        totals, rows = tf.nest.map_structure(tf.stop_gradient, observed)
        head = None
        if self.external_layer is not None:
            layer = network.output(run, self.external_layer)
            head = (layer.tensor if layer.logits is None else layer.logits, layer.lengths)
        return objective, totals, rows, run.updates, head

    def _unscaled(self, scaled: Sequence[Tensor], scale: Tensor) -> tuple[list[Tensor], Tensor]:
        gradients = [tf.convert_to_tensor(gradient) for gradient in scaled]
        if self.scales_loss:
            gradients = [gradient / scale for gradient in gradients]
        # Squares overflow before sums do, and so would the optimiser's.
        return gradients, tf.math.is_finite(tf.linalg.global_norm(gradients))


def _result(totals: Any, rows: Any, finite: Any = True, *updates: Any) -> StepResult:
    sums, posterior_sum, frames, bad_rows = totals
    return StepResult(
        {name: np.asarray(values, np.float64) for name, values in sums.items()},
        np.asarray(posterior_sum, np.float64),
        float(frames),
        int(bad_rows),
        [np.asarray(losses) for losses, _ in rows],
        [np.asarray(usable) for _, usable in rows],
        bool(finite),
        *updates,
    )
