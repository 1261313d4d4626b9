"""Times several contestants in turn, so that a busy machine slows all of them alike.

Each has a process of its own. In a shared one, the memory that one frees changes how many pages
the next must fault in.
"""

import contextlib
import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

Work = Callable[[], object]

_PAUSE_SECONDS = 0.1  # A peer's threads spin for a while after its call.
_work: Work


@dataclass(frozen=True)
class Result:
    """One contestant's median time a call, and its process's peak memory, loading included."""

    seconds: float
    megabytes: int


def measure(
    makers: Mapping[str, Callable[[], Work]], rounds: int, calls: int = 1
) -> dict[str, Result]:
    """A first round warms up, and does not count."""
    times: dict[str, list[float]] = {name: [] for name in makers}
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        processes = {
            name: stack.enter_context(ProcessPoolExecutor(1, context, _prepare, (make,)))
            for name, make in makers.items()
        }
        for _ in range(rounds + 1):
            for name, process in processes.items():
                time.sleep(_PAUSE_SECONDS)
                times[name].append(process.submit(_timed, calls).result())
        return {
            name: Result(statistics.median(times[name][1:]), process.submit(_peak).result())
            for name, process in processes.items()
        }


def _peak() -> int:
    # `getrusage` would count the parent's memory too.
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return round(int(kibibytes) * 1024 / 1e6)


def _prepare(make: Callable[[], Work]) -> None:
    global _work
    _work = make()


def _timed(calls: int) -> float:
    """One thread is timed by its processor time, which other load on the machine changes less."""
    clock = time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter
    start = clock()
    for _ in range(calls):
        _work()
    return (clock() - start) / calls
