"""A step in two halves, for the loss `sprint`: RASR computes a gradient in between."""

from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from typing_extensions import override

from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.network import Network
from sprint_bridge.config.settings import Settings
from sprint_bridge.data.batching import Batch
from sprint_bridge.engine.criterion import (
    AwaitedGradients,
    CriterionPool,
    ExternalCriterion,
    cross_entropy_criterion,
    pool_criterion,
    require_rasr,
)
from sprint_bridge.engine.metrics import Metrics
from sprint_bridge.engine.objective import Gradients, Objective, Traced, objective
from sprint_bridge.engine.replicas import Replicas
from sprint_bridge.engine.sprint_loss import SprintLoss, frame_errors
from sprint_bridge.engine.step import DeviceBatch, TrainingStep
from sprint_bridge.errors import ConfigError

# Overlapping batches are all finished this often, so that a checkpoint has a clean place.
_OVERLAPPED_BATCHES = 8


@dataclass(frozen=True)
class _Pending:
    """A batch that has had its forward pass, and waits for its gradients."""

    rows: Batch
    metrics: Metrics
    tape: Any  # None if the batch is only scored
    arguments: tuple[Array, np.float32]  # the seed and the loss scale of the forward pass
    other_losses: Objective
    statistics: Any
    padded_logits: Tensor  # [B, T, C]
    logits: list[Array]  # [T, C] for each row
    wait: AwaitedGradients


class ExternalStep(TrainingStep):
    """Sends the outputs of `loss`'s layer to a criterion, and trains on what comes back."""

    def __init__(
        self,
        settings: Settings,
        network: Network,
        replicas: Replicas,
        pool: CriterionPool | None,
        loss: SprintLoss,
    ) -> None:
        super().__init__(settings, network, replicas, pool)
        if replicas.count > 1:
            raise ConfigError("The loss `sprint` trains on one device and worker. Change `device`.")
        self.loss = loss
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
    def update(self, batch: DeviceBatch, metrics: Metrics) -> None:
        is_last = (self.number + len(self._pending) + 1) % _OVERLAPPED_BATCHES == 0
        criterion = partial(pool_criterion, require_rasr(self._pool), self.loss)
        self.begin(batch, metrics, criterion, training=True)
        self.settle(leave=1 if self._overlaps and not is_last else 0)

    @override
    def score(self, rows: Batch, metrics: Metrics) -> None:
        pool = self._pool
        criterion = partial(pool_criterion, pool, self.loss) if pool else cross_entropy_criterion
        self.begin(self.collate(rows), metrics, criterion, training=False)
        self.settle()

    def begin(
        self, batch: DeviceBatch, metrics: Metrics, criterion: ExternalCriterion, training: bool
    ) -> None:
        """Runs the forward pass and submits it to `criterion`. `settle` does the rest."""
        (tensors,) = batch.tensors
        seed = self._step_seed()
        with tf.GradientTape(watch_accessed_variables=training) as tape:
            others, statistics, padded, lengths = self._traced_forward[training](tensors, seed)
        logits = [row[:length] for row, length in zip(padded.numpy(), lengths.numpy(), strict=True)]
        if not all(np.isfinite(values).all() for values in logits):
            self._reject(batch.rows, "output", metrics)
            return
        pending = _Pending(
            rows=batch.rows,
            metrics=metrics,
            tape=tape if training else None,
            arguments=(seed, self._loss_scale.value),
            other_losses=others,
            statistics=statistics,
            padded_logits=padded,
            logits=logits,
            wait=criterion(batch.rows, logits),
        )
        self._pending.append(pending)

    def _forward(self, training: bool, arrays: Any, seed: Tensor) -> Any:
        run = self._network.run(arrays, training, seed)
        others = objective(self._network, run, 1)
        layer = self._network.output(run, self.loss.layer)
        logits = layer.tensor if layer.logits is None else layer.logits
        return others, run.updates, logits, layer.lengths

    def _finish(self, pending: _Pending) -> None:
        gradient, sums = self._collect(pending)
        if not (frames := sums[1]):
            return
        _, totals, rows = pending.other_losses
        is_finite = pending.tape is None or self._backward(
            pending, gradient * np.float32(self.loss.weight(frames))
        )
        if is_finite and not totals.non_finite_rows:
            if pending.tape is not None:
                self._count_update()
            totals = totals._replace(sums=totals.sums | {self.loss.layer: sums})
            self._add_to(pending.metrics, totals, pending.rows, [rows])
        elif not totals.non_finite_rows and self._loss_scale.lower():
            pending.metrics.skips["float16 overflow"] += len(pending.rows)
        else:
            self._reject(pending.rows, "gradient", pending.metrics)

    def _collect(self, pending: _Pending) -> tuple[Array, Array]:
        """Returns the gradient [B, T, C], and the loss, frames and maybe errors that count."""
        gradient = np.zeros(pending.padded_logits.shape, np.float32)
        sums = np.zeros(3)
        answers = zip(pending.rows, pending.logits, pending.wait(), strict=True)
        for index, (row, logits, answer) in enumerate(answers):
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
        seed, loss_scale = pending.arguments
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
            return bool(self._traced_apply(found, seed, tf.constant(loss_scale), factors))
