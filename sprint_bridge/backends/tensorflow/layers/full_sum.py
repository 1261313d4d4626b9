"""Baum-Welch over RASR's automata inside the graph, and the running mean that serves as prior."""

from typing import Any

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.layers.registry import layer
from sprint_bridge.backends.tensorflow.scope import Scope, sum_over_replicas
from sprint_bridge.backends.tensorflow.value import LayerError, Value
from sprint_bridge.kernels.full_sum import Automaton, full_sum
from sprint_bridge.kernels.threads import run_all


def baum_welch(scope: Scope, scores: Value, tdp_scale: float) -> tuple[Tensor, Tensor]:
    """Returns losses [B] and occupancies [B, T, C] for log scores. Pathless rows are left out."""

    def compute(
        values: Array, frames: Array, edges: Array, costs: Array, counts: Array
    ) -> tuple[Array, Array]:
        occupancies = np.zeros_like(values)

        def one_row(row: int) -> float:
            own_costs = costs[row, : counts[row]]
            # A forbidden transition stays forbidden at scale zero.
            scaled = np.where(own_costs < 1e30, tdp_scale * np.minimum(own_costs, 1e30), np.inf)
            automaton = Automaton(edges[row, : counts[row]].T, scaled)
            loss, occupancies[row, : frames[row]] = full_sum(automaton, values[row, : frames[row]])
            return loss

        losses = run_all(one_row, range(len(values)), scope.compute.threads)
        return np.array(losses, np.float32), occupancies

    batch, tensor = scope.run.batch, tf.stop_gradient(tf.cast(scores.tensor, tf.float32))
    automata = [batch["edges"], batch["edge_costs"], batch["edges:lengths"]]
    losses, occupancies = tf.numpy_function(
        compute, [tensor, scores.lengths, *automata], [tf.float32] * 2, False
    )
    losses.set_shape([None])
    occupancies.set_shape(tensor.shape)
    has_path = tf.not_equal(losses, np.inf)
    scope.run.usable_rows &= has_path
    return tf.where(has_path, losses, 0.0), occupancies


def running_mean(scope: Scope, name: str, x: Value, rate: float, initial: float) -> Tensor:
    """Returns the mean [F] before this batch, and moves it by `rate` towards the batch's."""
    stored = scope.state(name, [x.dim], initial)
    if scope.training:
        total = tf.reduce_sum(tf.cast(x.sequence().masked(), tf.float32), [0, 1])
        frames = sum_over_replicas(tf.cast(tf.reduce_sum(x.lengths), tf.float32))
        mean = sum_over_replicas(tf.stop_gradient(total)) / tf.maximum(frames, 1.0)
        scope.update(name, stored + rate * (mean - stored))
    return stored


@layer("fast_bw", harmless=("sprint_opts",))
def fast_bw(
    scope: Scope,
    x: Value,
    align_target: str = "sprint",
    input_type: str = "log_prob",
    tdp_scale: float = 1.0,
    am_scale: float = 1.0,
) -> Value:
    if align_target != "sprint" or input_type not in ("log_prob", "prob"):
        raise LayerError("`align_target` must be sprint, and `input_type` log_prob or prob.")
    scope.uses_context()
    if scope.parameters.is_building:
        return x.with_tensor(x.sequence().tensor)
    if "edges" not in scope.run.batch:
        raise LayerError("it needs a transcript's automaton, so it only runs in training.")
    scores = tf.cast(x.tensor, tf.float32)
    scores = tf.math.log(tf.maximum(scores, 1e-20)) if input_type == "prob" else scores
    _, occupancies = baum_welch(scope, x.with_tensor(am_scale * scores), tdp_scale)
    return x.with_tensor(tf.cast(occupancies, x.tensor.dtype))


@layer("accumulate_mean")
def accumulate_mean(
    scope: Scope,
    x: Value,
    exp_average: float,
    axes: Any = "bt",
    initial_value: float | None = None,
    is_prob_distribution: bool | None = None,
) -> Value:
    if sorted(x.axes(axes)) != [0, 1]:
        raise LayerError("`axes` must be batch and time.")
    initial = initial_value or (1 / x.dim if is_prob_distribution else 0.0)
    mean = running_mean(scope, "mean", x, exp_average, initial)
    return Value(tf.cast(mean, x.tensor.dtype)[None])
