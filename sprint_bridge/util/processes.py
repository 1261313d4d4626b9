"""The one way to start a child: without a shell, and so that it cannot outlive us."""

import contextlib
import fcntl
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

from sprint_bridge.util.extras import opt_out_of_telemetry

_FIRST_INHERITED = 198  # above the descriptors that wrapper scripts use


@contextlib.contextmanager
def started(
    command: Sequence[str], pass_fds: Sequence[int] = (), **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Yields a `Popen` with `options`. It and its own children are killed when the block ends."""
    opt_out_of_telemetry()  # RASR may have ONNX Runtime built in.
    watched, lifeline = os.pipe()
    # The lifeline closes first, which also ends what a finished child has left running.
    with open(watched, "rb"), for_child(watched) as inherited, open(lifeline, "wb"):
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            pass_fds=[*pass_fds, inherited],
            start_new_session=True,
            **options,
        )
        with process:
            try:
                _kill_when_closed(watched, process.pid)
                yield process
            finally:
                if process.returncode is None:  # Once it is reaped, its id may be another's.
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)


def run(
    command: Sequence[str],
    timeout: float | None = None,
    stdout: Any = subprocess.PIPE,
    **options: Any,
) -> "subprocess.CompletedProcess[bytes]":
    """Runs a child to its end, and returns what it printed."""
    with started(command, stdout=stdout, stderr=subprocess.PIPE, **options) as process:
        output, errors = process.communicate(timeout=timeout)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)


@contextlib.contextmanager
def for_child(descriptor: int) -> Iterator[int]:
    """Yields a copy of `descriptor` for `pass_fds`."""
    with open(fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_INHERITED), "rb") as copy:
        yield copy.fileno()


def how_it_ended(status: int) -> str:
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"ended with status {status}"


def _kill_when_closed(read_end: int, group: int) -> None:
    """Has the kernel kill the group once the pipe's write end closes, as it does when we die.

    Elsewhere than on Linux, the child ends when it next finds its socket or its output closed.
    """
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(read_end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(read_end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(read_end, fcntl.F_SETFL, os.O_ASYNC)
