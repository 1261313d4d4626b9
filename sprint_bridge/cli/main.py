"""Runs a command. Status 2 is a mistake in arguments or settings, 1 any other failure."""

import contextlib
import importlib
import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from sprint_bridge.cli.parser import build_parser
from sprint_bridge.errors import BridgeError, ConfigError
from sprint_bridge.log import printable, start_logging
from sprint_bridge.signals import print_stacks_on_sigusr1, terminated_by_signals
from sprint_bridge.tasks.doctor import doctor


def main(argv: Sequence[str] | None = None) -> int:
    print_stacks_on_sigusr1()
    arguments = None
    try:
        with terminated_by_signals():
            arguments = build_parser().parse_args(argv)
            return _run(arguments)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (Exception, KeyboardInterrupt) as error:
        if arguments and arguments.debug:
            raise
        message = "Interrupted." if type(error) is KeyboardInterrupt else str(error)
        if not isinstance(error, BridgeError | OSError | KeyboardInterrupt):
            message = f"{type(error).__name__}: {error} (--debug shows where; `doctor` may help)"
        print(f"sprint-bridge: error: {printable(message)}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1


def _run(arguments: Namespace) -> int:
    start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments.command == "doctor":
        return _doctor(arguments)
    if arguments.command == "transcribe" and not arguments.no_librasr:
        # NumPy would load a C++ library that may be too old for it.
        with contextlib.suppress(ImportError):
            importlib.import_module("librasr")
    # Imported late, so that `doctor` runs when NumPy does not.
    from sprint_bridge.cli.commands import COMMANDS

    COMMANDS[arguments.command](arguments)
    sys.stdout.flush()
    return 0


def _doctor(arguments: Namespace) -> int:
    status = 0
    for finding in doctor(arguments.config, rasr=arguments.rasr, device=arguments.device):
        print(f"{finding.level:8}{finding.subject}: {printable(finding.detail)}", flush=True)
        if finding.remedy:
            print(f"{'':8}-> {finding.remedy}")
        status |= finding.level == "problem"
    return status
