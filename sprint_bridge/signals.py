"""Signals by which a scheduler announces a kill end a job in order; SIGUSR1 prints all stacks."""

import contextlib
import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

# Grid Engine sends SIGUSR2 under `-notify`, and SIGXCPU at a soft limit.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR2, signal.SIGHUP, signal.SIGXCPU)
_SECONDS_TO_REPEAT = 0.05


class Terminated(KeyboardInterrupt):
    """A stop signal ends the command. As after Ctrl-C, only clean-up runs on its way out."""

    def __init__(self, number: signal.Signals) -> None:
        super().__init__(f"Ended by {number.name}.")
        self.number = number


def print_stacks_on_sigusr1(descriptor: int = 2) -> None:
    faulthandler.register(signal.SIGUSR1, file=descriptor, all_threads=True)


@contextlib.contextmanager
def stacks_printed_to(descriptor: int) -> Iterator[None]:
    """Keeps SIGUSR1's output, if there is any, in sight while stderr is diverted."""
    if not faulthandler.unregister(signal.SIGUSR1):  # type: ignore[func-returns-value]
        yield
        return
    print_stacks_on_sigusr1(descriptor)
    try:
        yield
    finally:
        print_stacks_on_sigusr1()


@contextlib.contextmanager
def on_stop_signals(handle: Callable[[signal.Signals], None]) -> Iterator[None]:
    """Leaves a signal alone that is being ignored, as SIGHUP is under `nohup`."""
    numbers = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    earlier = _install(dict.fromkeys(numbers, lambda number, _: handle(signal.Signals(number))))
    try:
        yield
    finally:
        _install(earlier)


@contextlib.contextmanager
def terminated_by_signals() -> Iterator[None]:
    """Raises `Terminated` in the main thread when a stop signal comes."""
    report_unraisable = sys.unraisablehook

    def terminate(number: signal.Signals) -> None:
        if not isinstance(sys.exc_info()[1], Terminated):  # A repeat must not cut clean-up short.
            raise Terminated(number)

    def repeat_if_lost(lost: "sys.UnraisableHookArgs") -> None:
        # Python drops an exception that is raised inside a finaliser, of which h5py has many.
        if isinstance(lost.exc_value, Terminated):
            arguments = [os.getpid(), lost.exc_value.number]
            threading.Timer(_SECONDS_TO_REPEAT, os.kill, arguments).start()
        else:
            report_unraisable(lost)

    sys.unraisablehook = repeat_if_lost
    try:
        with on_stop_signals(terminate):
            yield
    finally:
        sys.unraisablehook = report_unraisable


def _install(handlers: dict[signal.Signals, Any]) -> dict[signal.Signals, Any]:
    """Returns the earlier handlers. Python lets only the main thread install any."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {n: signal.signal(n, handler) or signal.SIG_DFL for n, handler in handlers.items()}
