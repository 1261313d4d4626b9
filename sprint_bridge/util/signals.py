"""Signals by which a scheduler announces a kill end a job in order; SIGUSR1 prints all stacks."""

import contextlib
import faulthandler
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

# Grid Engine sends SIGUSR2 under `-notify`, and SIGXCPU at a soft limit.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR2, signal.SIGHUP, signal.SIGXCPU)
_SECONDS_TO_REPEAT = 0.05
_SECONDS_TO_JOIN = 5.0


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
def watching_for_stop_signals(handle: Callable[[], None]) -> Iterator[None]:
    """Calls `handle` in a thread of its own when a stop signal comes.

    Python runs handlers only in the main thread, which may be stuck in RASR or in a library. It
    reports each signal that has a handler through a pipe at once, so use `on_stop_signals` too.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def watch() -> None:
        with open(read_end, "rb", buffering=0) as pipe:
            while (number := pipe.read(1)) and number[0]:
                if number[0] in STOP_SIGNALS:
                    handle()
                elif earlier >= 0:  # The host's event loop waits for its own signals there.
                    with contextlib.suppress(OSError):
                        os.write(earlier, number)

    _keep_forks_out_of_the_pipe()
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    earlier = signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    thread = threading.Thread(target=watch, name="signals", daemon=True)
    thread.start()
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.set_wakeup_fd(earlier)
            os.write(write_end, b"\0")  # Closing would not do, as a fork may hold it open.
            os.close(write_end)
            thread.join(_SECONDS_TO_JOIN)


@functools.cache
def _keep_forks_out_of_the_pipe() -> None:
    """A signal to a child of the user's code is none to us."""
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))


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
