"""Progress within an epoch, and the line at its end."""

import contextlib
import time
from collections.abc import Iterator, Mapping

from sprint_bridge.data.buffer import Cursor
from sprint_bridge.engine.metrics import Metrics
from sprint_bridge.formats.learning_rates import EpochRecord
from sprint_bridge.log import Progress, log


class EpochReport:
    """Shows one epoch's progress, and measures its speed and its time spent waiting."""

    def __init__(self, epoch: int, cursor: Cursor, metrics: Metrics, source: str) -> None:
        """`source` names what training waits for when it is not computing."""
        self._epoch = epoch
        self._source = source
        self._first_frames = metrics.frames
        self._progress = Progress(f"Epoch {epoch}", cursor.total, cursor.done)
        self._start = self._end = time.monotonic()
        self._waited_seconds = 0.0

    @contextlib.contextmanager
    def busy(self, step_busy_until: float = 0.0) -> Iterator[None]:
        """The time since the last such block counts as waiting, unless a step was running."""
        self._waited_seconds += max(time.monotonic() - max(self._end, step_busy_until), 0)
        yield
        self._end = time.monotonic()

    def show(self, cursor: Cursor, metrics: Metrics) -> None:
        scores = metrics.scores("train")
        self._progress.show(cursor.done, cursor.total, _listed(scores))

    def finish(self, record: EpochRecord, metrics_by_set: Mapping[str, Metrics]) -> None:
        self.close()
        seconds = max(self._end - self._start, 1e-9)
        log.info(
            "Epoch %d: %s, learning rate %.3g, %.0f frames/s, %.0f %% waiting for %s.",
            *(self._epoch, _listed(record.scores), record.learning_rate),
            (metrics_by_set["train"].frames - self._first_frames) / seconds,
            *(100 * self._waited_seconds / seconds, self._source),
        )
        for name, metrics in metrics_by_set.items():
            if metrics.skips:
                log.info("Epoch %d skipped in %s: %s.", self._epoch, name, metrics.listed_skips())

    def close(self) -> None:
        self._progress.close()


def _listed(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{key.replace('_', ' ', 1)} {value:.4g}" for key, value in scores.items())
