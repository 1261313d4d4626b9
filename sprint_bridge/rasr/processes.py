"""Runs RASR's tools to their end, side by side, as children that cannot outlive us."""

import contextlib
import os
import re
import selectors
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.errors import TrainingError
from sprint_bridge.processes import how_it_ended, started
from sprint_bridge.rasr.tools import log_tail

_STALL_SECONDS = 3600
_SECONDS_TO_SAVE = 30
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "RASR_BIN")


@dataclass(frozen=True)
class Job:
    """A command, the folder it runs in, and the file that gets all it prints."""

    command: Sequence[str]
    folder: Path
    log: Path


def run_jobs(
    jobs: Sequence[Job], at_once: int = 1, on_output: Callable[[bytes], None] | None = None
) -> None:
    """Raises the first failure, after ending the other jobs."""
    waiting = list(jobs)
    environment = dict(os.environ)
    if min(at_once, len(jobs)) > 1:  # Jobs that share the processors get one each.
        environment["OMP_NUM_THREADS"] = "1"
    for name in environment.keys() & _SEARCH_PATHS:  # Jobs run in other folders than we do.
        places = filter(None, environment[name].split(os.pathsep))
        environment[name] = os.pathsep.join(map(os.path.abspath, places))
    with selectors.DefaultSelector() as selector:
        try:
            while waiting or selector.get_map():
                while waiting and len(selector.get_map()) < at_once:
                    process = _Process(waiting.pop(0), environment)
                    selector.register(process.output, selectors.EVENT_READ, process)
                if not (ready := selector.select(_STALL_SECONDS)):
                    process = next(iter(selector.get_map().values())).data
                    raise process.failure(f"was silent for {_STALL_SECONDS} s")
                for key, _ in ready:
                    if not (printed := key.data.read()):
                        selector.unregister(key.fileobj)
                        key.data.finish()
                    elif on_output is not None:
                        on_output(printed)
        finally:
            for key in selector.get_map().values():
                key.data.stop()


class _Process:
    """One running job."""

    def __init__(self, job: Job, environment: dict[str, str]) -> None:
        self._job = job
        with contextlib.ExitStack() as resources:
            self._log = resources.enter_context(job.log.open("wb", buffering=0))
            self._process = resources.enter_context(
                started(
                    job.command,
                    cwd=job.folder,
                    env=environment,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
            )
            assert self._process.stdout is not None
            self.output = self._process.stdout
            self._resources = resources.pop_all()

    def read(self) -> bytes:
        printed = os.read(self.output.fileno(), 2**16)
        self._log.write(printed)
        return printed

    def finish(self) -> None:
        with self._resources:
            status = self._process.wait()
        if status:
            raise self.failure(how_it_ended(status))

    def stop(self) -> None:
        """Gives a training the time to save its state."""
        with self._resources:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.communicate(timeout=_SECONDS_TO_SAVE)

    def failure(self, how: str) -> TrainingError:
        tail = log_tail(self._job.log)
        pattern = r"error: (.*)|<(?:critical-)?error[^>]*>([^<]*)|PROGRAM DEFECTIVE.*\s+(.*\s+.*)"
        found = re.search(pattern, tail)
        cause = " ".join((found[found.lastindex or 0] if found else tail[-300:]).split())
        name = Path(self._job.command[0]).name
        return TrainingError(f"{name} {how}: {cause[:500] or 'no message'} (see {self._job.log})")
