"""Lets the train thread prepare the next batch while a step runs."""

import math
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

_SECONDS_TO_END = 60.0


class BackgroundThread:
    """Runs one call at a time: `start` it, and later take its `result`.

    The standard library's executor refuses work once Python exits, which is when a run that RASR
    has broken off is saved.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._has_begun = threading.Semaphore(0)
        self._thread = threading.Thread(target=self._run, name="step", daemon=True)
        self.busy_until = 0.0  # by `time.monotonic`; infinite during a call

    def start(self, call: Callable[[], Any]) -> None:
        if not self._thread.is_alive():
            self._thread.start()
        self.busy_until = math.inf
        self._calls.put(call)
        # Otherwise the caller would keep Python's lock, and delay the call by milliseconds.
        self._has_begun.acquire()

    def result(self) -> Any:
        if isinstance(outcome := self._outcomes.get(), BaseException):
            raise outcome
        return outcome

    def close(self) -> None:
        if self._thread.is_alive():
            self._calls.put(None)
            self._thread.join(_SECONDS_TO_END)

    def _run(self) -> None:
        while (call := self._calls.get()) is not None:
            self._has_begun.release()
            try:
                outcome = call()
            except BaseException as error:
                outcome = error
            self.busy_until = time.monotonic()
            self._outcomes.put(outcome)
