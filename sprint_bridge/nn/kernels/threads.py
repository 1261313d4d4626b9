"""Threads that end with the call that needs them, so that none can outlive the host."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sprint_bridge.nn.kernels.library import library

Task = TypeVar("Task")
Result = TypeVar("Result")

# Each thread has its own pool, so a worker never waits for the pool that it is part of.
_own = threading.local()


class ThreadPool:
    """Within its `with` block, the threads that share the work inside each kernel.

    They wait in C between kernels, which spares each kernel the time to start or wake them.
    """

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.handle: int | None = None

    def __enter__(self) -> "ThreadPool":
        self.handle = library().sb_open_pool(self.threads)
        return self

    def __exit__(self, *_: object) -> None:
        handle = self.handle
        self.handle = None
        library().sb_close_pool(handle)


ONE_THREAD = ThreadPool(1)


@contextlib.contextmanager
def kept_threads(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Lets the block's `run_all` calls share their threads, which start when first needed."""
    if (pool := getattr(_own, "pool", None)) is not None:
        yield pool
        return
    with ThreadPoolExecutor(threads) as _own.pool:
        try:
            yield _own.pool
        finally:
            _own.pool = None


def run_all(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """Runs whole calls side by side, such as the two directions of an LSTM."""
    if threads <= 1 or len(tasks) <= 1:
        return [work(task) for task in tasks]
    with kept_threads(threads) as pool:
        if len(tasks) > threads:
            return list(pool.map(work, tasks))
        # The caller has a core already, and a woken thread may have to wait for one.
        others = pool.map(work, tasks[1:])
        return [work(tasks[0]), *others]
