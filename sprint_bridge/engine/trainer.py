"""The epoch loop."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sprint_bridge.config.datasets import PoolSettings
from sprint_bridge.config.settings import Settings
from sprint_bridge.data.batching import Batcher
from sprint_bridge.data.buffer import Arrival, Cursor, EpochEnd, Item
from sprint_bridge.data.dataset import Dataset
from sprint_bridge.engine.criterion import CriterionPool
from sprint_bridge.engine.evaluation import Evaluator, sum_over_workers
from sprint_bridge.engine.learning_rate import check_measure, learning_rate
from sprint_bridge.engine.metrics import Metrics
from sprint_bridge.engine.model import StagedModel
from sprint_bridge.engine.replicas import Replicas
from sprint_bridge.engine.report import EpochReport
from sprint_bridge.engine.start_point import StartPoint
from sprint_bridge.engine.step import TrainingStep
from sprint_bridge.engine.writer import ModelWriter
from sprint_bridge.errors import Stopped, TrainingError
from sprint_bridge.formats.checkpoint import Checkpoint
from sprint_bridge.formats.learning_rates import EpochRecord, History
from sprint_bridge.formats.message import encode
from sprint_bridge.graph.stages import NetworkStages


@dataclass(frozen=True)
class TrainerInputs:
    """What the session provides besides the training data."""

    stages: NetworkStages
    replicas: Replicas
    writer: ModelWriter | None  # only the chief writes
    history: History  # of the earlier epochs; the trainer adds to it
    stop: threading.Event  # once it is set, training saves and raises `Stopped`
    open_pool: Callable[[PoolSettings], CriterionPool] | None
    evaluation_sets: Mapping[str, Dataset]
    source_name: str


class _Votes(NamedTuple):
    """What holds for at least one worker. All act on it, so that they stay in step."""

    has_data: bool
    saves: bool
    stops: bool


class Trainer:
    """Gathers its segments into batches for its `TrainingStep`, and ends each epoch
    with evaluation and a checkpoint. The session calls `consume` for one item after another."""

    _step: TrainingStep
    _batcher: Batcher
    _metrics: dict[str, Metrics]  # by set

    def __init__(self, settings: Settings, start: StartPoint, inputs: TrainerInputs) -> None:
        self._settings = settings
        self._inputs = inputs
        self._stages = inputs.stages
        self._replicas = inputs.replicas
        self._writer = inputs.writer
        self._epoch = start.epoch
        self._history = inputs.history
        self._model = StagedModel(settings, start, inputs.stages, inputs.replicas, inputs.open_pool)
        self._evaluator = Evaluator(
            settings.data, inputs.evaluation_sets, inputs.replicas, self._check_stop
        )
        self._is_changing_weights = False
        if start.continues and not start.is_in_mid_epoch and not self._model.is_carried_over:
            self._fill_in_dev_scores()
        self._begin_epoch(start.cursor, start.state)
        if self._writer:
            self._writer.save_start(lambda: self._checkpoint(self._epoch - 1, finished=True))

    @property
    def needs_automata(self) -> bool:
        return self._step.needs_automata

    @property
    def needs_whole_segments(self) -> bool:
        """Whether it matters that a segment's frames come together and in their order."""
        return self._model.uses_context or self._step.layout.whole_segments

    def consume(self, item: Item) -> None:
        with self._report.busy(self._step.busy_until):
            self._take_ready_steps()  # A resumed epoch may have some left.
            if isinstance(item, Arrival):
                self._add(item)
                self._take_ready_steps()
        if isinstance(item, EpochEnd):
            self._end_epoch(item)
        else:
            self._report.show(self._cursor, self._metrics["train"])

    def save_before_failure(self) -> None:
        """Keeps what has been trained, if the failure came between two steps."""
        if self._replicas.rank.count == 1 and not self._is_changing_weights:
            self._step.wait()
            if self._step.is_settled and self._step.number != self._saved_step:
                self._save_progress()

    def close(self) -> None:
        self._model.close()
        self._report.close()
        self._evaluator.close()

    # Within an epoch

    def _add(self, arrival: Arrival) -> None:
        if arrival.held_out:
            # These do not advance the resume position, so that a resumed run is sent them again.
            self._evaluator.hold_out(arrival.segment)
            return
        if segment := self._preparation.prepare(arrival.segment, self._metrics["train"]):
            self._batcher.add(segment, self._metrics["train"].skips)
        self._cursor = arrival.cursor

    def _take_ready_steps(self) -> None:
        while self._batcher.has_batch():
            self._take_step()

    def _take_step(self) -> bool:
        """Trains on the next batch. Returns False if no worker has one."""
        has_batch = self._batcher.has_batch(draining=True)
        with self._changing_weights():
            batch = self._step.collate(self._batcher.pop() if has_batch else [])
            self._step.wait()  # The workers must not vote while they are summing gradients.
            votes = self._vote(has_batch)
            if votes.has_data:
                self._step.update(batch, self._metrics["train"])
        self._save_if_asked(votes)
        return votes.has_data

    @contextlib.contextmanager
    def _changing_weights(self) -> Iterator[None]:
        """After a failure inside, weights and resume position may not match, and are not saved."""
        self._is_changing_weights = True
        yield
        self._is_changing_weights = False

    # From one epoch to the next

    def _fill_in_dev_scores(self) -> None:
        """Scores the loaded epoch if its job ended before that, as RETURNN's can."""
        record = self._history.get(self._epoch - 1)
        for name in self._inputs.evaluation_sets:
            if record and not any(key.startswith(f"{name}_score") for key in record.scores):
                metrics = self._evaluator.score(self._model, name, self._epoch - 1, Metrics())
                record.scores |= metrics.scores(name)

    def _begin_epoch(self, cursor: Cursor, state: Mapping[str, Any]) -> None:
        """`state` is what `_save_progress` stored, if the epoch was interrupted."""
        settings = self._model.settings
        pretrain_epochs = self._stages.pretrain_epoch_count
        self._rate = learning_rate(settings.rates, self._history, self._epoch, pretrain_epochs)
        self._step = self._model.step
        self._preparation = self._model.preparation
        self._step.begin_epoch(self._epoch, self._rate)
        self._cursor = cursor
        limits = settings.data.train_batches
        self._batcher = Batcher(limits, self._step.layout, settings.seed, self._epoch)
        self._metrics = {"train": Metrics()}
        if "batcher" in state:
            self._batcher.restore(state["batcher"])
            self._metrics = {name: Metrics.from_message(m) for name, m in state["boards"].items()}
        source = self._inputs.source_name
        self._report = EpochReport(self._epoch, cursor, self._metrics["train"], source)
        self._saved_at = time.monotonic()
        self._saved_step = self._step.number
        settings.call_epoch_hook(epoch=self._epoch, learning_rate=self._rate)

    def _end_epoch(self, end: EpochEnd) -> None:
        with self._report.busy(self._step.busy_until):
            self._batcher.flush()
            while self._take_step():
                pass
            with self._changing_weights():
                self._step.settle()
        if self._evaluator.set_names or self._settings.rates.error_measure:
            self._save_progress()  # A failure in evaluation then costs no training.
        with self._changing_weights():
            checkpoint = self._score_and_save(end)
            self._epoch += 1
            self._saved_step = self._step.number
            if self._epoch <= self._settings.loading.last_epoch:
                self._model.enter_epoch(self._epoch, checkpoint)
                self._begin_epoch(end.next_cursor, {})

    def _score_and_save(self, end: EpochEnd) -> Checkpoint:
        trained = self._metrics["train"]
        if end.never_arrived:
            trained.skips["never arrived"] += end.never_arrived
        trained.skips = sum_over_workers(Metrics(skips=trained.skips), self._replicas).skips
        if not trained.frames:
            raise TrainingError(
                f"Epoch {self._epoch} has no data; skipped: {trained.listed_skips() or 'none'}. "
                "Check RASR's `buffer-size` and `corpus.segments`, and `max_seq_length`."
            )
        for name in self._evaluator.set_names:
            so_far = self._metrics.get(name, Metrics())
            self._metrics[name] = self._evaluator.score(self._model, name, self._epoch, so_far)
        self._history[self._epoch] = record = EpochRecord(self._rate)
        for name, metrics in self._metrics.items():
            record.scores |= metrics.scores(name)
        check_measure(self._settings.rates, record.scores)
        self._model.estimate_prior(trained.posterior_sum)
        checkpoint = self._checkpoint(self._epoch, True, end.next_cursor.to_state())
        if self._writer:
            self._writer.save_epoch(checkpoint, self._stages.is_pretrain(self._epoch))
            self._writer.save_for_returnn(checkpoint, lambda: self._stages.graph(self._epoch))
        self._report.finish(record, self._metrics)
        return checkpoint

    # Checkpoints

    def _vote(self, has_data: bool) -> _Votes:
        is_due = time.monotonic() - self._saved_at >= 60 * self._settings.saving.every_minutes
        counts = self._replicas.sum([has_data, is_due, self._inputs.stop.is_set()])
        return _Votes(*map(bool, counts))

    def _save_if_asked(self, votes: _Votes) -> None:
        if not (votes.saves or votes.stops):
            return
        with self._changing_weights():
            self._step.wait()
        if self._step.is_settled:  # If not, a later step is asked again.
            self._save_progress()
            if votes.stops:
                raise self._stopped()

    def _save_progress(self) -> None:
        state = self._cursor.to_state() | {
            "batcher": self._batcher.state(),
            "boards": {name: metrics.to_message() for name, metrics in self._metrics.items()},
            "order_options": self._settings.order_options,
        }
        checkpoint = self._checkpoint(self._epoch, False, state)
        if self._writer:
            self._writer.save_progress(checkpoint)
        self._saved_at = time.monotonic()
        self._saved_step = self._step.number

    def _checkpoint(
        self, epoch: int, finished: bool, state: Mapping[str, Any] | None = None
    ) -> Checkpoint:
        """All workers must call this together if it has a `state`, which is each one's own."""
        workers = [] if state is None else self._replicas.gather(encode(state))
        return replace(
            self._model.checkpoint(epoch, finished), history=self._history, workers=workers
        )

    def _check_stop(self) -> None:
        if self._inputs.stop.is_set():
            raise self._stopped()

    def _stopped(self) -> Stopped:
        return Stopped(
            f"Stopped on request in epoch {self._epoch}, after step {self._model.step.number}. "
            "The same command continues from here."
        )
