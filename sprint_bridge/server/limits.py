"""What the server allows its clients, and how it says no. docs/server.md explains the limits."""

import ipaddress
from dataclasses import dataclass

MAX_BODIES_AT_ONCE = 4
MAX_WAIT_SECONDS = 60.0
MAX_NAME_LENGTH = 4096
MAX_RPC_BATCH = 32


@dataclass(frozen=True)
class ServerLimits:
    """`client_seconds` is how long one upload, download or idle connection may keep us waiting."""

    body_bytes: int = 2**25
    frames: int = 20_000
    queue: int = 64
    result_bytes: int = 2**30
    result_seconds: float = 300.0
    connections: int = 512
    client_seconds: float = 120.0


class Refusal(Exception):  # noqa: N818 - an answer, not a fault of the server
    """A request that is answered with an HTTP error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
