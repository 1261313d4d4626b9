"""One training run, from the lock on the model to the last checkpoint."""

import atexit
import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from sprint_bridge.nn.config.datasets import DatasetSpec, PoolSettings
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.buffer import Arrival, Item, SprintDataset
from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.frame_order import FrameOrderCheck
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.data.targets import load_vocabularies
from sprint_bridge.nn.engine.changes import check_same_run, check_unchanged, describe_run
from sprint_bridge.nn.engine.criterion import CriterionPool, HostCriterion
from sprint_bridge.nn.engine.schedule import Schedule
from sprint_bridge.nn.engine.source import DataSource
from sprint_bridge.nn.engine.sprint_loss import ExternalGradient
from sprint_bridge.nn.engine.start_point import StartPoint, find_start_point
from sprint_bridge.nn.engine.stopping import STALL_SECONDS, see_stop_through
from sprint_bridge.nn.engine.worker_rank import find_worker_rank
from sprint_bridge.nn.engine.writer import ModelWriter, known_history
from sprint_bridge.nn.graph.checking import check_stages
from sprint_bridge.nn.graph.own_inputs import require_own_inputs
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.nn.graph.weights import stored_graph
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import BridgeError, ConfigError, TrainingError
from sprint_bridge.util.log import log
from sprint_bridge.util.signals import (
    on_stop_signals,
    print_stacks_on_sigusr1,
    watching_for_stop_signals,
)

if TYPE_CHECKING:
    from sprint_bridge.nn.engine.trainer import Trainer

_SECONDS_TO_WAKE = 0.05


class TrainingSession:
    """Owns a run's lock, signal handlers and train thread, for the plugin and for `train`.

    The caller `put`s the segments of `schedule` and then calls `close`, or `abort` after any
    failure. If the source computes the criterion, there is no train thread, and segments go
    through `begin` and `finish`.
    """

    def __init__(
        self,
        settings: Settings,
        source: DataSource,
        open_dataset: Callable[[DatasetSpec], Dataset],
        open_pool: Callable[[PoolSettings], CriterionPool] | None,
    ) -> None:
        settings.check_for_training()
        self._settings = settings
        self._source = source
        self._open_dataset = open_dataset
        self._open_pool = open_pool
        self._trainer: Trainer | None = None  # None if all epochs are trained already
        self._queue = SprintDataset(settings.data.buffer_bytes)
        self._thread: threading.Thread | None = None
        self._host = HostCriterion() if source.computes_criterion else None
        self._stop = threading.Event()
        self._is_ending = threading.Event()
        self._frame_order = FrameOrderCheck()
        self._resources = contextlib.ExitStack()
        try:
            self._start()
        except BaseException:
            self.abort()
            raise

    @property
    def is_training(self) -> bool:
        return self._trainer is not None

    @property
    def needs_automata(self) -> bool:
        return self._trainer is not None and self._trainer.needs_automata

    @property
    def needs_whole_segments(self) -> bool:
        return self._trainer is not None and self._trainer.needs_whole_segments

    def put(self, item: Item) -> None:
        """Waits for room in the queue. Raises the train thread's failure."""
        if isinstance(item, Arrival):
            self._check_frame_order(item.segment)
        if self._thread is not None:
            self._queue.put(item)
        elif self._trainer is not None:
            self._trainer.consume(item)

    def begin(self, arrival: Arrival, as_scores: bool) -> Array | None:
        """Returns outputs [T, C], or log scores for lattices. None if the segment is skipped."""
        self.put(arrival)
        return self._host.take_outputs(arrival.segment, as_scores) if self._host else None

    def finish(self, gradient: ExternalGradient | None, name: str | None) -> None:
        """`name` is for a host that names a segment only after it has been scored."""
        if self._trainer is not None and self._host is not None:
            self._host.answer(gradient, name)
            self._trainer.settle()

    def close(self) -> None:
        """Trains on all that was put, and lets go of everything."""
        if self._thread is not None:
            self._queue.close()
            while self._thread.is_alive():
                # A signal that reaches another thread is handled only when this one wakes.
                self._thread.join(_SECONDS_TO_WAKE)
                self._queue.raise_failure()
            self._queue.raise_failure()
        self._is_ending.set()
        if self._trainer is not None:
            self._replicas.sum([0])  # No worker leaves while another still needs it.
        self._resources.close()

    def abort(self) -> None:
        """Saves what has been trained as an unfinished epoch, and lets go of everything."""
        self._is_ending.set()
        trainer = self._trainer
        self._trainer = None
        with self._resources:
            aborted = TrainingError("Training was aborted.")
            self._queue.fail(aborted)
            if trainer is not None:
                trainer.abort(aborted)
            if self._thread is not None:
                self._thread.join(STALL_SECONDS)

    def _start(self) -> None:
        settings = self._settings
        resources = self._resources
        print_stacks_on_sigusr1()
        resources.enter_context(watching_for_stop_signals(self._see_stop_through))
        self._stop_on_signals()
        rank = find_worker_rank(settings.device)
        writer = None
        if rank.is_chief:
            writer = resources.enter_context(contextlib.closing(ModelWriter(settings)))
        start = find_start_point(settings.loading, rank)
        self.schedule = Schedule.of(settings, start)
        if self.schedule.is_empty and start.option == "load":
            raise ConfigError(
                f"{start.path} (`load`) is epoch {start.epoch - 1}, and `num_epochs` is "
                f"{settings.loading.last_epoch}, so nothing would be trained. Raise `num_epochs`, "
                "or count from epoch 1 by `import_model_train_epoch1`."
            )
        self.history = known_history(settings, start)
        if writer and start.checkpoint and start.continues:
            writer.save_records(start.checkpoint, self.history)
            if start.option == "model":
                epoch = start.checkpoint.position.epoch
                writer.save_for_returnn(
                    start.checkpoint, lambda: self._checked_stages(start).graph(epoch)
                )
        if self.schedule.is_empty:
            log.info("Epoch %d is trained already. Raise `num_epochs` to go on.", start.epoch - 1)
            return
        self._trainer = trainer = self._make_trainer(start, writer)
        if writer:  # Not earlier, as the other workers may still have been reading these.
            for path, reason in start.passed_over.items():
                writer.set_aside(path, reason)
        atexit.register(self.abort)  # After a critical error RASR calls nothing else.
        resources.callback(atexit.unregister, self.abort)
        if self._host is None:
            # A daemon, because RASR would wait for any other thread after a critical error.
            self._thread = threading.Thread(None, self._train, "train", [trainer], daemon=True)
            self._thread.start()

    def _stop_on_signals(self) -> None:
        self._resources.enter_context(on_stop_signals(lambda _: self._stop.set()))

    def _see_stop_through(self) -> None:
        self._stop.set()
        see_stop_through(self._stop_if_stalled, self._is_ending)

    def _stop_if_stalled(self) -> bool:
        if (trainer := self._trainer) is None:
            return True
        trainer.stop_if_stalled()
        if trainer.end is not None:
            self._queue.fail(_for_the_caller(trainer.end, ""))
        return trainer.end is not None

    def _make_trainer(self, start: StartPoint, writer: ModelWriter | None) -> "Trainer":
        settings = self._settings
        source = self._source
        rank = self.schedule.rank
        stages = self._checked_stages(start)
        evaluation_sets = self._evaluation_sets()

        # Imported only now, so that a mistake in the config need not wait for TensorFlow.
        from sprint_bridge.nn.backends.tensorflow.devices import make_deterministic, set_up_training
        from sprint_bridge.nn.backends.tensorflow.probe import probe
        from sprint_bridge.nn.engine.replicas import Replicas
        from sprint_bridge.nn.engine.trainer import Trainer, TrainerInputs

        placement = set_up_training(settings.device, source.gpu, rank.local)
        if settings.device.deterministic:
            make_deterministic(settings.seed)
        self._replicas = Replicas(placement, rank, settings.device.worker_timeout_seconds)
        self._resources.callback(self._replicas.close)
        self._stop_on_signals()  # Again, as TensorFlow takes SIGTERM when it joins a cluster.
        if rank.count > 1:
            check_same_run(self._replicas.gather(describe_run(settings, start, stages)))
        source.check_streams(settings, check_stages(stages, settings, start.epoch, probe))
        worker = f" as worker {rank.index} of {rank.count}" if rank.count > 1 else ""
        manner = ", deterministically" if settings.device.deterministic else ""
        log.info("Training%s%s: %s.", worker, manner, placement)
        if start.path:
            place = f", after {start.cursor.done} segments" if start.cursor.done else ""
            log.info("Starting epoch %d from %s%s.", start.epoch, start.path, place)
        host_serves = source.computes_criterion or (source.exports_automata and not evaluation_sets)
        inputs = TrainerInputs(
            stages=stages,
            replicas=self._replicas,
            writer=writer,
            history=self.history,
            stop=self._stop,
            open_pool=None if host_serves else self._open_pool,
            host=self._host,
            evaluation_sets=evaluation_sets,
            source_name="RASR" if source.is_rasr else "data",
        )
        trainer = Trainer(settings, start, inputs)
        self._resources.callback(trainer.close)
        return trainer

    def _checked_stages(self, start: StartPoint) -> NetworkStages:
        settings = self._settings
        source = self._source
        stored = stored_graph(start.checkpoint)
        if start.takes_what_fits and not settings.network.from_checkpoint:
            stored = None
        streams = settings.host_streams(source.input_dim, source.output_dim)
        vocabularies = load_vocabularies(settings.vocabularies)
        if stored and not start.takes_what_fits:
            require_own_inputs(stored, settings.network, vocabularies, start.path)
        stages = NetworkStages(settings.network, streams, vocabularies, stored)
        check_unchanged(settings, start, stages)
        source.check_fits(settings, stages.graph(start.epoch))
        return stages

    def _evaluation_sets(self) -> dict[str, Dataset]:
        given = self._source.evaluation_sets
        specs = self._settings.evaluation_sets()
        if "dev" in (*given, *specs) and self._settings.data.dev_fraction:
            raise ConfigError("`dev` and `dev_fraction` both give a dev set. Remove one.")
        opened = {n: self._open_dataset(spec) for n, spec in specs.items() if n not in given}
        return {**opened, **given}

    def _check_frame_order(self, segment: Segment) -> None:
        """RASR shuffles a segment's frames unless told not to, and does not say so."""
        is_checked = self._source.is_rasr and self._settings.checks_frame_order
        if is_checked and self.needs_whole_segments and segment.features.ndim == 2:
            self._frame_order.observe(segment)

    def _train(self, trainer: "Trainer") -> None:
        """The train thread. Its failure wakes the caller, and is raised there."""
        item = None
        try:
            while (item := self._queue.get()) is not None:
                trainer.consume(item)
        except BaseException as error:
            place = " at an epoch's end"
            if isinstance(item, Arrival):
                place = f" at segment {item.segment.name!r}"
            self._queue.fail(_for_the_caller(error, place))


def _for_the_caller(error: BaseException, place: str) -> BaseException:
    """Wraps what is not ours, as a SystemExit in RASR's callback would end it with status 0."""
    if isinstance(error, BridgeError):
        return error
    failure: Exception
    if isinstance(error, MemoryError):
        failure = TrainingError(
            f"Out of memory{place}. Give the job more, or lower `batch_size`. Cause: {error}"
        )
    else:
        failure = RuntimeError(f"The train thread failed: {type(error).__name__}{place}: {error}")
    failure.__cause__ = error
    return failure
