"""The one way to start and watch a RASR child: no shell, no fork, and it cannot outlive us."""

import contextlib
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from sprint_bridge.config.datasets import ChildCommand
from sprint_bridge.errors import ConfigError, DataError, TrainingError
from sprint_bridge.log import log
from sprint_bridge.rasr.channel import CHILD_LIFELINE, CHILD_SOCKET, ROLE_VARIABLE, Channel
from sprint_bridge.rasr.tools import find_tool, kill_when_closed

_LOG_TAIL_BYTES, _LOG_TAIL_LINES = 8192, 12
_SECONDS_TO_DIE = 2.0


class ChildError(TrainingError):
    """The child died or stalled; another one may do better."""


def executable_of(command: ChildCommand) -> str:
    is_name = os.sep not in command.executable
    found = find_tool(command.executable) if is_name else shutil.which(command.executable)
    if found is None:
        raise ConfigError(
            f"Cannot start {command.executable}: there is no such program. "
            "Check `sprintTrainerExecPath` or `sprintExecPath`."
        )
    return str(found)


class Child:
    """A running RASR tool that has this package as its plugin, and the socket to it."""

    def __init__(self, command: ChildCommand, role: str, arguments: tuple[str, ...] = ()) -> None:
        self._command = command
        executable = executable_of(command)
        ours, theirs = socket.socketpair()
        ours.settimeout(command.timeout_seconds)
        self._channel = Channel(ours)
        watched, self._lifeline = os.pipe()
        log_file, self._log_path = tempfile.mkstemp(prefix="rasr-child-", suffix=".log")
        self._pid: int | None = None
        self._is_closed, self._closing = False, threading.Lock()
        inherited = {
            1: log_file,
            2: log_file,
            CHILD_SOCKET: theirs.fileno(),
            CHILD_LIFELINE: watched,
        }
        try:
            self._pid = os.posix_spawn(
                executable,
                [
                    executable,
                    *command.first_arguments,
                    *_plugin_arguments(),
                    *arguments,
                    *command.arguments,
                ],
                os.environ | {ROLE_VARIABLE: role},
                file_actions=[
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                    *((os.POSIX_SPAWN_DUP2, ours, its) for its, ours in inherited.items()),
                ],
                setpgroup=0,
            )
            kill_when_closed(watched, self._pid)
        except (OSError, ValueError) as error:
            self.close()
            raise ConfigError(f"Cannot start {executable}: {error}.") from error
        finally:
            theirs.close()
            os.close(watched)
            os.close(log_file)

    def ask(self, doing: str, **message: Any) -> dict[str, Any]:
        """Sends `message`, if any, and waits for one. `doing` names the segment in errors."""
        try:
            if message:
                self._channel.send(**message)
            answer = self._channel.receive()
        except TimeoutError:
            seconds = self._command.timeout_seconds
            raise self._failed(f"stalled for {seconds:g} s (`timeout_seconds`)", doing) from None
        except (EOFError, OSError, ValueError, DataError):
            raise self._failed(self._how_it_ended(), doing) from None
        if "refusal" in answer:
            raise ConfigError(f"The RASR child refuses {doing}: {answer['refusal']}")
        return answer

    def close(self, keep_log: bool = False) -> None:
        with self._closing:
            if self._is_closed:
                return
            self._is_closed = True
            if self._pid is not None:
                with contextlib.suppress(ProcessLookupError, ChildProcessError):
                    os.killpg(self._pid, signal.SIGKILL)
                    os.waitpid(self._pid, 0)
            os.close(self._lifeline)
            self._channel.close()
            if not keep_log:
                Path(self._log_path).unlink(missing_ok=True)

    def _how_it_ended(self) -> str:
        deadline = time.monotonic() + _SECONDS_TO_DIE
        while self._pid is not None and not self._is_closed and time.monotonic() < deadline:
            # It is left unreaped, so that its id is still ours when `close` ends its group.
            if ended := os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if ended.si_code == os.CLD_EXITED:
                    return f"ended with status {ended.si_status}"
                return f"was killed by {signal.Signals(ended.si_status).name}"
            time.sleep(0.02)
        return "broke off its answer"

    def _failed(self, how: str, doing: str) -> ChildError:
        self.close(keep_log=True)
        lines = []
        with contextlib.suppress(OSError), open(self._log_path, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _LOG_TAIL_BYTES, 0))
            lines = [line.strip() for line in file.read().decode(errors="replace").splitlines()]
        tail = " | ".join(list(filter(None, lines))[-_LOG_TAIL_LINES:])
        return ChildError(
            f"The RASR child {Path(self._command.executable).name} {how} at {doing}. "
            f"Its log {self._log_path} ends: {tail or '(empty)'}"
        )


def note_failure(error: ChildError, failures: int, command: ChildCommand) -> None:
    """Lets the caller start another child, unless `failures` in a row are too many."""
    if failures > command.max_restarts:
        raise TrainingError(f"Giving up after {failures} tries (`max_restarts`). {error}") from None
    log.warning("%s Starting another.", error)


def _plugin_arguments() -> list[str]:
    folder = Path(__file__).parents[2]
    return [
        f"--*.python-program-name={sys.executable}",
        "--*.python-segment-order=true",
        *(f"--*.{key}pymod-name=sprint_bridge" for key in ("", "python-segment-order-")),
        *(f"--*.{key}pymod-path={folder}" for key in ("", "python-segment-order-")),
    ]
