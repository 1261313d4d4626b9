"""Gives each segment that RASR sends its place in an epoch."""

from collections.abc import Callable

from sprint_bridge.nn.data.buffer import Arrival, Cursor, EpochEnd
from sprint_bridge.nn.data.ordering import is_held_out
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.changes import changed_in_mid_epoch
from sprint_bridge.nn.engine.schedule import Schedule, add_to_checksum
from sprint_bridge.rasr.plugin.boundary import unnamed_frames_error
from sprint_bridge.rasr.plugin.order import SegmentOrder
from sprint_bridge.util.errors import ConfigError, TrainingError


class EpochPosition:
    """Knows how far RASR has come: from the `SegmentOrder` if there is one, else by counting.

    `end_epoch` is called at each epoch's end. `scores_held_out_at_once` says that a resumed run
    need not be given the held-out segments again.
    """

    def __init__(
        self,
        schedule: Schedule,
        end_epoch: Callable[[EpochEnd], None],
        scores_held_out_at_once: bool,
    ) -> None:
        self._schedule = schedule
        self._on_epoch_end = end_epoch
        self._scores_held_out_at_once = scores_held_out_at_once
        self._order: SegmentOrder | None = None
        self._epoch = schedule.epochs.start
        self._arrivals = 0
        self._checksum = 0
        # Without names to leave out, what was trained is sent again and dropped by count.
        self._to_drop = schedule.cursor.done

    @property
    def current_name(self) -> str | None:
        return self._order.current_name if self._order else None

    def follow(self, order: SegmentOrder) -> None:
        self._order = order
        if self._schedule.cursor.total is not None:
            self._to_drop = 0  # The order leaves those names out.
        order.attach(self._schedule, self._end_epoch)

    def place(self, segment: Segment, is_whole: bool) -> Arrival | None:
        """Returns None for a segment that was trained on before the run was resumed."""
        if self._schedule.dev_fraction and segment.name is None:
            raise unnamed_frames_error("`dev_fraction` holds segments out by name")
        if self._order is None and self._schedule.rank.count > 1:
            raise ConfigError("Several workers need `python-segment-order = true` in RASR.")
        order = self._schedule.order
        if self._order is None and (order.partitions > 1 or order.repeats > 1):
            key = "partition_epoch" if order.partitions > 1 else "repeat_epoch"
            raise ConfigError(
                f"`{key}` needs `python-segment-order = true` in RASR, which otherwise sends its "
                f"whole corpus once in each run. Set that, or remove `{key}`."
            )
        cursor: Cursor | None = self._count(segment)
        if self._order is not None and is_whole:
            cursor = self._order.arrived()
        elif self._order is not None:
            self._order.note_unnamed_frames()
        held_out = is_held_out(segment.name or "", self._schedule.dev_fraction)
        is_wanted_again = held_out and not self._scores_held_out_at_once
        if cursor is None or (self._arrivals <= self._to_drop and not is_wanted_again):
            return None
        return Arrival(segment, cursor, held_out)

    def end_run(self) -> None:
        """RASR's end is the epoch's end, unless it comes before the order's."""
        if self._order is None:
            self._end_epoch(EpochEnd())
        elif not self._order.is_exhausted:
            raise TrainingError(
                f"RASR ended in epoch {self._epoch}, before it had taken all segments; see its "
                "log. What was trained is saved, and the same command continues."
            )
        elif self._order.last_end is not None:
            self._end_epoch(self._order.last_end)

    def _count(self, segment: Segment) -> Cursor:
        self._arrivals += 1
        if segment.name is not None:  # Mini-batches are cut anew after a restart.
            self._checksum = add_to_checksum(self._checksum, (segment.name, segment.frames))
        if self._arrivals == self._to_drop:
            self._schedule.check_checksum(self._checksum)
        return Cursor(self._arrivals, period=1, checksum=self._checksum)

    def _end_epoch(self, end: EpochEnd) -> None:
        if self._checksum and self._arrivals < self._to_drop:
            raise changed_in_mid_epoch(self._epoch, f"it has shrunk to {self._arrivals} segments")
        self._epoch += 1
        self._arrivals = 0
        self._to_drop = 0
        self._checksum = 0
        self._on_epoch_end(end)
