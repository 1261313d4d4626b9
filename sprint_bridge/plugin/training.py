"""Training with RASR as the host: gives each segment that arrives its place in an epoch."""

from sprint_bridge.arrays import Array
from sprint_bridge.config.settings import Settings
from sprint_bridge.data.buffer import Arrival, Cursor, EpochEnd
from sprint_bridge.data.ordering import is_held_out
from sprint_bridge.data.segment import Segment
from sprint_bridge.engine.changes import changed_in_mid_epoch
from sprint_bridge.engine.criterion import Verdict
from sprint_bridge.errors import ConfigError, TrainingError
from sprint_bridge.plugin.order import SegmentOrder
from sprint_bridge.plugin.run import Supplier, TrainingRun, unnamed_frames_error
from sprint_bridge.plugin.schedule import add_to_checksum


class HostedTraining:
    def __init__(self, settings: Settings, supplier: Supplier, order: SegmentOrder | None) -> None:
        self.run = run = TrainingRun(settings, supplier)
        self._dev_fraction = settings.data.dev_fraction
        self._order: SegmentOrder | None = None
        self._arrivals = self._checksum = 0
        # Without names to leave out, what was trained is sent again and dropped by count.
        self._trained = run.schedule.cursor.done
        if order is not None:
            self.follow(order)

    @property
    def is_running(self) -> bool:
        return self.run.trainer is not None

    def follow(self, order: SegmentOrder) -> None:
        self._order = order
        self._trained *= self.run.schedule.cursor.total is None
        with self.run.aborting_on_error():
            order.attach(self.run.schedule, self._end_epoch)

    def feed(self, segment: Segment) -> None:
        if arrival := self._placed(segment, is_whole=segment.name is not None):
            self.run.put(arrival)

    def begin(self, segment: Segment, for_lattice: bool) -> Array | None:
        """Returns outputs or log scores [T, C], or None for a segment that is not trained on."""
        if for_lattice and self._order is not None:
            segment = segment.replace(name=self._order.current_name)
        arrival = self._placed(segment, is_whole=for_lattice or segment.name is not None)
        if arrival is None or self.run.lock_step is None:
            return None
        with self.run.aborting_on_error():
            self.run.check(segment, is_whole=for_lattice)
            return self.run.lock_step.begin(arrival, for_lattice)

    def finish(self, verdict: Verdict | None, name: str | None = None) -> None:
        if self.run.lock_step is not None and self.is_running:
            with self.run.aborting_on_error():
                self.run.lock_step.finish(verdict, name)

    def close(self) -> None:
        """RASR's end is the epoch's end, unless it comes before the order's."""
        if self.run.is_aborted:
            return  # The failure has been raised already.
        order, trainer = self._order, self.run.trainer
        if trainer is not None and order is not None and not order.is_exhausted:
            self.run.abort()
            raise TrainingError(
                f"RASR ended in epoch {trainer.epoch}, before it had taken all segments; see its "
                "log. What was trained is saved, and the same command continues."
            )
        if trainer is not None and (end := order.last_end if order else EpochEnd()):
            self._end_epoch(end)
        self.run.drain()

    def _end_epoch(self, end: EpochEnd) -> None:
        self._check_all_came_again()
        self._arrivals = self._trained = self._checksum = 0
        self.run.put(end)

    def _check_all_came_again(self) -> None:
        if self._checksum and self._arrivals < self._trained:
            with self.run.aborting_on_error():
                change = f"it has shrunk to {self._arrivals} segments"
                raise changed_in_mid_epoch(self.run.schedule.epochs.start, change)

    def _placed(self, segment: Segment, is_whole: bool) -> Arrival | None:
        if not self.is_running:
            return None
        with self.run.aborting_on_error():
            if self._dev_fraction and segment.name is None:
                raise unnamed_frames_error("`dev_fraction` holds segments out by name")
            if self._order is None and self.run.schedule.membership.count > 1:
                raise ConfigError("Several workers need `python-segment-order = true` in RASR.")
        held_out = is_held_out(segment.name or "", self._dev_fraction)
        self._arrivals += 1
        if segment.name is not None:  # Mini-batches are cut anew after a restart.
            self._checksum = add_to_checksum(self._checksum, (segment.name, segment.frames))
        if self._arrivals == self._trained:
            with self.run.aborting_on_error():
                self.run.schedule.check_checksum(self._checksum)
        cursor: Cursor | None = Cursor(self._arrivals, period=1, checksum=self._checksum)
        if self._order is not None and is_whole:
            cursor = self._order.arrived()
        elif self._order is not None:
            self._order.note_unnamed_frames()
        # The train thread scores held-out segments at the epoch's end, so it needs them again.
        is_new = self._arrivals > self._trained or (held_out and self.run.lock_step is None)
        return Arrival(segment, cursor, held_out) if cursor and is_new else None
