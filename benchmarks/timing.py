"""Times several contestants in turn, so that a busy machine slows all of them alike.

Each has a process of its own. In a shared one, the memory that one frees changes how many pages
the next must fault in.
"""

import contextlib
import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor

Work = Callable[[], object]

_PAUSE_SECONDS = 0.1  # A peer's threads spin for a while after its call.
_work: Work


def median_seconds(
    makers: Mapping[str, Callable[[], Work]], rounds: int, calls: int = 1
) -> dict[str, float]:
    """Returns each one's median time a call, after one round of warming up."""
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
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def _prepare(make: Callable[[], Work]) -> None:
    global _work
    _work = make()


def _timed(calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        _work()
    return (time.perf_counter() - start) / calls
