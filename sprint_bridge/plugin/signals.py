"""SIGTERM asks training to save and stop; SIGUSR1 prints all stacks."""

import faulthandler
import signal
import threading
from collections.abc import Callable


def print_stacks_on_sigusr1() -> None:
    faulthandler.register(signal.SIGUSR1, file=2, all_threads=True)


def on_sigterm(request_stop: Callable[[], None]) -> Callable[[], None]:
    """Installs the handler, and returns the function that removes it."""
    if threading.current_thread() is not threading.main_thread():
        return lambda: None
    before = signal.signal(signal.SIGTERM, lambda *_: request_stop())

    def restore() -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)

    return restore
