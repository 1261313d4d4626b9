"""Tells how far a build has come, and how long the rest will take at the speed seen so far."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sprint_bridge.speech.building.jobs import Show
from sprint_bridge.speech.building.stage import Stage
from sprint_bridge.util.log import log, printable

build_log = log.getChild("build")

_SECONDS_BETWEEN_LINES = 30
_MIN_ESTIMATED_MINUTES = 5
_SECONDS_TO_JUDGE = 10  # Before that, a stage's start-up hides its speed.


class BuildProgress:
    """Turns the stages' costs into seconds by the speed of the latest stage of each kind.

    A kind that has not run yet gets the mean speed of all so far.
    """

    def __init__(self, stages: Mapping[str, Stage[Any]]) -> None:
        self._stages = stages  # A stage that has not started may still be replaced.
        self._left = list(stages)
        self._has_estimated = False
        self._seconds_per_cost: dict[str, float] = {}
        self._seconds_so_far = self._cost_so_far = 0.0
        self._start = self._last_line = time.monotonic()

    def skip(self, name: str, reason: str) -> None:
        build_log.info("%s: %s.", self._title(name), reason)
        self._left.remove(name)

    def restoring(self, name: str) -> Show:
        """Announces that a finished stage makes its caches again, and shows how far that is."""
        build_log.info("%s: making its removed caches again.", self._title(name))
        self._last_line = time.monotonic()

        def show(done: float) -> None:
            if (now := time.monotonic()) - self._last_line >= _SECONDS_BETWEEN_LINES:
                self._last_line = now
                build_log.info("%s: %.0f %%.", self._title(name), 100 * done)

        return show

    @contextlib.contextmanager
    def running(self, name: str) -> Iterator[None]:
        minutes = sum(self._stages[one].cost() for one in self._left) / 60
        if not self._has_estimated and minutes >= _MIN_ESTIMATED_MINUTES:
            build_log.info("This may take about %.0f min of one core.", minutes)
        self._has_estimated = True
        build_log.info("%s.", self._title(name))
        self._start = self._last_line = time.monotonic()
        self._first: tuple[float, float] | None = None
        yield
        self._left.remove(name)
        stage = self._stages[name]
        if (seconds := time.monotonic() - self._start) >= _SECONDS_TO_JUDGE:
            self._seconds_per_cost[stage.kind] = seconds / stage.cost()
            self._seconds_so_far += seconds
            self._cost_so_far += stage.cost()

    def show(self, done: float) -> None:
        """Takes the share of the running stage that is done. A resumed one starts above zero."""
        now = time.monotonic()
        self._first = first_time, first_done = self._first or (now, done)
        if now - self._last_line < _SECONDS_BETWEEN_LINES or done <= first_done:
            return
        self._last_line = now
        name = self._left[0]
        stage, *later = (self._stages[one] for one in self._left)
        whole = (now - first_time) / (done - first_done)
        speeds = self._seconds_per_cost | {stage.kind: whole / stage.cost()}
        mean = (self._seconds_so_far + whole) / (self._cost_so_far + stage.cost())
        rest = sum(other.cost() * speeds.get(other.kind, mean) for other in later)
        minutes = max((whole * (1 - done) + rest) / 60, 1)
        title = self._title(name)
        build_log.info("%s: %.0f %%, about %.0f min left in all.", title, 100 * done, minutes)

    def _title(self, name: str) -> str:
        return f"Stage {list(self._stages).index(name) + 1} of {len(self._stages)}, {name}"


@contextlib.contextmanager
def details_in(path: Path) -> Iterator[None]:
    """Sends what training and scoring log to a file. Their warnings are shown as well."""

    def divert(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.INFO:
            with path.open("a", encoding="utf-8") as file:
                print(printable(record.getMessage()), file=file)
        return record.levelno >= logging.WARNING

    log.addFilter(divert)
    try:
        yield
    finally:
        log.removeFilter(divert)
