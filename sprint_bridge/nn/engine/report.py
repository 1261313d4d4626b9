"""Progress within an epoch, and the line at its end."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from enum import Enum

from sprint_bridge.nn.data.buffer import Cursor
from sprint_bridge.nn.engine.background import BackgroundThread
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.io.learning_rates import EpochRecord
from sprint_bridge.util.log import Progress, log


class Activity(Enum):
    """What an epoch's time goes to, in the words of its line."""

    WAITING = "waiting for {source}"
    PREPARING = "preparing"
    STEPPING = "steps"
    EVALUATING = "dev sets"
    SAVING = "saving"


class Stopwatch:
    """Gives each moment to one activity, by default to waiting.

    Whatever happens while a step runs in the background delays nothing, and counts as that step.
    """

    def __init__(self) -> None:
        self._seconds = dict.fromkeys(Activity, 0.0)
        self._activity = Activity.WAITING
        self._since = time.monotonic()
        self._steps: BackgroundThread | None = None

    def follow(self, steps: BackgroundThread) -> None:
        self._steps = steps

    @contextlib.contextmanager
    def timing(self, activity: Activity) -> Iterator[None]:
        """An inner block's time is its own, except that evaluation includes its waiting."""
        outer = self._activity
        self._switch(outer if outer is Activity.EVALUATING else activity)
        try:
            yield
        finally:
            self._switch(outer)

    def take(self) -> dict[Activity, float]:
        """Returns the seconds since the last call."""
        self._switch(self._activity)
        seconds = self._seconds
        self._seconds = dict.fromkeys(Activity, 0.0)
        return seconds

    def _switch(self, activity: Activity) -> None:
        now = time.monotonic()
        step_end = min(max(self._steps.busy_until if self._steps else 0.0, self._since), now)
        self._seconds[Activity.STEPPING] += step_end - self._since
        self._seconds[self._activity] += now - step_end
        self._activity = activity
        self._since = now


class EpochReport:
    """Shows one epoch's progress, and at its end its scores, speed and use of time."""

    def __init__(self, epoch: int, cursor: Cursor, metrics: Metrics, source: str) -> None:
        """`source` names what training waits for when it is not computing."""
        self._epoch = epoch
        self._source = source
        self._first_frames = metrics.frames
        self._progress = Progress(f"Epoch {epoch}", cursor.total, cursor.done)

    def show(self, cursor: Cursor, metrics: Metrics) -> None:
        scores = metrics.scores("train")
        self._progress.show(cursor.done, cursor.total, _listed(scores))

    def finish(
        self,
        record: EpochRecord,
        metrics_by_set: Mapping[str, Metrics],
        seconds: Mapping[Activity, float],
    ) -> None:
        self.close()
        total = max(sum(seconds.values()), 1e-9)
        in_training = max(total - seconds[Activity.EVALUATING] - seconds[Activity.SAVING], 1e-9)
        shares = (
            f"{100 * part / total:.0f} % {activity.value.format(source=self._source)}"
            for activity, part in seconds.items()
        )
        log.info(
            "Epoch %d: %s, learning rate %.3g, %.0f frames/s; %.1f s: %s.",
            *(self._epoch, _listed(record.scores), record.learning_rate),
            (metrics_by_set["train"].frames - self._first_frames) / in_training,
            *(total, ", ".join(shares)),
        )
        for name, metrics in metrics_by_set.items():
            if metrics.skips:
                log.info("Epoch %d skipped in %s: %s.", self._epoch, name, metrics.listed_skips())

    def close(self) -> None:
        self._progress.close()


def _listed(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{key.replace('_', ' ', 1)} {value:.4g}" for key, value in scores.items())
