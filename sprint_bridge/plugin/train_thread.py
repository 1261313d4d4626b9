"""The background thread that trains while the caller fetches the next segments."""

import threading
from collections.abc import Callable

from sprint_bridge.data.buffer import Item, SprintDataset
from sprint_bridge.errors import BridgeError, TrainingError

_SECONDS_TO_ABORT = 60.0


class TrainThread:
    def __init__(self, consume: Callable[[Item], None], buffer_bytes: int) -> None:
        self._consume, self._dataset = consume, SprintDataset(buffer_bytes)
        # A daemon, because RASR would wait for any other thread after a critical error.
        self._thread = threading.Thread(target=self._run, name="train", daemon=True)
        self._thread.start()

    def put(self, item: Item) -> None:
        """Waits for room. Raises the thread's failure."""
        self._dataset.put(item)

    def drain(self) -> None:
        """Trains on all that is queued. Raises the thread's failure."""
        self._dataset.close()
        self._thread.join()
        self._dataset.raise_failure()

    def abort(self) -> bool:
        """Drops what is queued. Returns whether the thread has ended."""
        self._dataset.fail(TrainingError("Training was aborted."))
        self._thread.join(_SECONDS_TO_ABORT)
        return not self._thread.is_alive()

    def _run(self) -> None:
        try:
            while (item := self._dataset.get()) is not None:
                self._consume(item)
        except BridgeError as error:
            self._dataset.fail(error)
        except BaseException as error:
            # Wrapped, as a SystemExit in RASR's callback would end it with status 0.
            failure = RuntimeError(f"The train thread failed: {error!r}")
            failure.__cause__ = error
            self._dataset.fail(failure)
