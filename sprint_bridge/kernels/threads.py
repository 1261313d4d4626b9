"""Spreads kernel calls over threads that end with the call, so none can outlive the host."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_all(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    if threads <= 1 or len(tasks) <= 1:
        return [work(task) for task in tasks]
    with ThreadPoolExecutor(min(threads, len(tasks))) as pool:
        return list(pool.map(work, tasks))


def row_shares(rows: int, threads: int, least_rows: int = 1) -> list[slice]:
    """Cuts `rows` into at most `threads` even slices."""
    shares = max(min(threads, rows // least_rows), 1)
    cuts = [rows * share // shares for share in range(shares + 1)]
    return [slice(start, end) for start, end in itertools.pairwise(cuts)]
