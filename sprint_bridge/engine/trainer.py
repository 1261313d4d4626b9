"""The epoch loop. It is pushed one item at a time, by a thread or by the host's own calls."""

import inspect
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sprint_bridge.config.datasets import PoolSettings
from sprint_bridge.config.python_config import user_code
from sprint_bridge.config.settings import Settings
from sprint_bridge.data.batching import Batcher
from sprint_bridge.data.buffer import Arrival, Cursor, EpochEnd, Item
from sprint_bridge.data.dataset import Dataset
from sprint_bridge.engine import evaluation
from sprint_bridge.engine.changes import order_options
from sprint_bridge.engine.criterion import Helpers
from sprint_bridge.engine.demands import helper_options
from sprint_bridge.engine.learner import Learner
from sprint_bridge.engine.learning_rate import learning_rate, report_unknown_measure
from sprint_bridge.engine.plan import Plan
from sprint_bridge.engine.report import EpochReport, listed_skips
from sprint_bridge.engine.runner import Runner
from sprint_bridge.engine.scores import Scoreboard
from sprint_bridge.engine.start import carry_over, load_start
from sprint_bridge.engine.store import Store
from sprint_bridge.engine.team import Team
from sprint_bridge.errors import Stopped, TrainingError
from sprint_bridge.formats.checkpoint import Checkpoint, Position
from sprint_bridge.formats.learning_rates import EpochRecord, History
from sprint_bridge.formats.message import encode
from sprint_bridge.formats.prior import floored, log_normalised, read_log_prior
from sprint_bridge.graph.stages import NetworkStages
from sprint_bridge.log import log


@dataclass(frozen=True)
class Surroundings:
    """What the caller provides besides the training data."""

    store: Store | None
    history: History  # of the earlier epochs; the trainer adds to it
    stop: threading.Event  # once it is set, training saves and raises `Stopped`
    open_helpers: Callable[[PoolSettings], Helpers] | None = None
    evaluation_sets: Mapping[str, Dataset] = field(default_factory=dict)
    source: str = "RASR"


class Trainer:
    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        stages: NetworkStages,
        team: Team,
        around: Surroundings,
    ) -> None:
        self._settings, self._stages, self.team, self._around = settings, stages, team, around
        self.epoch, self.history = plan.epoch, around.history
        start = plan.checkpoint
        described = start.description if start and plan.continues else None
        self._speakers: list[str] = list((described or {}).get("speakers", []))
        self._log_prior = start.log_prior if start else None
        self._held_out = evaluation.HeldOut()
        self._helpers: Helpers | None = None
        self._build()
        is_new_stage = bool(
            start
            and plan.continues
            and start.position.epoch < self.epoch
            and stages.graph(self.epoch - 1) != self.learner.network.graph
        )
        load_start(self.learner, plan, settings.loading, is_new_stage)
        self._begin_epoch(plan.cursor, plan.state)
        if not is_new_stage:
            self._fill_in_dev_scores(plan)
        if around.store:
            around.store.save_start(lambda: self._checkpoint(self.epoch - 1, True))

    @property
    def learner(self) -> Learner:
        return self.runner.learner

    def consume(self, item: Item) -> None:
        if isinstance(item, EpochEnd):
            self._end_epoch(item)
            return
        with self.report.busy():
            self._accept(item)
            while self.batcher.has_batch():
                self._step()
        self.report.show(self.cursor, self.boards["train"])

    def checkpoint_if_due(self, has_data: bool = True) -> bool:
        """Saves, or saves and stops, if any worker asks for it. Returns whether any has data."""
        is_due = time.monotonic() - self._saved_at >= self._settings.saving.every_seconds
        votes = self.team.sum([has_data, self._around.stop.is_set(), is_due and self._has_news])
        if (votes[1] or votes[2]) and self.runner.is_settled:
            self._save_progress()
            if votes[1]:
                raise self._stopped()
        return bool(votes[0])

    def save_before_failure(self) -> None:
        """Keeps what has been trained, if the failure came between two steps."""
        alone = self.team.membership.count == 1
        if alone and self.is_between_steps and self.runner.is_settled and self._has_news:
            self._save_progress()

    def close(self) -> None:
        self.report.close()
        self._held_out.close()
        if self._helpers is not None:
            self._helpers.close()

    @property
    def _has_news(self) -> bool:
        return self.learner.step != self._saved_step

    def _build(self) -> None:
        settings = self._settings
        learner = Learner(settings, self._stages.graph(self.epoch), self.team, self._speakers)
        options = helper_options(learner.network)
        if options and self._around.open_helpers and self._helpers is None:
            self._helpers = self._around.open_helpers(PoolSettings.read(options))
        prior = None
        if learner.criterion and learner.criterion.prior_scale:
            if settings.scorer.prior_file:
                classes = learner.network.sample(learner.network.graph.output).dim
                self._log_prior = read_log_prior(settings.scorer.prior_file, classes)
            prior = None if self._log_prior is None else floored(self._log_prior, "The prior")
        self.runner = Runner(
            learner, settings.data, self._helpers, prior, settings.overlaps_criterion
        )

    def _begin_epoch(self, cursor: Cursor, state: Mapping[str, Any]) -> None:
        settings, learner = self._settings, self.learner
        learner.epoch = self.epoch
        self._set_rate()
        self.cursor = cursor
        self.batcher = Batcher(
            settings.data.train_batches, learner.layout, settings.seed, self.epoch
        )
        self.boards = {"train": Scoreboard()}
        if "batcher" in state:
            self.batcher.restore(state["batcher"])
            self.boards = {name: Scoreboard.from_message(b) for name, b in state["boards"].items()}
        self.report = EpochReport(self.epoch, cursor, self.boards["train"], self._around.source)
        self.is_between_steps = True
        self._saved_at, self._saved_step = time.monotonic(), learner.step
        if hook := settings.epoch_hook:
            offered = {"epoch": self.epoch, "learning_rate": learner.rate}
            parameters = inspect.signature(hook).parameters
            takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
            with user_code("`init_train_epoch_posthook`"):
                hook(**{k: v for k, v in offered.items() if takes_all or k in parameters})

    def _set_rate(self) -> None:
        pretrain = self._stages.pretrain_epoch_count
        self.learner.rate = learning_rate(self._settings.rates, self.history, self.epoch, pretrain)

    def _accept(self, arrival: Arrival) -> None:
        if arrival.held_out:
            # The cursor stays, so that a resumed run is sent these segments again.
            self._held_out.add(arrival.segment)
            return
        if segment := self.runner.prepared(arrival.segment, self.boards["train"]):
            self.batcher.add(segment, self.boards["train"].skips)
        self.cursor = arrival.cursor

    def _step(self) -> bool:
        """Trains on the next batch, if any worker has one."""
        has_batch = self.batcher.has_batch(draining=True)
        if not self.checkpoint_if_due(has_batch):
            return False
        self.is_between_steps = False
        self.runner.train(self.batcher.pop() if has_batch else [], self.boards["train"])
        self.is_between_steps = True
        return True

    def _end_epoch(self, end: EpochEnd) -> None:
        with self.report.busy():
            self.batcher.flush()
            while self._step():
                pass
            self.is_between_steps = False
            self.runner.settle()
        if self._around.evaluation_sets or self._settings.data.dev_fraction:
            self._save_progress()  # A failure in evaluation then costs no training.
        trained = self.boards["train"]
        if end.never_arrived:
            trained.skips["never arrived"] += end.never_arrived
        trained.skips = evaluation.over_all_workers(
            Scoreboard(skips=trained.skips), self.team
        ).skips
        if not trained.frames:
            raise TrainingError(
                f"Epoch {self.epoch} has no data; skipped: {listed_skips(trained) or 'none'}. "
                "Check RASR's `buffer-size` and `corpus.segments`, and `max_seq_length`."
            )
        self._evaluate(self.boards)
        scores = {
            k: v for name, board in self.boards.items() for k, v in board.scores(name).items()
        }
        self.history[self.epoch] = EpochRecord(self.learner.rate, scores)
        report_unknown_measure(self._settings.rates, scores)
        # A criterion that divides by a prior trains the network for that one.
        if len(trained.posterior_sum) > 1 and self.runner.log_prior is None:
            self._log_prior = log_normalised(trained.posterior_sum)
        checkpoint = self._checkpoint(self.epoch, True, end.next_cursor.to_state())
        if self._around.store:
            self._around.store.save_epoch(checkpoint, self._stages.is_pretrain(self.epoch))
        self.report.finish(self.history[self.epoch], self.boards)
        self.epoch += 1
        if self.epoch <= self._settings.loading.last_epoch:
            if self._stages.graph(self.epoch) != self.learner.network.graph:
                self._build()
                carry_over(self.learner, checkpoint)
            self._begin_epoch(end.next_cursor, {})

    def _evaluate(self, boards: dict[str, Scoreboard]) -> None:
        def check_stop() -> None:
            if self._around.stop.is_set():
                raise self._stopped()

        sets = {
            name: evaluation.own_segments(
                dataset.of_epoch(self.learner.epoch), self.team.membership
            )
            for name, dataset in self._around.evaluation_sets.items()
        }
        if self._settings.data.dev_fraction and "train" in boards:
            sets["dev"] = self._held_out.drain()
        for name, segments in sets.items():
            board = boards.setdefault(name, Scoreboard())
            self.runner.evaluate(evaluation.interruptible(segments, check_stop), board)
            boards[name] = evaluation.over_all_workers(board, self.team)
            if not boards[name].frames:
                log.warning("No segment of `%s` was scored. Check it, or `dev_fraction`.", name)

    def _fill_in_dev_scores(self, plan: Plan) -> None:
        """Scores the loaded epoch if its job ended before that, as RETURNN's can."""
        record = self.history.get(self.epoch - 1)
        if not (plan.continues and record and "batcher" not in plan.state):
            return
        if any(
            not any(k.startswith(name) for k in record.scores)
            for name in self._around.evaluation_sets
        ):
            boards: dict[str, Scoreboard] = {}
            self._evaluate(boards)
            for name, board in boards.items():
                record.scores |= board.scores(name)
            self._set_rate()

    def _save_progress(self) -> None:
        boards = {name: board.to_message() for name, board in self.boards.items()}
        state = self.cursor.to_state() | {"batcher": self.batcher.state(), "boards": boards}
        state["order_options"] = order_options(self._settings)
        checkpoint = self._checkpoint(self.epoch, False, state)
        if self._around.store:
            self._around.store.save_progress(checkpoint)
        self._saved_at, self._saved_step = time.monotonic(), self.learner.step

    def _checkpoint(
        self, epoch: int, finished: bool, state: Mapping[str, Any] | None = None
    ) -> Checkpoint:
        learner = self.learner
        return Checkpoint(
            learner.network.describe() | {"speakers": self._speakers},
            learner.network.weights(),
            Position(epoch, finished, learner.step),
            self._log_prior,
            learner.state(),
            self.history,
            [] if state is None else self.team.gather(encode(state)),
        )

    def _stopped(self) -> Stopped:
        return Stopped(
            f"Stopped on request in epoch {self.epoch}, after step {self.learner.step}. "
            "The same command continues from here."
        )
