"""Spreads kernel calls over threads that end with the call, so none can outlive the host."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

# Each thread has its own pool, so a worker never waits for the pool that it is part of.
_own = threading.local()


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
    if threads <= 1 or len(tasks) <= 1:
        return [work(task) for task in tasks]
    with kept_threads(threads) as pool:
        if len(tasks) > threads:
            return list(pool.map(work, tasks))
        # The caller has a core already, and a woken thread may have to wait for one.
        others = pool.map(work, tasks[1:])
        return [work(tasks[0]), *others]


def row_shares(rows: int, threads: int, least_rows: int = 1) -> list[slice]:
    """Cuts `rows` into at most `threads` even slices."""
    shares = max(min(threads, rows // least_rows), 1)
    cuts = [rows * share // shares for share in range(shares + 1)]
    return [slice(start, end) for start, end in itertools.pairwise(cuts)]
