"""One batch through the network: its scores, and in training an update if all is finite."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from sprint_bridge.nn.backends.tensorflow.failures import explaining_failures
from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.batching import Batch, collate, idle_row
from sprint_bridge.nn.data.padding import pad_batch, padded_shape
from sprint_bridge.nn.engine.background import BackgroundThread
from sprint_bridge.nn.engine.criterion import CriterionPool, require_rasr
from sprint_bridge.nn.engine.loss_scale import LossScale
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.objective import (
    Gradients,
    RowFlags,
    Totals,
    Traced,
    gradients,
    objective,
)
from sprint_bridge.nn.engine.optimizer import Optimizer
from sprint_bridge.nn.engine.replicas import Replicas
from sprint_bridge.nn.graph.demands import batch_layout, needs_automata
from sprint_bridge.nn.kernels.full_sum import Automaton
from sprint_bridge.util.arrays import Array, Weights
from sprint_bridge.util.errors import TrainingError, some_of
from sprint_bridge.util.log import log

_NO_PATH = Automaton(np.zeros((3, 0), np.int32), np.zeros(0, np.float32))
_TO_SAVE_MEMORY = {  # by whether it is training
    True: "Lower `batch_size`, or for one long segment set `chunking` or `max_seq_length`.",
    False: "Lower `batch_size_eval`, or for one long segment set `chunk_eval` or "
    "`max_seq_length_eval`.",
}

# Is called once a batch has been applied, skipped or discarded.
WhenDone: TypeAlias = Callable[[], None]
# Surrounds each wait for RASR's children.
Waiting: TypeAlias = Callable[[], contextlib.AbstractContextManager[None]]


def nothing() -> None:
    pass


@dataclass(frozen=True)
class DeviceBatch:
    """A batch, and the padded tensors of its shard for each of this worker's replicas."""

    rows: Batch
    tensors: list[dict[str, Tensor]]


class TrainingStep:
    """Updates or scores one network on the batches that the `Trainer` gives it.

    An update runs in the background, so that the trainer can `collate` the next batch meanwhile.
    `number` counts the updates since the start of training. `pool` supplies automata.
    `can_be_saved` turns false with a failure that may have spoilt the weights.
    """

    def __init__(
        self,
        settings: Settings,
        network: Network,
        replicas: Replicas,
        pool: CriterionPool | None = None,
        waiting: Waiting = contextlib.nullcontext,
    ) -> None:
        self._network = network
        self._replicas = replicas
        self._pool = pool
        self._waiting = waiting
        self._seed = settings.seed
        self._limits = settings.data.train_batches
        self._skips_non_finite = settings.data.skip_non_finite
        self.layout = batch_layout(network.computation)
        self.needs_automata = needs_automata(network.computation)
        self._optimizer = Optimizer(settings.update, network, replicas)
        self._loss_scale = LossScale(network.compute.dtype)
        self._traced_update = Traced(self._update, replicas.device)
        self._traced_score = Traced(self._score, replicas.device)
        self.number = 0
        self._epoch = 0
        self._rate = 0.0
        self.background = BackgroundThread()
        self._running: tuple[DeviceBatch, Metrics, WhenDone] | None = None
        self.can_be_saved = True
        with tf.device("CPU"):
            # The number of the last step that came as far as the weights
            self._last_applied = tf.Variable(-1, False, dtype=tf.int64)

    @property
    def is_settled(self) -> bool:
        """Whether the weights hold all batches that were given, as a checkpoint needs."""
        return self._running is None

    def settle(self) -> None:
        """Finishes all batches that are under way."""
        self.wait()

    def close(self) -> None:
        self.background.close()
        self._traced_update.close()
        self._traced_score.close()

    def begin_epoch(self, epoch: int, learning_rate: float) -> None:
        self._epoch = epoch
        self._rate = learning_rate

    def state(self) -> Weights:
        """Returns what a checkpoint needs besides the weights to go on as if unbroken."""
        return self._optimizer.state() | self._loss_scale.state()

    def restore(self, state: Weights, number: int) -> bool:
        """Returns whether the optimiser's state fitted."""
        self.number = number
        self._loss_scale.restore(state)
        return self._optimizer.restore(state)

    def collate(self, rows: Batch) -> DeviceBatch:
        """Shares the rows out among the replicas. It need not wait for the update that runs."""
        rows = self._with_automata(rows)
        count = self._replicas.local_count
        with self._explaining(rows, training=True):
            arrays = [self._arrays(rows[index::count]) for index in range(count)]
            return DeviceBatch(rows, self._replicas.to_devices(arrays))

    def update(self, batch: DeviceBatch, metrics: Metrics, when_done: WhenDone = nothing) -> None:
        """Starts one step. An empty batch keeps this worker in step with the others."""
        self.wait()
        factors = self._optimizer.factors(self._rate, self.number)
        arguments = (batch.tensors, self._step_seed(), self._loss_scale.value, factors)
        self._running = (batch, metrics, when_done)
        self.background.start(lambda: self._traced_update(*arguments))

    def wait(self) -> None:
        """Waits for the update that runs. One that was not finite is repeated or rejected."""
        while self._running is not None:
            batch, metrics, when_done = self._running
            self._running = None
            again = None
            with self._changing_weights(batch.rows):
                with self._replicas.naming_lost_workers():
                    totals, flags, is_finite = self.background.result()
                if totals.non_finite_rows:
                    rest = self._without_non_finite(batch.rows, flags, metrics)
                    if rest or self._replicas.rank.count > 1:
                        again = self.collate(rest)
                elif is_finite:
                    self._count_update()
                    self._add_to(metrics, totals, batch.rows, flags)
                elif self._loss_scale.lower():
                    again = batch
                else:
                    self._reject(batch.rows, "gradient", metrics)
                if again is None:
                    when_done()
            if again is not None:
                self.update(again, metrics, when_done)

    def check_scorable(self, rows: Batch) -> None:
        """Raises if dev rows lack something that `score` will need."""
        self._with_automata(rows)

    def score(self, rows: Batch, metrics: Metrics) -> None:
        rows = self._with_automata(rows)
        with self._explaining(rows, training=False):
            totals, flags = self._traced_score(self._arrays(rows))
        if not totals.non_finite_rows:
            self._add_to(metrics, totals, rows, [flags])
        elif rest := self._without_non_finite(rows, [flags], metrics):
            self.score(rest, metrics)

    def _explaining(self, rows: Batch, training: bool) -> contextlib.AbstractContextManager[None]:
        def doing() -> str:
            by_length = sorted(rows, key=lambda row: -row.frames)
            where = f"epoch {self._epoch}, step {self.number}" if training else "evaluation"
            return (
                f"in {where}, on a batch of {len(rows)} rows with up to "
                f"{by_length[0].frames if rows else 0} frames: {_names(by_length)}"
            )

        return explaining_failures(TrainingError, doing, _TO_SAVE_MEMORY[training])

    @contextlib.contextmanager
    def _changing_weights(self, rows: Batch) -> Iterator[None]:
        """After a failure inside, weights and counters may not match.

        They do if TensorFlow failed before it came to the weights, as it does for want of memory.
        """
        self.can_be_saved = False
        with self._explaining(rows, training=True):
            try:
                yield
            except tf.errors.OpError:
                with contextlib.suppress(tf.errors.OpError):
                    self.can_be_saved = int(self._last_applied) != self.number
                raise
        self.can_be_saved = True

    def _update(self, shards: Any, seed: Tensor, loss_scale: Tensor, factors: Tensor) -> Any:
        """One function, because a call with all gradients costs as much as a small update does."""
        found = gradients(self._network, self._replicas, shards, seed, loss_scale)
        return found.totals, found.rows, self._apply(found, seed[1], seed, loss_scale, factors)

    def _apply(
        self, found: Gradients, number: Tensor, seed: Tensor, loss_scale: Tensor, factors: Tensor
    ) -> Tensor:
        """Changes the weights if all is finite. Returns whether the gradients are."""
        unscaled = [tf.convert_to_tensor(gradient) for gradient in found.scaled]
        if self._loss_scale.is_dynamic:
            unscaled = [gradient / loss_scale for gradient in unscaled]
        # Squares overflow before sums do, and so would the optimiser's.
        norm = tf.linalg.global_norm(unscaled)
        is_finite = tf.math.is_finite(norm)
        applies = is_finite & (found.totals.non_finite_rows == 0)
        # All else that can fail comes before this mark, and each change of a weight after it.
        with tf.control_dependencies(tf.nest.flatten([found.totals, found.rows, found.statistics])):
            marked = self._last_applied.assign(tf.where(applies, number, -1), read_value=False)
        with tf.control_dependencies([marked]):
            applies = tf.identity(applies)
        tf.cond(
            applies,
            lambda: self._optimizer.update(unscaled, norm, found.statistics, factors, seed),
            lambda: None,
        )
        return is_finite

    def _score(self, arrays: Any) -> tuple[Totals, RowFlags]:
        _, totals, rows = objective(self._network, self._network.run(arrays), 1)
        return totals, rows

    def _step_seed(self) -> Array:
        return np.array([(self._seed * 2**20 + self._epoch) << 8, self.number], np.int64)

    def _count_update(self) -> None:
        self._optimizer.count(self.number)
        self.number += 1
        self._loss_scale.raise_if_due(self.number)

    def _with_automata(self, batch: Batch) -> Batch:
        if not self.needs_automata or all(row.automaton for row in batch):
            return batch
        with self._waiting():
            automata = require_rasr(self._pool).automata([row.name or "" for row in batch])
        return [row.replace(automaton=found) for row, found in zip(batch, automata, strict=True)]

    def _arrays(self, shard: Batch) -> dict[str, Array]:
        arrays = collate(shard, self.layout) if shard else self._idle_arrays()
        # Joined frames fill each batch but the last.
        if self._network.compute.is_for_gpu and not self.layout.joins_frames:
            rows, frames, _ = arrays["data"].shape
            context = self.layout.context_window - 1
            arrays = pad_batch(arrays, *padded_shape(rows, frames, self._limits, context))
        return self._network.marked_if_long(arrays)

    def _idle_arrays(self) -> dict[str, Array]:
        """A replica without data gets one row of length zero."""
        row = idle_row(self.layout, self._network.graph.input_dim)
        row = row.replace(automaton=_NO_PATH if self.needs_automata else None)
        arrays = collate([row], self.layout)
        return arrays | {k: np.zeros_like(a) for k, a in arrays.items() if k.endswith(":lengths")}

    def _add_to(self, metrics: Metrics, totals: Totals, rows: Batch, flags: list[RowFlags]) -> None:
        metrics.add(totals.sums, totals.posterior_sum, float(totals.frames))
        for row in self._rows_unless(rows, [shard.has_path for shard in flags]):
            log.debug("%s has no path through its automaton.", row.title)
            metrics.skips["no path through the automaton"] += 1

    def _without_non_finite(self, rows: Batch, flags: list[RowFlags], metrics: Metrics) -> Batch:
        """Rejects the rows whose loss is not finite, and returns the others."""
        bad = self._rows_unless(rows, [shard.is_finite for shard in flags])
        self._reject(bad, "loss", metrics)
        return [row for row in rows if not any(row is other for other in bad)]

    def _rows_unless(self, rows: Batch, flags: Sequence[Tensor]) -> Batch:
        """Returns the rows whose flag in their shard is false. Joined frames share one flag."""
        return [
            row
            for shard, shard_flags in enumerate(map(np.asarray, flags))
            for index, row in enumerate(rows[shard :: len(flags)])
            if not shard_flags[0 if self.layout.joins_frames else index]
        ]

    def _reject(self, rows: Batch, what: str, metrics: Metrics) -> None:
        step = f"epoch {self._epoch}, step {self.number}"
        problem = f"The {what} is not finite in {step}, for {_names(rows, 20)}."
        if not self._skips_non_finite:
            self.can_be_saved = False  # Weights that have diverged must not replace good ones.
            raise TrainingError(
                f"{problem} No weight was changed by it, and the last checkpoint is good. Lower "
                '`learning_rate`, set `gradient_clip`, or set `on_bad_segment = "skip"`.'
            )
        log.warning("%s Skipping.", problem)
        metrics.skips[f"non-finite {what}"] += len(rows)


def _names(rows: Batch, max_names: int = 5) -> str:
    return some_of((row.name for row in rows), max_names) or "another worker's segments"
