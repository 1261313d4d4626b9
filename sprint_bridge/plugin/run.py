"""One training run from lock to last checkpoint, whoever supplies the segments."""

import atexit
import contextlib
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sprint_bridge.config.settings import Settings
from sprint_bridge.data.buffer import Arrival, Item
from sprint_bridge.data.dataset import Dataset
from sprint_bridge.data.frame_order import FrameOrderCheck
from sprint_bridge.data.frontend import check_input_dim
from sprint_bridge.data.segment import Segment
from sprint_bridge.data.targets import load_vocabularies
from sprint_bridge.engine.changes import check_unchanged
from sprint_bridge.engine.membership import find_membership
from sprint_bridge.engine.plan import Plan, make_plan
from sprint_bridge.engine.store import Store, known_history
from sprint_bridge.errors import BridgeError, ConfigError
from sprint_bridge.graph.stages import NetworkStages
from sprint_bridge.graph.weights import stored_graph
from sprint_bridge.log import log
from sprint_bridge.plugin.schedule import Schedule
from sprint_bridge.plugin.train_thread import TrainThread
from sprint_bridge.rasr.datasets import open_dataset
from sprint_bridge.rasr.pool import Pool
from sprint_bridge.scoring.loading import host_streams
from sprint_bridge.signals import on_stop_signals, print_stacks_on_sigusr1

if TYPE_CHECKING:
    from sprint_bridge.engine.lock_step import LockStep
    from sprint_bridge.engine.trainer import Trainer


@dataclass(frozen=True)
class Supplier:
    """What is known about where the segments come from. Zero is an unknown dimension."""

    input_dim: int = 0
    output_dim: int = 0
    gpu: int = -1
    is_rasr: bool = True
    computes_criterion: bool = False
    exports_automata: bool = False
    evaluation_sets: Mapping[str, Dataset] = field(default_factory=dict)


class TrainingRun:
    def __init__(self, settings: Settings, supplier: Supplier) -> None:
        settings.check_for_training()
        self._settings, self._supplier = settings, supplier
        self.trainer: Trainer | None = None  # None if all epochs are trained already
        self.lock_step: LockStep | None = None
        self.is_aborted = False
        self._thread: TrainThread | None = None
        self._stop = threading.Event()
        self._frame_order = FrameOrderCheck()
        self._resources = contextlib.ExitStack()
        with self.aborting_on_error():
            self._start()

    def put(self, item: Item) -> None:
        with self.aborting_on_error():
            if isinstance(item, Arrival):
                self.check(item.segment)
            if self._thread is not None:
                self._thread.put(item)
            elif self.lock_step is not None and self.trainer is not None:
                self.lock_step.finish(None)
                self.trainer.consume(item)

    def check(self, segment: Segment, is_whole: bool = False) -> None:
        """Catches what RASR does in silence to the frames of a network that uses context."""
        if self.trainer is None or not self._supplier.is_rasr:
            return
        learner = self.trainer.learner
        frontend, layout = learner.network.graph.frontend, learner.layout
        uses_context = (
            learner.network.uses_context or max(frontend.window, frontend.context_window) > 1
        )
        # RASR's own frame-wise criteria take frames in any order.
        if not uses_context and (not layout.whole_segments or self._supplier.computes_criterion):
            return
        if segment.name is None and not is_whole:
            raise unnamed_frames_error("the network or its loss needs whole segments")
        if self._settings.checks_frame_order and segment.features.ndim == 2:
            self._frame_order.observe(segment)

    def drain(self) -> None:
        """Trains on all that was put, and lets go of everything."""
        with self.aborting_on_error():
            if self._thread is not None:
                self._thread.drain()
            if self.trainer is not None:
                self.trainer.team.sum([0])  # No worker leaves while another still needs it.
        self._resources.close()

    def abort(self) -> None:
        """Saves what has been trained as an unfinished epoch, and lets go of everything."""
        trainer, self.trainer, self.is_aborted = self.trainer, None, True
        try:
            if (self._thread is None or self._thread.abort()) and trainer is not None:
                trainer.save_before_failure()
        except BridgeError as error:
            log.error("%s", error)
        finally:
            self._resources.close()

    @contextlib.contextmanager
    def aborting_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.abort()
            raise

    def _start(self) -> None:
        settings, resources = self._settings, self._resources
        print_stacks_on_sigusr1()
        resources.enter_context(on_stop_signals(lambda _: self._stop.set()))
        membership = find_membership(settings.device)
        store = None
        if membership.is_chief:
            store = resources.enter_context(contextlib.closing(Store(settings)))
        plan = make_plan(settings.loading, membership)
        self.schedule, self.history = Schedule.of(settings, plan), known_history(settings, plan)
        if store and plan.checkpoint and plan.continues:
            store.save_records(plan.checkpoint, self.history)
        if self.schedule.is_empty:
            log.info("Epoch %d is trained already. Raise `num_epochs` to go on.", plan.epoch - 1)
            return
        self.trainer = trainer = self._make_trainer(plan, store)
        if store:  # Not earlier, as the other workers may still have been making their plans.
            for path, reason in plan.passed_over.items():
                store.set_aside(path, reason)
        if self._supplier.computes_criterion:
            from sprint_bridge.engine.lock_step import LockStep

            self.lock_step = LockStep(trainer)
        else:
            self._thread = TrainThread(trainer.consume, settings.data.buffer_bytes)
        atexit.register(self.abort)  # After a critical error RASR calls nothing else.
        resources.callback(atexit.unregister, self.abort)

    def _make_trainer(self, plan: Plan, store: Store | None) -> "Trainer":
        settings, supplier = self._settings, self._supplier
        streams = host_streams(settings, supplier.input_dim, supplier.output_dim)
        stored = stored_graph(plan.checkpoint)
        if stored and plan.takes_what_fits and not settings.network.from_checkpoint:
            stored = None
        stages = NetworkStages(
            settings.network, streams, load_vocabularies(settings.vocabularies), stored
        )
        graph = stages.graph(plan.epoch)
        if plan.checkpoint and plan.continues:
            check_unchanged(settings, plan, stages.graph(plan.checkpoint.position.epoch))
        if supplier.input_dim and settings.transform is None:
            check_input_dim(supplier.input_dim, graph.frontend, graph.input_dim, "RASR")
        for limits in (settings.data.train_batches, settings.data.eval_batches):
            for key in limits.max_lengths.keys() - {"", "data", "classes", *graph.streams}:
                log.warning("`max_seq_length` names `%s`, which is no input or target.", key)
        classes = graph.streams.get("classes")
        if supplier.output_dim > 0 and classes and classes.dim != supplier.output_dim:
            raise ConfigError(
                f"RASR has {supplier.output_dim} classes, but `num_outputs` gives {classes.dim}. "
                "Change it, or RASR's `trainer-output-dimension`."
            )
        specs = settings.evaluation_sets().items()
        sets = {
            name: open_dataset(spec) for name, spec in specs if name not in supplier.evaluation_sets
        }
        sets |= supplier.evaluation_sets
        if "dev" in sets and settings.data.dev_fraction:
            raise ConfigError("`dev` and `dev_fraction` both give a dev set. Remove one.")

        from sprint_bridge.backends.tensorflow.devices import set_up
        from sprint_bridge.engine.team import Team
        from sprint_bridge.engine.trainer import Surroundings, Trainer

        placement, membership = set_up(settings.device, supplier.gpu), self.schedule.membership
        team = Team(placement, membership, settings.device.worker_timeout_seconds)
        self._resources.callback(team.close)
        worker = f" as worker {membership.index} of {membership.count}" * (membership.count > 1)
        log.info("Training%s: %s.", worker, placement)
        if plan.path:
            place = f", after {plan.cursor.done} segments" * bool(plan.cursor.done)
            log.info("Starting epoch %d from %s%s.", plan.epoch, plan.path, place)
        is_served = supplier.computes_criterion or (supplier.exports_automata and not sets)
        source = "RASR" if supplier.is_rasr else "data"
        around = Surroundings(
            store, self.history, self._stop, None if is_served else Pool, sets, source
        )
        trainer = Trainer(settings, plan, stages, team, around)
        self._resources.callback(trainer.close)
        return trainer


def unnamed_frames_error(reason: str) -> ConfigError:
    return ConfigError(
        f"RASR sent a mini-batch of frames without a segment name, but {reason}. "
        "Set `buffer-type = utterance` and `shuffle = false` in RASR's config."
    )
