"""An epoch's segments on their way into batches. Needs no TensorFlow."""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sprint_bridge.nn.data.batching import Batch, Batcher
from sprint_bridge.nn.data.buffer import Cursor
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.metrics import Metrics


@dataclass(frozen=True)
class ResumePoint:
    """How far the source has come, the rows that wait, and what was skipped until then."""

    cursor: Cursor
    batcher: Batcher
    skips: Counter[str]


class EpochData:
    """Gathers the trainer's batches, and knows where a later run would have to go on.

    That is before the oldest batch that is not finished, so a step that fails or waits for RASR
    is taken again.
    """

    def __init__(self, cursor: Cursor, batcher: Batcher, state: Mapping[str, Any]) -> None:
        """`state` is a checkpoint's, if the epoch was interrupted."""
        self.cursor = cursor
        self.counted = Metrics()  # what is skipped before it reaches a batch
        self._batcher = batcher
        self._unfinished: deque[ResumePoint] = deque()
        if "batcher" in state:
            batcher.restore(state["batcher"], self.counted.skips)

    @property
    def resume_point(self) -> ResumePoint:
        return self._unfinished[0] if self._unfinished else self._here()

    def add(self, segment: Segment | None, cursor: Cursor) -> None:
        """Takes a prepared segment, or None for one that is not trained on."""
        if segment is not None:
            self._batcher.add(segment, self.counted.skips)
        self.cursor = cursor

    def has_batch(self, draining: bool = False) -> bool:
        return self._batcher.has_batch(draining)

    def flush(self) -> None:
        self._batcher.flush()

    def begin_batch(self) -> None:
        """Holds the resume point here until the matching `finish_batch`."""
        self._unfinished.append(self._here())

    def pop(self) -> Batch:
        """Returns no rows if none are ready."""
        return self._batcher.pop() if self.has_batch(draining=True) else []

    def finish_batch(self) -> None:
        self._unfinished.popleft()

    def _here(self) -> ResumePoint:
        return ResumePoint(self.cursor, self._batcher.copy(), self.counted.skips.copy())
