"""Ends this worker when another one is gone, which TensorFlow would wait for without end."""

import os
import socket
import threading
import time
from collections.abc import Mapping

from sprint_bridge.util.log import log

_SECONDS_BETWEEN_PROBES = 1.0
_START_PATIENCE = 20  # times the timeout, as a cluster may start its tasks minutes apart
# HTTP/2's greeting and an empty SETTINGS frame. Only a running gRPC server answers them.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"


def answers(address: str, timeout_seconds: float = 3.0) -> bool:
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout_seconds) as peer:
            peer.sendall(_GREETING)
            return bool(peer.recv(1))
    except OSError:
        return False


class Watchdog:
    """Watches `peers`, given as worker index to address, each from a thread of its own."""

    def __init__(self, peers: Mapping[int, str], timeout_seconds: float) -> None:
        self._peers = peers
        self._timeout = timeout_seconds
        self._stopped = threading.Event()
        for index in peers:
            threading.Thread(target=self._watch, args=[index], name="watchdog", daemon=True).start()

    def describe_missing(self) -> str:
        gone = [self._name(index) for index, address in self._peers.items() if not answers(address)]
        return " and ".join(gone) or "Another worker"

    def stop(self) -> None:
        self._stopped.set()

    def _name(self, index: int) -> str:
        return f"Worker {index} ({self._peers[index]})"

    def _watch(self, index: int) -> None:
        deadline = time.monotonic() + self._timeout * _START_PATIENCE
        while not self._stopped.wait(_SECONDS_BETWEEN_PROBES):
            if answers(self._peers[index]):
                deadline = time.monotonic() + self._timeout
            elif time.monotonic() > deadline and not self._stopped.is_set():
                log.error(
                    "%s does not answer. Start all workers again to resume.", self._name(index)
                )
                # The train thread is inside a collective operation, which nothing interrupts.
                os._exit(1)
