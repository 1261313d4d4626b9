"""The one thing that the feeding thread and the train thread share."""

import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from sprint_bridge.nn.data.segment import Segment


@dataclass(frozen=True)
class Cursor:
    """Where the source stands after an item, so that a later run can go on from there."""

    done: int = 0  # how many of the epoch's ordered segments lie behind
    total: int | None = None
    yields_before_epoch: int = 0  # RASR's `corpus.partition` counts names across epochs
    period: int = 0  # the greatest common divisor of the distances between names that arrived
    checksum: int | None = None  # of the segments that lie behind, to tell a changed corpus

    def to_state(self) -> dict[str, Any]:
        """Checkpoint format 1 holds the checksum beside the other fields."""
        fields = dict(vars(self))
        return {"checksum": fields.pop("checksum"), "cursor": fields}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Cursor":
        return cls(**state.get("cursor", {}), checksum=state.get("checksum"))


@dataclass(frozen=True)
class Arrival:
    """A segment with its place in the epoch. `held_out` ones are for `dev_fraction`."""

    segment: Segment
    cursor: Cursor
    held_out: bool = False


@dataclass(frozen=True)
class EpochEnd:
    """Follows an epoch's last segment, and counts those that were ordered but not sent."""

    next_cursor: Cursor = field(default_factory=Cursor)
    never_arrived: int = 0


Item: TypeAlias = Arrival | EpochEnd


class SprintDataset:
    """A queue that is bounded in bytes. An item larger than the bound passes alone."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._items: deque[tuple[Item, int]] = deque()
        self._bytes = 0
        self._closed = False
        self._failure: BaseException | None = None
        self._changed = threading.Condition()

    def put(self, item: Item) -> None:
        """Waits for room. Raises the failure of either end."""
        size = item.segment.nbytes if isinstance(item, Arrival) else 0
        with self._changed:
            self._changed.wait_for(
                lambda: self._closed or not self._items or self._bytes + size <= self._max_bytes
            )
            self.raise_failure()
            if self._closed:
                raise ValueError("The dataset is closed.")
            self._items.append((item, size))
            self._bytes += size
            self._changed.notify_all()

    def get(self) -> Item | None:
        """Waits for an item. Returns None once the dataset is closed and drained."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._items)
            self.raise_failure()
            if not self._items:
                return None
            item, size = self._items.popleft()
            self._bytes -= size
            self._changed.notify_all()
            return item

    def close(self) -> None:
        """Ends the input. What is queued is still handed out."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def fail(self, error: BaseException) -> None:
        """Drops what is queued, and makes both ends raise the first failure."""
        with self._changed:
            self._failure = self._failure or error
            self._items.clear()
            self.close()

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure
