"""What training minimises, and its gradients. Everything here runs inside traced functions."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sprint_bridge.nn.backends.tensorflow.custom_gradients import CustomGradients
from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.losses import loss_terms
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.backends.tensorflow.scope import Pass, sum_over_replicas
from sprint_bridge.nn.engine.replicas import Replicas


class Totals(NamedTuple):
    """Sums over a batch, and in training over all replicas."""

    sums: dict[str, Tensor]  # by layer: loss, count and, if the loss has them, errors
    posterior_sum: Tensor  # [C]
    frames: Tensor
    non_finite_rows: Tensor


class RowFlags(NamedTuple):
    """What became of each row of one replica's shard, [B]."""

    is_finite: Tensor
    has_path: Tensor  # through its automaton


class Objective(NamedTuple):
    """The weighted sum of a shard's losses, and what is counted along with it."""

    value: Tensor
    totals: Totals
    rows: RowFlags


class Gradients(NamedTuple):
    """The result of a backward pass on all replicas."""

    scaled: list[Tensor]  # by trainable weight, times the loss scale
    statistics: Mapping[str, Tensor]  # new values of the layers' running averages
    totals: Totals
    rows: list[RowFlags]  # by replica of this worker


def objective(network: Network, run: Pass, replica_count: int) -> Objective:
    """Leaves out the loss `sprint`, whose gradient comes from outside."""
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

    value = network.l2_penalty() / replica_count
    sums = {}
    row_losses = tf.zeros_like(run.usable_rows, tf.float32)
    for name, loss, terms in all_terms:
        parts = [terms.loss, terms.count, *([] if terms.errors is None else [terms.errors])]
        sums[name] = tf.stack([tf.reduce_sum(usable(part)) for part in parts])
        total = tf.reduce_sum(usable(terms.loss))
        if loss.normalised and run.training:
            total /= tf.maximum(sum_over_replicas(tf.stop_gradient(sums[name][1])), 1.0)
        value += loss.scale * total
        row_losses += usable(terms.loss)
    rows = RowFlags(tf.math.is_finite(row_losses), run.usable_rows)
    totals = Totals(
        sums,
        _posterior_sum(network, run),
        tf.reduce_sum(usable(tf.cast(run.batch["weights:lengths"], tf.float32))),
        tf.reduce_sum(tf.cast(~rows.is_finite, tf.float32)),
    )
    return Objective(value, tf.nest.map_structure(tf.stop_gradient, totals), rows)


def gradients(
    network: Network, replicas: Replicas, shards: Any, seed: Tensor, loss_scale: Tensor
) -> Gradients:
    """Runs each of this worker's replicas on its shard, and sums over all workers' replicas."""
    weights = [network.variables[name] for name in network.trainable]

    def on_one_replica(shard: Any) -> Gradients:
        with tf.GradientTape() as tape:
            run = network.run(shard, True, seed)
            value, totals, rows = objective(network, run, replicas.count)
            value *= loss_scale
        scaled = tape.gradient(value, weights, unconnected_gradients="zero")
        scaled, totals = sum_over_replicas([[tf.convert_to_tensor(g) for g in scaled], totals])
        return Gradients(scaled, run.updates, totals, [rows])

    results: list[Gradients] = replicas.run(on_one_replica, shards)
    return results[0]._replace(rows=[rows for result in results for rows in result.rows])


class Traced:
    """A function of a batch, traced once for each kind of batch whatever its rows and frames."""

    def __init__(self, function: Callable[..., Any], device: str | None = None) -> None:
        self._function = function
        self._device = device
        self._traces: dict[Any, Any] = {}
        self._custom_gradients = CustomGradients()

    def __call__(self, batch: Any, *others: Any) -> Any:
        def spec(array: Tensor) -> Any:
            return tf.TensorSpec([None] * min(array.ndim, 2) + list(array.shape[2:]), array.dtype)

        kind = tuple((a.ndim, *a.shape[2:], a.dtype) for a in tf.nest.flatten(batch))
        if kind not in self._traces:
            fixed = [tf.TensorSpec(other.shape, other.dtype) for other in others]
            signature = [tf.nest.map_structure(spec, batch), *fixed]
            function = tf.function(self._function, signature, autograph=False)
            with self._custom_gradients.recording():
                self._traces[kind] = function.get_concrete_function()  # which is quicker to call
        with tf.device(self._device):
            return self._traces[kind](batch, *others)

    def close(self) -> None:
        self._custom_gradients.release()


def _posterior_sum(network: Network, run: Pass) -> Tensor:
    name = network.graph.output  # Factored hybrids have several outputs, and none of this name.
    output = network.output(run, name) if name in network.computation.outputs else None
    if output is None or output.logits is None:
        return tf.zeros([1])
    real = tf.cast(output.mask()[:, :, 0] & run.usable_rows[:, None], tf.float32)
    return tf.tensordot(real, tf.nn.softmax(output.logits), 2)
