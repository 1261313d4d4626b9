"""A step in two halves, for the loss `sprint`: RASR computes a gradient in between."""

import contextlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from typing_extensions import override

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.batching import Batch
from sprint_bridge.nn.engine.criterion import (
    AwaitedGradients,
    CriterionPool,
    ExternalCriterion,
    cross_entropy_criterion,
    pool_criterion,
    require_alignments,
    require_rasr,
)
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.objective import Gradients, Objective, Traced, objective
from sprint_bridge.nn.engine.replicas import Replicas
from sprint_bridge.nn.engine.sprint_loss import ExternalGradient, SprintLoss, frame_errors
from sprint_bridge.nn.engine.step import DeviceBatch, TrainingStep, Waiting, WhenDone, nothing
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError

# Overlapping batches are all finished this often, so that a checkpoint has a clean place.
_OVERLAPPED_BATCHES = 8


@dataclass(frozen=True)
class _Pending:
    """A batch that has had its forward pass, and waits for its gradients."""

    rows: Batch
    metrics: Metrics
    tape: Any  # None if the batch is only scored
    seed: Array
    other_losses: Objective
    statistics: Any
    padded_logits: Tensor  # [B, T, C]
    logits: list[Array]  # [T, C] for each row
    wait: AwaitedGradients
    when_done: WhenDone


class ExternalStep(TrainingStep):
    """Sends the outputs of `loss`'s layer to a criterion, and trains on what comes back.

    The criterion is `host`'s if that is given, and else that of RASR's children in `pool`. The host
    answers in a later callback, so its steps stay open until `settle`.
    """

    def __init__(
        self,
        settings: Settings,
        network: Network,
        replicas: Replicas,
        pool: CriterionPool | None,
        loss: SprintLoss,
        waiting: Waiting = contextlib.nullcontext,
        host: ExternalCriterion | None = None,
    ) -> None:
        super().__init__(settings, network, replicas, pool, waiting)
        if replicas.count > 1:
            raise ConfigError("The loss `sprint` trains on one device and worker. Change `device`.")
        self.loss = loss
        self._host = host
        self._overlaps = settings.overlaps_criterion
        self._pending: deque[_Pending] = deque()
        self._traced_forward = {
            training: Traced(partial(self._forward, training), replicas.device)
            for training in (True, False)
        }
        self._traced_apply = tf.function(self._apply, autograph=False)

    @property
    @override
    def is_settled(self) -> bool:
        return not self._pending

    @override
    def settle(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            self._finish(self._pending.popleft())

    @override
    def close(self) -> None:
        super().close()
        for traced in self._traced_forward.values():
            traced.close()

    @override
    def update(self, batch: DeviceBatch, metrics: Metrics, when_done: WhenDone = nothing) -> None:
        is_last = (self.number + len(self._pending) + 1) % _OVERLAPPED_BATCHES == 0
        self._begin(batch, metrics, self._host or self._pool_criterion(), True, when_done)
        self.settle(leave=1 if self._host or (self._overlaps and not is_last) else 0)

    @override
    def check_scorable(self, rows: Batch) -> None:
        super().check_scorable(rows)
        if self._pool is None:
            require_alignments(rows)

    @override
    def score(self, rows: Batch, metrics: Metrics) -> None:
        criterion = self._pool_criterion() if self._pool else cross_entropy_criterion
        self._begin(self.collate(rows), metrics, criterion, False, nothing)
        self.settle()

    def score_by_host(self, rows: Batch, metrics: Metrics, when_done: WhenDone) -> None:
        """Begins to score a held-out segment, which the host has just sent."""
        assert self._host is not None
        self._begin(self.collate(rows), metrics, self._host, False, when_done)

    def _pool_criterion(self) -> ExternalCriterion:
        return partial(pool_criterion, require_rasr(self._pool), self.loss)

    def _begin(
        self,
        batch: DeviceBatch,
        metrics: Metrics,
        criterion: ExternalCriterion,
        training: bool,
        when_done: WhenDone,
    ) -> None:
        """Runs the forward pass and submits it to `criterion`. `settle` does the rest."""
        (tensors,) = batch.tensors
        rows = batch.rows
        seed = self._step_seed()
        # After an overflow in float16, the backward pass is repeated with a lower scale.
        tape = tf.GradientTape(self._loss_scale.is_dynamic, watch_accessed_variables=training)
        with self._explaining(rows, training), tape:
            others, statistics, padded, lengths = self._traced_forward[training](tensors, seed)
        by_row = zip(padded.numpy(), lengths.numpy()[: len(rows)], strict=False)
        logits = [values[:length] for values, length in by_row]
        is_finite = others.rows.is_finite.numpy()[: len(rows)]
        is_finite = is_finite & [np.isfinite(values).all() for values in logits]
        if is_finite.all():
            pending = _Pending(
                rows=rows,
                metrics=metrics,
                tape=tape if training else None,
                seed=seed,
                other_losses=others,
                statistics=statistics,
                padded_logits=padded,
                logits=logits,
                wait=criterion(rows, logits),
                when_done=when_done,
            )
            self._pending.append(pending)
            return
        flags = others.rows._replace(is_finite=is_finite)
        if rest := self._without_non_finite(rows, [flags], metrics):
            self._begin(self.collate(rest), metrics, criterion, training, when_done)
        else:
            self.settle()  # Batches are done in their order.
            when_done()

    def _forward(self, training: bool, arrays: Any, seed: Tensor) -> Any:
        run = self._network.run(arrays, training, seed)
        others = objective(self._network, run, 1)
        layer = self._network.output(run, self.loss.layer)
        logits = layer.tensor if layer.logits is None else layer.logits
        return others, run.updates, logits, layer.lengths

    def _finish(self, pending: _Pending) -> None:
        with self._waiting():
            answers = pending.wait()
        gradient, sums = self._collect(pending, answers)
        with self._changing_weights(pending.rows):
            if frames := sums[1]:
                gradient *= np.float32(self.loss.weight(frames))
                if pending.tape is None or self._train(pending, gradient):
                    _, totals, rows = pending.other_losses
                    totals = totals._replace(sums=totals.sums | {self.loss.layer: sums})
                    self._add_to(pending.metrics, totals, pending.rows, [rows])
            pending.when_done()

    def _train(self, pending: _Pending, gradient: Array) -> bool:
        """Returns whether the batch was applied, and not rejected."""
        while not self._backward(pending, gradient):
            if not self._loss_scale.lower():
                self._reject(pending.rows, "gradient", pending.metrics)
                return False
        self._count_update()
        return True

    def _collect(
        self, pending: _Pending, answers: Sequence[ExternalGradient | None]
    ) -> tuple[Array, Array]:
        """Returns the gradient [B, T, C], and the loss, frames and maybe errors that count."""
        gradient = np.zeros(pending.padded_logits.shape, np.float32)
        sums = np.zeros(3)
        by_row = zip(pending.rows, pending.logits, answers, strict=True)
        for index, (row, logits, answer) in enumerate(by_row):
            if answer is None:
                pending.metrics.skips["discarded by RASR"] += 1
            elif not (np.isfinite(answer.loss) and np.isfinite(answer.gradient).all()):
                self._reject([row], "loss", pending.metrics)
            else:
                labels = row.targets.get("classes", answer.labels)
                if labels is None and pending.tape is not None:
                    self.loss.refuse_smoothing(row.title)
                gradient[index, : len(logits)] = self.loss.gradient(logits, answer, labels)
                frames = len(logits) if row.weights is None else row.weights.sum()
                errors = np.nan if labels is None else frame_errors(logits, labels)
                sums += [answer.loss, frames, errors]
        return gradient, sums[~np.isnan(sums)]

    def _backward(self, pending: _Pending, gradient: Array) -> bool:
        """Updates the weights if all is finite. Returns whether the gradients are."""
        loss_scale = self._loss_scale.value
        value, totals, _ = pending.other_losses
        factors = self._optimizer.factors(self._rate, self.number)
        with tf.device(self._replicas.device):
            scaled = pending.tape.gradient(
                [value, pending.padded_logits],
                [self._network.variables[name] for name in self._network.trainable],
                [tf.constant(loss_scale), tf.constant(gradient * loss_scale)],
                "zero",
            )
            found = Gradients(scaled, pending.statistics, totals, [])
            number = tf.constant(self.number, tf.int64)
            arguments = (found, number, pending.seed, tf.constant(loss_scale), factors)
            return bool(self._traced_apply(*arguments))
