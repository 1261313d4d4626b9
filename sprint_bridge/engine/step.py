"""One batch through the network: scores, and in training an update if all is finite."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.losses import loss_terms
from sprint_bridge.backends.tensorflow.network import Network
from sprint_bridge.backends.tensorflow.scope import sum_over_replicas
from sprint_bridge.engine.optimizer import Optimizer
from sprint_bridge.engine.team import Team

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


@dataclass(frozen=True)
class OpenStep:
    """A forward pass that waits for a gradient from outside.

    `outputs` [B, T, C] are logits if the layer ends in a softmax. `close` takes their gradient,
    and the optimiser's factors.
    """

    outputs: Array
    lengths: Array
    close: Callable[[Array, Array], StepResult]


class Stepper:
    def __init__(self, network: Network, team: Team, optimizer: Optimizer) -> None:
        self._network, self._team, self._optimizer = network, team, optimizer
        self._weights = [network.variables[name] for name in network.trainable]
        self._functions: dict[Any, Any] = {}
        self.scales_loss = network.compute.dtype == "float16"  # If not, `loss_scale` must be 1.
        self._update_alone = tf.function(self._update, autograph=False)
        losses = [(node.name, node.loss.kind) for node in network.nodes if node.loss]
        self.external_layer = next((name for name, kind in losses if kind == "sprint"), None)

    @property
    def trace_count(self) -> int:
        return len(self._functions)

    def train(
        self, shards: Sequence[Arrays], seed: Array, loss_scale: float, factors: Array
    ) -> StepResult:
        """Updates the weights, unless a row's loss or the gradients are not finite."""
        with self._team.naming_lost_workers():
            return _result(*self._call(self._step, shards, seed, np.float32(loss_scale), factors))

    def evaluate(self, arrays: Arrays) -> StepResult:
        _, totals, rows, *_ = self._call(self._scoring, arrays, np.zeros(2, np.int64))
        return _result(totals, [rows])

    def open(self, arrays: Arrays, seed: Array, loss_scale: float, training: bool) -> OpenStep:
        method = self._training if training else self._scoring
        with tf.GradientTape(watch_accessed_variables=training) as tape:
            objective, totals, rows, statistics, (head, lengths) = self._call(method, arrays, seed)

        def close(gradient: Array, factors: Array) -> StepResult:
            if not training:
                return _result(totals, [rows])
            given = [tf.constant(loss_scale), tf.constant(gradient * np.float32(loss_scale))]
            scaled = tape.gradient([objective, head], self._weights, given, "zero")
            finite = self._update_alone(scaled, statistics, totals[-1], seed, given[0], factors)
            return _result(totals, [rows], finite)

        return OpenStep(head.numpy(), lengths.numpy(), close)

    def gradients(self, shards: Any, seed: Tensor, loss_scale: Tensor) -> Any:
        """Returns the scaled gradients, statistics, totals and each local replica's rows."""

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
        return scaled, statistics, totals, [rows for *_, rows in local]

    def _call(self, method: Callable[..., Any], arrays: Any, *others: Any) -> Any:
        """Traces once for each kind of batch, whatever its rows and frames."""

        def spec(array: Array) -> Any:
            return tf.TensorSpec([None] * min(array.ndim, 2) + list(array.shape[2:]), array.dtype)

        key = (method.__name__, *((a.ndim, a.shape[2:], a.dtype) for a in tf.nest.flatten(arrays)))
        if key not in self._functions:
            fixed = [tf.TensorSpec(other.shape, other.dtype) for other in others]
            signature = [tf.nest.map_structure(spec, arrays), *fixed]
            function = tf.function(method, signature, autograph=False)
            self._functions[key] = function.get_concrete_function()  # which is quicker to call
        return self._functions[key](arrays, *others)

    def _training(self, batch: Any, seed: Tensor) -> Any:
        return self._forward(batch, seed, True)

    def _scoring(self, batch: Any, seed: Tensor) -> Any:
        return self._forward(batch, seed, False)

    def _step(self, shards: Any, seed: Tensor, loss_scale: Tensor, factors: Tensor) -> Any:
        """One function, because a call with all gradients costs as much as a small update does."""
        scaled, statistics, totals, rows = self.gradients(shards, seed, loss_scale)
        return totals, rows, self._update(scaled, statistics, totals[-1], seed, loss_scale, factors)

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

    def _update(
        self,
        scaled: Sequence[Tensor],
        statistics: Mapping[str, Tensor],
        bad_rows: Tensor,
        seed: Tensor,
        loss_scale: Tensor,
        factors: Tensor,
    ) -> Tensor:
        """Returns whether the gradients are finite."""
        gradients = [tf.convert_to_tensor(gradient) for gradient in scaled]
        if self.scales_loss:
            gradients = [gradient / loss_scale for gradient in gradients]
        # Squares overflow before sums do, and so would the optimiser's.
        norm = tf.linalg.global_norm(gradients)
        finite = tf.math.is_finite(norm)
        update = partial(self._optimizer.update, gradients, norm, statistics, factors, seed)
        tf.cond(finite & (bad_rows == 0), update, lambda: None)
        return finite


def _result(totals: Any, rows: Any, finite: Any = True) -> StepResult:
    sums, posterior_sum, frames, bad_rows = totals
    return StepResult(
        {name: np.asarray(values, np.float64) for name, values in sums.items()},
        np.asarray(posterior_sum, np.float64),
        float(frames),
        int(bad_rows),
        [np.asarray(losses) for losses, _ in rows],
        [np.asarray(usable) for _, usable in rows],
        bool(finite),
    )
