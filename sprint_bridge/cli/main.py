"""Runs a command. Status 2 is a mistake in arguments or settings, 1 any other failure."""

import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from sprint_bridge import cli
from sprint_bridge.cli.arguments import app
from sprint_bridge.util.errors import BridgeError, ConfigError
from sprint_bridge.util.log import printable, start_logging
from sprint_bridge.util.signals import print_stacks_on_sigusr1, terminated_by_signals

for _module in pkgutil.iter_modules(cli.__path__):  # Each registers its commands.
    importlib.import_module(f"{cli.__name__}.{_module.name}")


def main(argv: Sequence[str] | None = None) -> int:
    print_stacks_on_sigusr1()
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with terminated_by_signals():
            return _run([word for word in words if word != "--debug"])
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 0
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in words:
            raise
        print(f"sprint-bridge: error: {printable(_message(error))}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1


def _run(words: list[str]) -> int:
    if not words:
        raise ConfigError("Name a command. See --help.")
    try:
        command, given, _ = app.parse_args(words, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise ConfigError(f"{str(error).rstrip()} See --help.") from None
    start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = command(*given.args, **given.kwargs)
    except OSError:
        _flush_stdout()  # It fails again if stdout was the cause.
        raise
    _flush_stdout()
    return status or 0


def _flush_stdout() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        # Python would try once more at its exit, and print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise OSError(error.errno, error.strerror, "stdout") from error


def _message(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno and error.filename:
        return f"{error.filename}: {os.strerror(error.errno)}."
    if isinstance(error, BridgeError | OSError | KeyboardInterrupt):
        return str(error) or "Interrupted."
    return f"{type(error).__name__}: {error} (--debug shows where; `doctor` may help)"
