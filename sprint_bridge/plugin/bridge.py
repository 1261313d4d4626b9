"""The one object that owns a RASR run's config, model and thread."""

import atexit
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.config.settings import Settings
from sprint_bridge.data.segment import Segment
from sprint_bridge.engine.criterion import Verdict
from sprint_bridge.engine.membership import find_membership
from sprint_bridge.engine.plan import make_plan
from sprint_bridge.errors import BridgeError, ConfigError
from sprint_bridge.log import log, log_running_copy
from sprint_bridge.plugin.boundary import one_message
from sprint_bridge.plugin.forwarding import Forwarding
from sprint_bridge.plugin.order import SegmentOrder
from sprint_bridge.plugin.run import Supplier
from sprint_bridge.plugin.schedule import Schedule
from sprint_bridge.plugin.training import HostedTraining
from sprint_bridge.rasr.datasets import segment_lengths


class Handler(Enum):
    TRAIN_THREAD = auto()
    LOCK_STEP = auto()
    FORWARD = auto()
    NOTHING = auto()


_WITH_TARGETS = ("target-alignment", "target-generic", "target-segment-orth", "unsupervised")
_STREAMED = (*_WITH_TARGETS, "python-control")
MODES = {
    **{("train", mode): Handler.TRAIN_THREAD for mode in _STREAMED},
    **{("train", mode): Handler.LOCK_STEP for mode in ("criterion-by-sprint", "lattice")},
    **{
        ("forward", mode): Handler.FORWARD
        for mode in ("forward-only", "criterion-by-sprint", "lattice")
    },
    **{
        ("nop", m): Handler.NOTHING
        for m in (*_STREAMED, "criterion-by-sprint", "lattice", "forward-only")
    },
}


class Bridge:
    def __init__(self) -> None:
        self._order: SegmentOrder | None = None
        self._forwarding: Forwarding | None = None
        self.training: HostedTraining | None = None
        self._started_as: tuple[str, str] | None = None
        self._output_dim = 0

    @property
    def needs_automata(self) -> bool:
        trainer = self.training and self.training.run.trainer
        return bool(trainer and trainer.learner.needs_automata)

    @property
    def needs_gradients(self) -> bool:
        return self.training is not None

    def segment_order(
        self, names: Sequence[str], info: Mapping[str, Mapping[str, float]] | None, config: str
    ) -> Iterator[str]:
        self._forget_aborted_run()
        if not names:
            raise ConfigError("The corpus has no segments. Check RASR's `corpus.file`.")
        schedule = None
        if self.training is not None:
            schedule = self.training.run.schedule
        elif self._started_as is None:
            schedule = _likely_schedule(config)
        self._order = order = SegmentOrder(names, segment_lengths(names, info), schedule)
        if self.training is not None:
            self.training.follow(order)
        return self._reporting(order)

    def start(
        self, config: str, mode: str, host: Supplier, allow_downsampling: bool = False
    ) -> None:
        """Checks `mode` against the action, and loads or builds the model."""
        self._forget_aborted_run()
        if self._started_as is not None:
            if self._started_as == (config, mode) and self.training is None:
                return
            raise ConfigError(
                "RASR started a second `python-trainer`, and their calls cannot be told apart. "
                "Use `python-feature-scorer` for several models in one process."
            )
        settings = Settings.from_option_string(
            config, "forward" if mode == "forward-only" else "train"
        )
        settings.start_logging()
        log_running_copy()
        if (handler := MODES.get((settings.action, mode))) is None:
            modes = ", ".join(m for action, m in MODES if action == settings.action)
            raise ConfigError(
                f"`action:{settings.action}` does not go with RASR's `target-mode` {mode}, only "
                f"with: {modes}. Change one of them."
            )
        self._output_dim = host.output_dim * settings.max_segment_length
        host = replace(
            host, output_dim=self._output_dim, computes_criterion=handler is Handler.LOCK_STEP
        )
        if handler in (Handler.TRAIN_THREAD, Handler.LOCK_STEP):
            self.training = HostedTraining(settings, host, self._order)
        elif self._order is not None:
            self._order.list_once()
        if handler is Handler.FORWARD:
            self._forwarding = Forwarding(settings, host, allow_downsampling)
        self._started_as = (config, mode)

    def feed(self, segment: Segment) -> None:
        self._require_start()
        if self.training is not None:
            self.training.feed(segment)

    def outputs(self, segment: Segment, as_log: bool = False) -> Array:
        """Returns [T, C]. A segment that is not scored gets equal posteriors."""
        self._require_start()
        if self._forwarding is not None:
            return self._forwarding.outputs(segment, as_log)
        if (
            self.training is not None
            and (result := self.training.begin(segment, as_log)) is not None
        ):
            return result
        uniform = np.full((segment.frames, self._output_dim), 1 / self._output_dim, np.float32)
        return np.log(uniform) if as_log else uniform

    def finish(self, verdict: Verdict | None, name: str | None = None) -> None:
        if self.training is not None:
            self.training.finish(verdict, name)

    def close(self) -> None:
        """May come twice, or after a failed start."""
        training, self.training, self._forwarding, self._started_as = (
            self.training,
            None,
            None,
            None,
        )
        self._order = None
        if training is not None:
            training.close()

    def _require_start(self) -> None:
        self._forget_aborted_run()
        if self._started_as is None:
            raise ConfigError("A segment came before `init`, or after `exit` or a failure.")

    def _forget_aborted_run(self) -> None:
        """RASR ends at a failure, but a host in Python may go on."""
        if self.training is not None and self.training.run.is_aborted:
            self.close()

    def _reporting(self, order: SegmentOrder) -> Iterator[str]:
        atexit.unregister(_fail_without_data)
        try:
            yield from order
        except BridgeError as error:
            raise one_message(error) from None
        # The pass may have been RASR's count. If none follows, nothing else would complain.
        is_embedded = sys.argv == [""] and not hasattr(sys, "ps1")
        if is_embedded and not order.was_attached:
            atexit.register(_fail_without_data, order)


def _likely_schedule(config: str) -> Schedule | None:
    """Only a guess until `init`, which takes the lock and may have other options."""
    settings = Settings.from_option_string(config, "train") if config.strip() else Settings(None)
    if settings.action != "train":
        return None
    plan = make_plan(replace(settings.loading, epoch=0), find_membership(settings.device))
    return Schedule.of(settings, plan)


def _fail_without_data(order: SegmentOrder) -> None:
    if not order.was_attached:
        log.error(
            "Nothing was trained: RASR sent none of the segments that were ordered. Raise its "
            "`buffer-size` above the longest segment, and check `corpus.segments` and `trainer`."
        )
        os._exit(1)  # No callback is left to raise in, and RASR would report success.
