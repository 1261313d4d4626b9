"""Runs RASR's tools to their end, side by side."""

import contextlib
import os
import re
import selectors
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sprint_bridge.rasr.tools import log_tail
from sprint_bridge.util.errors import DataError, TrainingError
from sprint_bridge.util.processes import how_it_ended, started

_STALL_SECONDS = 3600
_ONE_PIPE: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
_CAUSE = r"error: (.*)|<(?:critical-)?error[^>]*>([^<]*)|PROGRAM DEFECTIVE.*\s+(.*\s+.*)"


@dataclass(frozen=True)
class LoggedCommand:
    """A command, and the file that gets all it prints."""

    command: Sequence[str]
    log: Path


def run_jobs(jobs: Sequence[LoggedCommand], at_once: int = 1) -> None:
    """Raises the first failure, after ending the other jobs."""
    waiting = list(jobs)
    environment = dict(os.environ)
    if min(at_once, len(jobs)) > 1:  # Jobs that share the processors get one each.
        environment["OMP_NUM_THREADS"] = "1"
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as children:
        while waiting or selector.get_map():
            while waiting and len(selector.get_map()) < at_once:
                job = waiting.pop(0)
                job.log.write_bytes(b"")
                child = children.enter_context(contextlib.ExitStack())
                process = child.enter_context(started(job.command, env=environment, **_ONE_PIPE))
                assert process.stdout is not None
                selector.register(process.stdout, selectors.EVENT_READ, (job, process, child))
            if not (ready := selector.select(_STALL_SECONDS)):
                job = next(iter(selector.get_map().values())).data[0]
                raise _failure(job, f"was silent for {_STALL_SECONDS} s")
            for key, _ in ready:
                job, process, child = key.data
                if printed := os.read(key.fd, 2**16):
                    _append(job.log, printed)
                    continue
                selector.unregister(key.fd)
                with child:
                    if status := process.wait():
                        raise _failure(job, how_it_ended(status))


def _append(log: Path, printed: bytes) -> None:
    try:
        with log.open("ab") as file:
            file.write(printed)
    except OSError as error:
        raise DataError(f"Cannot write {log}: {error.strerror}.") from error


def _failure(job: LoggedCommand, how: str) -> TrainingError:
    tail = log_tail(job.log)
    found = re.search(_CAUSE, tail)
    cause = " ".join((found[found.lastindex or 0] if found else tail[-300:]).split())
    name = Path(job.command[0]).name
    return TrainingError(f"{name} {how}: {cause[:500] or 'no message'} (see {job.log})")
