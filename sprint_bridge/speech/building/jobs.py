"""Parts of a stage's work that can run anywhere, and the pool that runs them here."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeAlias, TypeVar

from sprint_bridge.nn.config.runtime import one_thread
from sprint_bridge.nn.io.archive import Archive

Item = TypeVar("Item")
# Takes the share that is done.
Show: TypeAlias = Callable[[float], None]

PARTS = "parts"
_PARTS_PER_HOUR = 6
_MIN_PARTS = 2
_MAX_PARTS = 500  # Clusters limit the size of an array, mostly to 1,000.


@dataclass(frozen=True)
class Job:
    """`work` can be pickled. It makes `result` appear last, and whole."""

    work: Callable[[Show], None]
    result: Path


class Runner(Protocol):
    """Where jobs run. One whose result exists is not run again."""

    @property
    def workers(self) -> int:
        """How many processes train together."""

    def run_parts(self, jobs: Sequence[Job], show: Show) -> None:
        """Runs them side by side, each on one core."""

    def run_training(self, job: Job, show: Show) -> None:
        """Runs it once for each worker."""


@dataclass(frozen=True)
class LocalRunner:
    """Threads of this process."""

    threads: int
    workers: int = 1

    def run_parts(self, jobs: Sequence[Job], show: Show) -> None:
        shares = [float(job.result.exists()) for job in jobs]
        stop = threading.Event()

        def run(index: int) -> None:
            def note(share: float) -> None:
                if stop.is_set():
                    raise CancelledError
                shares[index] = share

            with one_thread():
                jobs[index].work(note)

        with ThreadPoolExecutor(self.threads) as pool:
            left = {pool.submit(run, index) for index, share in enumerate(shares) if not share}
            try:
                while left:
                    finished, left = wait(left, timeout=1, return_when=FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    show(sum(shares) / len(shares))
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)

    def run_training(self, job: Job, show: Show) -> None:
        if not job.result.exists():
            job.work(show)


def in_parts(
    items: Sequence[Item], hours: float, folder: Path
) -> Iterator[tuple[Sequence[Item], Path]]:
    """Yields each part's items and file. They depend on the data alone, so any run can resume."""
    count = min(max(math.ceil(hours * _PARTS_PER_HOUR), _MIN_PARTS), _MAX_PARTS, len(items))
    for index in range(count):
        own = items[index * len(items) // count : (index + 1) * len(items) // count]
        yield own, folder / PARTS / f"{index + 1}.cache"


def entries_of(jobs: Sequence[Job]) -> Iterator[tuple[str, bytes]]:
    """Yields what the archives of finished parts hold, in order."""
    for job in jobs:
        part = Archive(job.result)
        yield from ((name, part.read(name)) for name in part.names())
