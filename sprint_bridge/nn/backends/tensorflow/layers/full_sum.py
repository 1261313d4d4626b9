"""Baum-Welch over RASR's automata inside the graph, and the running mean that serves as prior."""

from dataclasses import replace
from functools import partial

import numpy as np

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope, sum_over_replicas
from sprint_bridge.nn.backends.tensorflow.value import Value, spread_columns
from sprint_bridge.nn.data.batching import pad_rows
from sprint_bridge.nn.graph.layers.full_sum import AccumulateMean, FastBw
from sprint_bridge.nn.graph.shape import LayerError
from sprint_bridge.nn.kernels.full_sum import Automaton, check_classes, full_sum
from sprint_bridge.nn.kernels.threads import run_all
from sprint_bridge.util.arrays import Array


def baum_welch(scope: Scope, scores: Value, tdp_scale: float) -> tuple[Tensor, Tensor]:
    """Returns losses [B] and occupancies [B, T, C] for log scores. Pathless rows are left out.

    The sum is taken on the host, which only gets the K classes that each automaton uses.
    """
    batch = scope.run.batch
    classes = scores.dim
    counts = batch["edges:lengths"]
    columns, edges = tf.numpy_function(
        partial(_renumbered, classes), [batch["edges"], counts], [tf.int64, tf.int32], False
    )
    columns.set_shape([None, None])
    used = tf.gather(tf.stop_gradient(scores.tensor), columns, axis=2, batch_dims=1)
    losses, occupancies = tf.numpy_function(
        partial(_full_sums, tdp_scale, scope.compute.threads),
        [tf.cast(used, tf.float32), scores.lengths, edges, batch["edge_costs"], counts],
        [tf.float32] * 2,
        False,
    )
    losses.set_shape([None])
    occupancies.set_shape([None] * 3)
    has_path = tf.not_equal(losses, np.inf)
    scope.run.usable_rows &= has_path
    return tf.where(has_path, losses, 0.0), spread_columns(occupancies, columns, classes)


def _renumbered(classes: int, edges: Array, counts: Array) -> tuple[Array, Array]:
    """Returns each row's classes [B, K], and edges [B, E, 3] that refer to places among them."""
    edges = edges.copy()
    used = []
    for row, count in zip(edges, counts, strict=True):
        check_classes(row[:count].T, classes)
        columns, row[:count, 2] = np.unique(row[:count, 2], return_inverse=True)
        used.append(columns.astype(np.int64))
    return pad_rows(used)[0], edges


def _full_sums(
    tdp_scale: float,
    threads: int,
    scores: Array,
    frames: Array,
    edges: Array,
    costs: Array,
    counts: Array,
) -> tuple[Array, Array]:
    occupancies = np.zeros_like(scores)

    def one_row(row: int) -> float:
        own_costs = costs[row, : counts[row]]
        # A forbidden transition stays forbidden at scale zero.
        scaled = np.where(own_costs < 1e30, tdp_scale * np.minimum(own_costs, 1e30), np.inf)
        automaton = Automaton(edges[row, : counts[row]].T, scaled)
        loss, occupancies[row, : frames[row]] = full_sum(automaton, scores[row, : frames[row]])
        return loss

    return np.array(run_all(one_row, range(len(scores)), threads), np.float32), occupancies


def running_mean(scope: Scope, name: str, x: Value, rate: float) -> Tensor:
    """Returns the mean [F] before this batch, and moves it by `rate` towards the batch's."""
    stored = scope.state(name)
    if scope.training:
        # A layer that adds frames also gives some to the rows that only pad the batch.
        x = replace(x, lengths=tf.where(scope.run.real_rows, x.lengths, 0))
        total = tf.reduce_sum(tf.cast(x.masked(), tf.float32), [0, 1])
        frames = sum_over_replicas(tf.cast(tf.reduce_sum(x.lengths), tf.float32))
        mean = sum_over_replicas(tf.stop_gradient(total)) / tf.maximum(frames, 1.0)
        scope.update(name, stored + rate * (mean - stored))
    return stored


@computes(FastBw)
def fast_bw(scope: Scope, spec: FastBw, x: Value) -> Value:
    if "edges" not in scope.run.batch:
        raise LayerError("it needs a transcript's automaton, so it only runs in training.")
    scores = tf.cast(x.tensor, tf.float32)
    scores = tf.math.log(tf.maximum(scores, 1e-20)) if spec.takes_probabilities else scores
    _, occupancies = baum_welch(scope, x.with_tensor(spec.am_scale * scores), spec.tdp_scale)
    return x.with_tensor(tf.cast(occupancies, x.tensor.dtype))


@computes(AccumulateMean)
def accumulate_mean(scope: Scope, spec: AccumulateMean, x: Value) -> Value:
    return Value(tf.cast(running_mean(scope, "mean", x, spec.rate), x.tensor.dtype)[None])
