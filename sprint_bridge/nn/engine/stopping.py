"""Stopping on request, also while the data stalls. Needs no TensorFlow."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator

from sprint_bridge.util.log import log

STALL_SECONDS = 2.0
_SECONDS_FOR_THE_SOURCE = 10.0


class Turns:
    """Gives the trainer's state to one thread at a time.

    The thread that trains gives its turn up whenever it waits for data. Another one can then save
    the state and set `end`, which the first raises if it ever comes back.
    """

    def __init__(self) -> None:
        self.end: BaseException | None = None
        self._lock = threading.Lock()
        self._waiting_since = time.monotonic()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        with self._lock:
            self._raise_end()
            try:
                yield
            finally:
                self._waiting_since = time.monotonic()

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Is used inside `working`, around what may stall and changes none of the state."""
        self._waiting_since = time.monotonic()
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
        self._raise_end()

    @contextlib.contextmanager
    def taking_over(self, timeout_seconds: float, stall_seconds: float = 0.0) -> Iterator[bool]:
        """Yields whether this thread has the turn, after the trainer has waited `stall_seconds`."""
        if not self._lock.acquire(timeout=timeout_seconds):
            yield False
            return
        try:
            yield self.end is None and time.monotonic() - self._waiting_since >= stall_seconds
        finally:
            self._lock.release()

    def _raise_end(self) -> None:
        if self.end is not None:
            raise self.end


def see_stop_through(stop_if_stalled: Callable[[], bool], source_is_back: threading.Event) -> None:
    """Follows a stop signal until the thread that brings the data has taken notice.

    `stop_if_stalled` returns whether nothing is left to save.
    """
    while not source_is_back.wait(STALL_SECONDS / 4):
        if stop_if_stalled() and not source_is_back.wait(_SECONDS_FOR_THE_SOURCE):
            log.error(
                "Stopped on request while waiting for data. Check the data's file server, and "
                "RASR's log. The same command continues from the last checkpoint."
            )
            # That thread is inside RASR or a system call, where nothing can be raised.
            os._exit(1)
