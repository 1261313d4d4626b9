"""A RASR child that has this package as its plugin, and answers our questions."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from sprint_bridge.nn.config.datasets import ChildCommand
from sprint_bridge.rasr.children.channel import ROLE_VARIABLE, SOCKET_VARIABLE, Channel
from sprint_bridge.rasr.tools import find_tool, log_tail
from sprint_bridge.util.errors import ConfigError, DataError, TrainingError
from sprint_bridge.util.log import log
from sprint_bridge.util.processes import for_child, how_it_ended, started

_LOG_TAIL_LINES = 12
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
    """The running tool and the socket to it. Any thread may close it."""

    def __init__(self, command: ChildCommand, role: str, arguments: tuple[str, ...] = ()) -> None:
        self._command = command
        words = [executable_of(command), *command.first_arguments, *_plugin_arguments()]
        words += [*arguments, *command.arguments]
        ours, theirs = socket.socketpair()
        ours.settimeout(command.timeout_seconds)
        self._channel = Channel(ours)
        self._closing = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._resources.callback(self._channel.close)
        descriptor, name = tempfile.mkstemp(prefix="rasr-child-", suffix=".log")
        self._log = Path(name)
        self._keeps_log = False
        with open(descriptor, "wb") as output, theirs, for_child(theirs.fileno()) as inherited:
            variables = os.environ | {ROLE_VARIABLE: role, SOCKET_VARIABLE: str(inherited)}
            start = started(words, [inherited], env=variables, stdout=output, stderr=output)
            try:
                self._process = self._resources.enter_context(start)
            except (OSError, ValueError) as error:
                self.close()
                raise ConfigError(f"Cannot start {words[0]}: {error}.") from error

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

    def close(self) -> None:
        with self._closing:
            self._resources.close()
            if not self._keeps_log:
                self._log.unlink(missing_ok=True)

    def _how_it_ended(self) -> str:
        try:
            return how_it_ended(self._process.wait(_SECONDS_TO_DIE))
        except subprocess.TimeoutExpired:
            return "broke off its answer"

    def _failed(self, how: str, doing: str) -> ChildError:
        self._keeps_log = True
        self.close()
        lines = []
        with contextlib.suppress(OSError):
            lines = [line.strip() for line in log_tail(self._log).splitlines() if line.strip()]
        return ChildError(
            f"The RASR child {Path(self._command.executable).name} {how} at {doing}. "
            f"Its log {self._log} ends: {' | '.join(lines[-_LOG_TAIL_LINES:]) or '(empty)'}"
        )


def note_failure(error: ChildError, failures: int, command: ChildCommand) -> None:
    """Lets the caller start another child, unless `failures` in a row are too many."""
    if failures > command.max_restarts:
        raise TrainingError(f"Giving up after {failures} tries (`max_restarts`). {error}") from None
    log.warning("%s Starting another.", error)


def _plugin_arguments() -> list[str]:
    folder = Path(__file__).parents[3]
    return [
        f"--*.python-program-name={sys.executable}",
        "--*.python-segment-order=true",
        *(f"--*.{key}pymod-name=sprint_bridge" for key in ("", "python-segment-order-")),
        *(f"--*.{key}pymod-path={folder}" for key in ("", "python-segment-order-")),
    ]
