"""What the server allows its clients, and how it says no. docs/server.md explains the limits."""

import ipaddress
from dataclasses import dataclass

MAX_BODIES_AT_ONCE = 4
MAX_WAIT_SECONDS = 60.0
MAX_NAME_LENGTH = 4096
MAX_RPC_BATCH = 32
MAX_FORM_FIELDS = 64
MAX_FORM_TEXT_BYTES = 2**18
MAX_AUDIO_RATE = 384_000
MAX_AUDIO_SAMPLE_RATE = 8 * 192_000  # of all channels together
MAX_LIVE_SAMPLE_RATE = 2 * 96_000  # likewise
MAX_MESSAGE_BYTES = 2**22
MAX_ALTERNATIVES = 100


@dataclass(frozen=True)
class ServerLimits:
    """`client_seconds` is how long one upload, download or idle connection may keep us waiting.

    A transcription has `audio_bytes` and `audio_seconds` in place of `body_bytes` and `frames`, and
    so many `transcriptions` run at once.
    """

    body_bytes: int = 2**25
    frames: int = 20_000
    queue: int = 64
    result_bytes: int = 2**30
    result_seconds: float = 300.0
    connections: int = 512
    client_seconds: float = 120.0
    audio_bytes: int = 2**30
    audio_seconds: float = 4 * 3600
    transcriptions: int = 4
    live_sessions: int = 64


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
