"""TensorFlow hangs in a fork of a process that has used it. Needs no TensorFlow."""

import os

from sprint_bridge.util.errors import ConfigError

_users: set[int] = set()  # process ids


def is_in_fork() -> bool:
    """Whether another process had set TensorFlow up before it forked this one."""
    return bool(_users - {os.getpid()})


def claim_tensorflow() -> None:
    """Notes that this process uses TensorFlow, or raises if it cannot."""
    if is_in_fork():
        raise ConfigError(
            "This needs TensorFlow, which cannot run in a fork of a process that has used it. Use "
            'threads, or `multiprocessing.get_context("spawn")`.'
        )
    _users.add(os.getpid())
