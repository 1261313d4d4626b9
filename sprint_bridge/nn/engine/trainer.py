"""The epoch loop."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

from sprint_bridge.nn.config.datasets import PoolSettings
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.batching import Batch, Batcher
from sprint_bridge.nn.data.buffer import Arrival, Cursor, EpochEnd, Item
from sprint_bridge.nn.data.chunking import cut
from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.criterion import CriterionPool, HostCriterion
from sprint_bridge.nn.engine.epoch_data import EpochData
from sprint_bridge.nn.engine.evaluation import Evaluator, sum_over_workers
from sprint_bridge.nn.engine.external_step import ExternalStep
from sprint_bridge.nn.engine.learning_rate import MeasureCheck, learning_rate
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.model import Outside, StagedModel
from sprint_bridge.nn.engine.replicas import Replicas
from sprint_bridge.nn.engine.report import Activity, EpochReport, Stopwatch
from sprint_bridge.nn.engine.start_point import StartPoint
from sprint_bridge.nn.engine.stopping import STALL_SECONDS, Turns
from sprint_bridge.nn.engine.writer import ModelWriter
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.nn.io.checkpoint import Checkpoint
from sprint_bridge.nn.io.learning_rates import EpochRecord, History
from sprint_bridge.nn.io.message import encode
from sprint_bridge.util.errors import Stopped, TrainingError
from sprint_bridge.util.log import log

_SECONDS_TO_ABORT = 60.0


@dataclass(frozen=True)
class TrainerInputs:
    """What the session provides besides the training data."""

    stages: NetworkStages
    replicas: Replicas
    writer: ModelWriter | None  # only the chief writes
    history: History  # of the earlier epochs; the trainer adds to it
    stop: threading.Event  # once it is set, training saves and raises `Stopped`
    open_pool: Callable[[PoolSettings], CriterionPool] | None
    host: HostCriterion | None  # if the RASR that hosts us computes the error signal
    evaluation_sets: Mapping[str, Dataset]
    source_name: str


class _Votes(NamedTuple):
    """What holds for at least one worker. All act on it, so that they stay in step."""

    has_data: bool
    saves: bool
    stops: bool


class Trainer:
    """Gathers its segments into batches for its `TrainingStep`, and ends each epoch
    with evaluation and a checkpoint. The session calls `consume` for one item after another.

    If the host computes the error signal, each segment is a batch, whose step stays open until
    `settle`. After any failure, the trainer saves what it can and takes no more items.
    """

    _data: EpochData
    _metrics: dict[str, Metrics]  # by set
    _report: EpochReport | None = None

    def __init__(self, settings: Settings, start: StartPoint, inputs: TrainerInputs) -> None:
        self._settings = settings
        self._inputs = inputs
        self._replicas = inputs.replicas
        self._writer = inputs.writer
        self._epoch = start.epoch
        self._history = inputs.history
        self._turns = Turns()
        self._stopwatch = Stopwatch()
        self._measure = MeasureCheck()
        self._is_in_epoch = False  # From its scoring on, an epoch's training is saved already.
        outside = Outside(inputs.open_pool, inputs.host, self._waiting)
        with self._stopwatch.timing(Activity.PREPARING):
            self._model = StagedModel(settings, start, inputs.stages, inputs.replicas, outside)
        self._evaluator = Evaluator(
            settings.data, inputs.evaluation_sets, inputs.replicas, self._reading_dev_data
        )
        try:
            with self._working():
                self._start(start)
        except BaseException:
            self.close()
            raise

    @property
    def end(self) -> BaseException | None:
        """The failure or stop that has ended training, if any."""
        return self._turns.end

    def consume(self, item: Item) -> None:
        with self._working():
            if self._inputs.host:
                self._settle()  # RASR moves on without a word from a lattice that it cannot use.
            self._take_ready_steps()  # A resumed epoch may have some left.
            if isinstance(item, EpochEnd):
                self._end_epoch(item)
                return
            if self._inputs.stop.is_set():  # A slow source may take minutes to fill a batch.
                self._agree(has_data=False)
            self._add(item)
            self._take_ready_steps()
            if self._report:
                self._report.show(self._data.cursor, self._metrics["train"])

    def settle(self) -> None:
        """Ends the open step, now that the host has answered."""
        with self._working():
            self._settle()

    def stop_if_stalled(self) -> None:
        """Lets another thread answer a stop request that this one cannot, for want of data."""
        with self._turns.taking_over(STALL_SECONDS, STALL_SECONDS) as has_turn:
            if has_turn and self._epoch <= self._settings.loading.last_epoch:
                try:
                    if self._is_in_epoch:
                        self._agree(has_data=False)
                    self._check_stop()
                except Exception as error:
                    self._fail(error)

    def abort(self, error: BaseException) -> None:
        """Saves what has been trained, after a failure of the source. Any thread may call it."""
        with self._turns.taking_over(_SECONDS_TO_ABORT) as has_turn:
            if has_turn:
                self._fail(error)

    def close(self) -> None:
        self._model.close()
        self._evaluator.close()
        if self._report:
            self._report.close()

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        with self._turns.working(), self._stopwatch.timing(Activity.PREPARING):
            try:
                yield
            except BaseException as error:
                self._fail(error)
                raise

    @contextlib.contextmanager
    def _waiting(self, activity: Activity = Activity.WAITING) -> Iterator[None]:
        with self._stopwatch.timing(activity), self._turns.waiting():
            yield

    def _reading_dev_data(self) -> contextlib.AbstractContextManager[None]:
        self._check_stop()
        return self._waiting()

    # Within an epoch

    def _add(self, arrival: Arrival) -> None:
        if self._inputs.host:
            self._add_for_host(arrival)
        elif arrival.held_out:
            # These do not advance the resume position, so that a resumed run is sent them again.
            self._evaluator.hold_out(arrival.segment)
        else:
            self._data.add(self._prepared(arrival, self._data.counted), arrival.cursor)

    def _add_for_host(self, arrival: Arrival) -> None:
        """Only the host can repeat a segment's step, so a resumed run must be sent it again."""
        counted = self._data.counted
        if arrival.held_out:
            counted = self._metrics.setdefault("dev", Metrics())
        segment = self._prepared(arrival, counted)
        self._data.begin_batch()
        if arrival.held_out:
            self._data.add(None, arrival.cursor)
        else:
            self._data.add(segment, arrival.cursor)
            self._data.flush()
        if rows := self._data.pop():
            self._train_on(rows)
        elif segment and arrival.held_out:
            step = cast(ExternalStep, self._model.step)
            rows = cut(segment, [(0, segment.frames)], (), step.layout.context_window)
            with self._stopwatch.timing(Activity.EVALUATING):
                step.score_by_host(rows, counted, self._data.finish_batch)
        else:
            self._data.finish_batch()

    def _prepared(self, arrival: Arrival, counted: Metrics) -> Segment | None:
        with self._waiting(Activity.PREPARING):  # It may read alignments, or run a user's code.
            return self._model.preparation.prepare(arrival.segment, counted)

    def _take_ready_steps(self) -> None:
        while self._data.has_batch():
            self._take_step()

    def _take_step(self) -> bool:
        self._data.begin_batch()
        return self._train_on(self._data.pop())

    def _train_on(self, rows: Batch) -> bool:
        """Takes the step of the batch that has begun. Returns False if no worker has any rows."""
        step = self._model.step
        batch = step.collate(rows)
        if not self._agree(has_data=bool(rows)):
            self._data.finish_batch()
            return False
        with self._stopwatch.timing(Activity.STEPPING):
            step.update(batch, self._metrics["train"], self._data.finish_batch)
        return True

    def _settle(self) -> None:
        with self._stopwatch.timing(Activity.STEPPING):
            self._model.step.settle()

    def _agree(self, has_data: bool) -> bool:
        """Saves or stops if any worker wants to, and returns whether any has data."""
        with self._stopwatch.timing(Activity.STEPPING):
            self._model.step.wait()  # The workers must not vote while they are summing gradients.
        is_due = time.monotonic() - self._saved_at >= 60 * self._settings.saving.every_minutes
        with self._stopwatch.timing(Activity.WAITING):
            counts = self._replicas.sum([has_data, is_due, self._inputs.stop.is_set()])
        votes = _Votes(*map(bool, counts))
        # A step that overlaps the next one would not be repeated exactly, so a later one is asked.
        if (votes.saves or votes.stops) and self._model.step.is_settled:
            if self._has_unsaved_steps:
                self._save_progress()
            if votes.stops:
                raise self._stopped()
        return votes.has_data

    # From one epoch to the next

    def _start(self, start: StartPoint) -> None:
        self._check_dev_sets()
        if start.continues and not start.is_in_mid_epoch and not self._model.is_carried_over:
            with self._stopwatch.timing(Activity.EVALUATING):
                self._fill_in_dev_scores()
        self._begin_epoch(start.cursor, start.state)
        if self._writer:
            self._writer.save_start(lambda: self._checkpoint(self._epoch - 1, finished=True))

    def _check_dev_sets(self) -> None:
        with self._stopwatch.timing(Activity.EVALUATING):
            self._evaluator.check(self._model, self._epoch)

    def _fill_in_dev_scores(self) -> None:
        """Scores the loaded epoch if its job ended before that, as RETURNN's can."""
        record = self._history.get(self._epoch - 1)
        for name in self._inputs.evaluation_sets:
            if record and not any(key.startswith(f"{name}_score") for key in record.scores):
                metrics = self._evaluator.score(self._model, name, self._epoch - 1, Metrics())
                record.scores |= metrics.scores(name)

    def _begin_epoch(self, cursor: Cursor, state: Mapping[str, Any]) -> None:
        """`state` is what `_save_progress` stored, if the epoch was interrupted."""
        model = self._model
        settings = model.settings
        step = model.step
        pretrain_epochs = self._inputs.stages.pretrain_epoch_count
        self._rate = learning_rate(settings.rates, self._history, self._epoch, pretrain_epochs)
        self._measure.check(settings.rates, model.score_keys(["train", *self._evaluator.set_names]))
        step.begin_epoch(self._epoch, self._rate)
        self._stopwatch.follow(step.background)
        self.needs_automata = step.needs_automata
        # RASR's own frame-wise criteria take frames in any order.
        has_sequence_loss = step.layout.whole_segments and not self._inputs.host
        self.needs_whole_segments = model.uses_context or has_sequence_loss
        limits = settings.data.train_batches
        limits = replace(limits, shuffle=False) if self._inputs.host else limits
        batcher = Batcher(limits, step.layout, settings.seed, self._epoch)
        self._data = EpochData(cursor, batcher, state)
        stored = {name: Metrics.from_message(m) for name, m in state.get("boards", {}).items()}
        self._metrics = {"train": Metrics()} | stored
        source = self._inputs.source_name
        self._report = EpochReport(self._epoch, cursor, self._metrics["train"], source)
        self._saved_at = time.monotonic()
        self._saved_step = step.number
        self._is_in_epoch = True
        settings.call_epoch_hook(epoch=self._epoch, learning_rate=self._rate)

    def _end_epoch(self, end: EpochEnd) -> None:
        self._data.flush()
        while self._take_step():
            pass
        self._settle()
        if self._evaluator.set_names or self._settings.rates.error_measure:
            self._save_progress()  # A failure in evaluation then costs no training.
        self._is_in_epoch = False
        checkpoint = self._score_and_save(end)
        self._epoch += 1
        if self._epoch <= self._settings.loading.last_epoch:
            self._model.enter_epoch(self._epoch, checkpoint)
            self._check_dev_sets()
            self._begin_epoch(end.next_cursor, {})

    def _score_and_save(self, end: EpochEnd) -> Checkpoint:
        trained = self._metrics["train"]
        trained.skips += self._data.counted.skips
        if end.never_arrived:
            trained.skips["never arrived"] += end.never_arrived
        trained.skips = sum_over_workers(Metrics(skips=trained.skips), self._replicas).skips
        if not trained.frames:
            raise TrainingError(
                f"Epoch {self._epoch} has no data; skipped: {trained.listed_skips() or 'none'}. "
                "Check RASR's `buffer-size` and `corpus.segments`, and `max_seq_length`."
            )
        with self._stopwatch.timing(Activity.EVALUATING):
            for name in self._evaluator.set_names:
                so_far = self._metrics.get(name, Metrics())
                self._metrics[name] = self._evaluator.score(self._model, name, self._epoch, so_far)
        self._history[self._epoch] = record = EpochRecord(self._rate)
        for name, metrics in self._metrics.items():
            record.scores |= metrics.scores(name)
        self._measure.check(self._model.settings.rates, record.scores)
        self._model.preparation.report_unused_classes()
        self._model.estimate_prior(trained.posterior_sum)
        stages = self._inputs.stages
        with self._stopwatch.timing(Activity.SAVING):
            checkpoint = self._checkpoint(self._epoch, True, end.next_cursor.to_state())
            if self._writer:
                self._writer.save_epoch(checkpoint, stages.is_pretrain(self._epoch))
                self._writer.save_for_returnn(checkpoint, lambda: stages.graph(self._epoch))
        if self._report:
            self._report.finish(record, self._metrics, self._stopwatch.take())
        return checkpoint

    # Checkpoints

    @property
    def _has_unsaved_steps(self) -> bool:
        return self._model.step.number != self._saved_step

    def _fail(self, error: BaseException) -> None:
        """Ends training, and saves it. Workers cannot, as they would have to do it together."""
        if self._turns.end is not None:
            return
        try:
            if self._is_in_epoch and self._replicas.rank.count == 1:
                self._save_before_failure(error)
        finally:
            self._turns.end = error

    def _save_before_failure(self, error: BaseException) -> None:
        step = self._model.step
        with _logging_errors():
            step.wait()
        if step.can_be_saved and self._has_unsaved_steps:
            with _logging_errors():
                self._save_progress()
                if self._settings.loading.model and not isinstance(error, Stopped):
                    log.info("Saved epoch %d up to step %d.", self._epoch, step.number)

    def _save_progress(self) -> None:
        point = self._data.resume_point
        trained = self._metrics["train"]
        boards = self._metrics | {"train": replace(trained, skips=trained.skips + point.skips)}
        with self._stopwatch.timing(Activity.SAVING):
            state = point.cursor.to_state() | {
                "batcher": point.batcher.state(),
                "boards": {name: metrics.to_message() for name, metrics in boards.items()},
                "order_options": self._settings.order_options,
            }
            checkpoint = self._checkpoint(self._epoch, False, state)
            if self._writer:
                self._writer.save_progress(checkpoint)
        self._saved_at = time.monotonic()
        self._saved_step = self._model.step.number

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


@contextlib.contextmanager
def _logging_errors() -> Iterator[None]:
    """A second failure must not hide the first."""
    try:
        yield
    except Exception as error:
        log.error("%s", error)
