"""Messages between us and a RASR child, over a socket that the child inherits."""

import socket
from typing import Any

from sprint_bridge.nn.io.message import encode, read_message

ROLE_VARIABLE = "SPRINT_BRIDGE_CHILD"
SOCKET_VARIABLE = "SPRINT_BRIDGE_SOCKET"


class Channel:
    """One end of that socket."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._reader = connection.makefile("rb")

    def send(self, **message: Any) -> None:
        self._socket.sendall(encode(message), getattr(socket, "MSG_NOSIGNAL", 0))

    def receive(self) -> dict[str, Any]:
        """Raises EOFError if the other end is gone, also in mid-message."""
        return dict(read_message(self._reader.read))

    def close(self) -> None:
        self._reader.close()
        self._socket.close()
