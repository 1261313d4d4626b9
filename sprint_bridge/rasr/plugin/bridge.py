"""The one object that owns a RASR run."""

import atexit
import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.buffer import Arrival
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.schedule import Schedule
from sprint_bridge.nn.engine.session import TrainingSession
from sprint_bridge.nn.engine.source import DataSource
from sprint_bridge.nn.engine.sprint_loss import ExternalGradient
from sprint_bridge.nn.engine.start_point import find_start_point
from sprint_bridge.nn.engine.worker_rank import find_worker_rank
from sprint_bridge.rasr.children.datasets import open_dataset, segment_lengths
from sprint_bridge.rasr.children.pool import ChildPool
from sprint_bridge.rasr.plugin.boundary import one_message, unnamed_frames_error
from sprint_bridge.rasr.plugin.forwarding import Forwarding
from sprint_bridge.rasr.plugin.order import SegmentOrder
from sprint_bridge.rasr.plugin.position import EpochPosition
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import BridgeError, ConfigError
from sprint_bridge.util.log import log, log_running_copy


class Handler(Enum):
    """What becomes of the segments that RASR sends."""

    TRAIN_THREAD = auto()
    LOCK_STEP = auto()
    FORWARD = auto()
    NOTHING = auto()


_WITH_TARGETS = ("target-alignment", "target-generic", "target-segment-orth")
_STREAMED = (*_WITH_TARGETS, "unsupervised", "python-control")
_WITH_CRITERION = ("criterion-by-sprint", "lattice")
MODES = {
    **{("train", mode): Handler.TRAIN_THREAD for mode in _STREAMED},
    **{("train", mode): Handler.LOCK_STEP for mode in _WITH_CRITERION},
    **{("forward", mode): Handler.FORWARD for mode in ("forward-only", *_WITH_CRITERION)},
    **{("nop", mode): Handler.NOTHING for mode in (*_STREAMED, *_WITH_CRITERION, "forward-only")},
}


class Bridge:
    """Takes RASR's calls from the callbacks, and passes them on as `MODES` says."""

    def __init__(self) -> None:
        self._started_as: tuple[str, str] | None = None  # config and mode
        self._order: SegmentOrder | None = None
        self._forwarding: Forwarding | None = None
        self._session: TrainingSession | None = None
        self._position: EpochPosition  # along with the session
        self._output_dim = 0

    @property
    def needs_automata(self) -> bool:
        return self._session is not None and self._session.needs_automata

    @property
    def needs_gradients(self) -> bool:
        return self._session is not None

    def segment_order(
        self, names: Sequence[str], info: Mapping[str, Mapping[str, float]] | None, config: str
    ) -> Iterator[str]:
        if not names:
            raise ConfigError("The corpus has no segments. Check RASR's `corpus.file`.")
        schedule = None if self._started_as else _likely_schedule(config)
        self._order = SegmentOrder(names, segment_lengths(names, info), schedule)
        if self._session is not None:
            with self._aborting_on_error():
                self._position.follow(self._order)
        return self._names_of(self._order)

    def start(
        self, config: str, mode: str, source: DataSource, allow_downsampling: bool = False
    ) -> None:
        """Checks `mode` against the action, and loads or builds the model."""
        if self._started_as is not None:
            if self._started_as == (config, mode) and self._session is None:
                return
            raise ConfigError(
                "RASR started a second `python-trainer`, and their calls cannot be told apart. "
                "Use `python-feature-scorer` for several models in one process."
            )
        default_action = "forward" if mode == "forward-only" else "train"
        settings = Settings.from_option_string(config, default_action)
        settings.start_logging()
        log_running_copy()
        handler = _handler(settings.action, mode)
        self._output_dim = source.output_dim * settings.max_segment_length
        is_lock_step = handler is Handler.LOCK_STEP
        source = replace(source, output_dim=self._output_dim, computes_criterion=is_lock_step)
        if handler in (Handler.TRAIN_THREAD, Handler.LOCK_STEP):
            session = TrainingSession(settings, source, open_dataset, ChildPool)
            self._session = session
            self._position = EpochPosition(session.schedule, session.put, is_lock_step)
            if self._order is not None:
                with self._aborting_on_error():
                    self._position.follow(self._order)
        elif self._order is not None:
            self._order.list_once()
        if handler is Handler.FORWARD:
            self._forwarding = Forwarding(settings, source, allow_downsampling)
        self._started_as = (config, mode)

    def feed(self, segment: Segment) -> None:
        self._require_start()
        if self._session is not None:
            with self._aborting_on_error():
                if arrival := self._placed(self._session, segment, segment.name is not None):
                    self._session.put(arrival)

    def outputs(self, segment: Segment, as_log: bool = False) -> Array:
        """Returns [T, C]. A segment that is not scored gets equal posteriors.

        `as_log` is for lattices, whose segments are whole although they come without a name.
        """
        self._require_start()
        if self._forwarding is not None:
            return self._forwarding.outputs(segment, as_log)
        if self._session is not None:
            if as_log:
                segment = segment.replace(name=self._position.current_name)
            with self._aborting_on_error():
                arrival = self._placed(self._session, segment, as_log or segment.name is not None)
                if arrival and (result := self._session.begin(arrival, as_log)) is not None:
                    return result
        uniform = np.full((segment.frames, self._output_dim), 1 / self._output_dim, np.float32)
        return np.log(uniform) if as_log else uniform

    def finish(self, gradient: ExternalGradient | None, name: str | None = None) -> None:
        if self._session is not None:
            with self._aborting_on_error():
                self._session.finish(gradient, name)

    def close(self) -> None:
        """May come twice, or after a failure."""
        if self._session is not None:
            with self._aborting_on_error():
                if self._session.is_training:
                    self._position.end_run()
                self._session.close()
        self._forget_run()

    def _placed(self, session: TrainingSession, segment: Segment, is_whole: bool) -> Arrival | None:
        if not is_whole and session.needs_whole_segments:
            raise unnamed_frames_error("the network or its loss needs whole segments")
        return self._position.place(segment, is_whole) if session.is_training else None

    def _require_start(self) -> None:
        if self._started_as is None:
            raise ConfigError("A segment came before `init`, or after `exit` or a failure.")

    @contextlib.contextmanager
    def _aborting_on_error(self) -> Iterator[None]:
        """RASR ends at a failure, but a host in Python may go on and start another run."""
        try:
            yield
        except (Exception, KeyboardInterrupt):
            session = self._session
            self._forget_run()
            if session is not None:
                session.abort()
            raise

    def _forget_run(self) -> None:
        self._started_as = None
        self._order = None
        self._forwarding = None
        self._session = None

    def _names_of(self, order: SegmentOrder) -> Iterator[str]:
        atexit.unregister(_fail_without_data)
        try:
            with self._aborting_on_error():
                yield from order
        except BridgeError as error:
            raise one_message(error) from None
        # The pass may have been RASR's count. If none follows, nothing else would complain.
        is_embedded = sys.argv == [""] and not hasattr(sys, "ps1")
        if is_embedded and not order.was_attached:
            atexit.register(_fail_without_data, order)


def _handler(action: str, mode: str) -> Handler:
    if (action, mode) not in MODES:
        modes = ", ".join(other for known, other in MODES if known == action)
        raise ConfigError(
            f"`action:{action}` does not go with RASR's `target-mode` {mode}, only with: {modes}. "
            "Change one of them."
        )
    return MODES[action, mode]


def _likely_schedule(config: str) -> Schedule | None:
    """Only a guess until `init`, which takes the lock and may have other options."""
    settings = Settings.from_option_string(config, "train") if config.strip() else Settings(None)
    if settings.action != "train":
        return None
    start = find_start_point(replace(settings.loading, epoch=0), find_worker_rank(settings.device))
    return Schedule.of(settings, start)


def _fail_without_data(order: SegmentOrder) -> None:
    if not order.was_attached:
        log.error(
            "Nothing was trained: RASR sent none of the segments that were ordered. Raise its "
            "`buffer-size` above the longest segment, and check `corpus.segments` and `trainer`."
        )
        os._exit(1)  # No callback is left to raise in, and RASR would report success.
