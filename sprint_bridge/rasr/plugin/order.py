"""Drives all epochs of one RASR run through `getSegmentList`, and tells where each segment belongs.

RASR pulls the first name before `init`, may pull all names just to count them, and may drop any
name. So this only acts once a run is attached, and only trusts what arrives.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sprint_bridge.nn.data.buffer import Cursor, EpochEnd
from sprint_bridge.nn.engine.schedule import Schedule
from sprint_bridge.rasr.children.datasets import report_absent
from sprint_bridge.util.errors import ConfigError


class SegmentOrder:
    """The names that RASR iterates over. `EpochPosition` asks it where an arrival belongs."""

    def __init__(
        self, names: Sequence[str], lengths: Sequence[float] | None, schedule: Schedule | None
    ) -> None:
        """Without a schedule, each name is yielded once."""
        self._names = names
        self._lengths = lengths
        self._length_of = dict(zip(names, lengths or (), strict=False))
        self._longest = 0.0  # of the segments that have arrived
        self._schedule = schedule
        self._end_epoch: Callable[[EpochEnd], None] | None = None
        self._yields = 0  # names since the start of the run
        self._last_arrival = -1  # in the same count
        self._period = 0  # RASR's `corpus.partition`, as far as the arrivals show it
        self._place: Cursor | None = None  # of the newest name; None if it is only a filler
        self._absent: dict[int, str] = {}  # names that have not arrived, by their number
        self._empty_epoch: int | None = None  # the first that ended before `init`
        self._is_unnamed = False
        self.current_name: str | None = None
        self.last_end: EpochEnd | None = None  # held back while mini-batches may still come
        self.is_exhausted = False

    @property
    def was_attached(self) -> bool:
        return self._end_epoch is not None or self._schedule is None

    def attach(self, schedule: Schedule, end_epoch: Callable[[EpochEnd], None]) -> None:
        """`init` may know better than the file that the order was given, through overrides."""
        self._end_epoch = end_epoch
        schedule.check_resumed(self._names, self._lengths)
        if schedule != self._schedule:
            self._schedule = schedule
            self._place = None
        elif self._empty_epoch is not None:
            raise ConfigError(
                f"Epoch {self._empty_epoch} has no data: RASR sent none of its segments. Its "
                "`buffer-size` must exceed the longest segment, or with mini-batches be smaller "
                "than an epoch."
            )

    def list_once(self) -> None:
        """Makes this one pass over the corpus, for a run that does not train."""
        self._schedule = None

    def arrived(self) -> Cursor | None:
        """Returns the place of the segment that RASR has just sent, or None if it is not wanted."""
        if self._last_arrival >= 0:
            self._period = math.gcd(self._period, self._yields - self._last_arrival)
        self._last_arrival = self._yields
        self._absent.pop(self._yields, None)
        self._longest = max(self._longest, self._length_of.get(self.current_name or "", 0))
        return self._place and replace(self._place, period=self._period)

    def note_unnamed_frames(self) -> None:
        self._is_unnamed = True
        self._period = 1

    def __iter__(self) -> Iterator[str]:
        """Starts over whenever `init` changes the schedule."""
        done: set[str] = set()
        while (schedule := self._schedule) is not None:
            for name, place in self._places(schedule):
                self._yields += 1
                self.current_name = name
                self._place = place
                if place is not None:
                    self._absent[self._yields] = name
                yield name
                if self._schedule is not schedule:
                    done = {name}
                    break
            if self._schedule is schedule:
                break
        if self._schedule is None:
            yield from (name for name in self._names if name not in done)
        self.is_exhausted = True

    def _places(self, schedule: Schedule) -> Iterator[tuple[str, Cursor | None]]:
        self._absent.clear()
        if schedule.is_empty:
            # One segment makes RASR call `init`, whose options may ask for more epochs.
            yield from ((name, None) for name in self._names if not self.was_attached)
        for epoch in schedule.epochs:
            order = schedule.epoch(epoch, self._names, self._lengths)
            names = [self._names[index] for index in order.indices]
            start = 0
            if epoch == schedule.epochs.start:
                # Before `attach` has checked it, the cursor may lie beyond a changed epoch.
                start = min(schedule.cursor.done, len(names)) if schedule.cursor.total else 0
                yield from ((name, None) for name in self._fillers(schedule.cursor, names, start))
            before = self._yields - start
            for index in range(start, len(names)):
                yield names[index], order.cursor(index + 1, before)
            self._finish_epoch(epoch, epoch == schedule.epochs[-1])

    def _fillers(self, cursor: Cursor, names: Sequence[str], start: int) -> Iterator[str]:
        """Yields names whose segments are dropped, until `corpus.partition` is in the phase of the
        run that is resumed. In mid-epoch at least one arrives, so that `init` is called.
        """
        self._period = math.gcd(self._period, cursor.period)
        for_init = 1 if start else 0
        behind = cursor.yields_before_epoch + start - self._yields - for_init
        count = behind % cursor.period if cursor.period else max(behind, 0)
        return iter([names[max(start - 1, 0)]] * (count + for_init))

    def _finish_epoch(self, epoch: int, is_last: bool) -> None:
        period = self._period or 1
        absent = [n for at, n in self._absent.items() if (at - self._last_arrival) % period == 0]
        absent = [] if self._is_unnamed else absent
        self._absent.clear()
        if self._end_epoch is None:
            self._empty_epoch = self._empty_epoch or epoch
            return
        if absent and not report_absent(absent, self._length_of, self._longest):
            absent = []
        end = EpochEnd(Cursor(0, None, self._yields, self._period), len(absent))
        if is_last and self._is_unnamed:
            self.last_end = end
        else:
            self._end_epoch(end)
