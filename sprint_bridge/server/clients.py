"""Keeps slow, silent and vanished clients from holding connections and memory."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator
from typing import TypeVar

from aiohttp import web
from typing_extensions import override

from sprint_bridge.server.forms import AudioForm
from sprint_bridge.server.limits import MAX_BODIES_AT_ONCE, Refusal, ServerLimits

Value = TypeVar("Value")

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n"


class Connections:
    """Turns away connections over the limit, and ends those that are idle for too long."""

    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        # When each became idle; None while one of its requests is answered.
        self._idle_since: dict[web.RequestHandler, float | None] = {}

    def accept(self, server: web.Server) -> asyncio.Protocol:
        if len(server.connections) >= self._limits.connections:
            return _TurnAway()
        return server()

    @contextlib.contextmanager
    def answering(self, request: web.Request) -> Iterator[None]:
        self._idle_since[request.protocol] = None
        try:
            yield
        finally:
            self._idle_since.pop(request.protocol, None)

    async def end_idle(self, server: web.Server) -> None:
        """Runs until it is cancelled. aiohttp itself waits for ever for a first request."""
        seconds = self._limits.client_seconds
        while True:
            await asyncio.sleep(seconds / 8)
            now = time.monotonic()
            self._idle_since = {c: self._idle_since.get(c, now) for c in server.connections}
            for connection, since in self._idle_since.items():
                if since is not None and now - since > seconds and connection.transport:
                    connection.transport.abort()


class _TurnAway(asyncio.Protocol):
    """Answers 503 without reading anything."""

    @override
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        transport.write(_BUSY)
        transport.close()


class _Patience:
    """The time that one transfer may still spend waiting for its client."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    async def wait(self, step: Awaitable[Value]) -> Value:
        start = time.monotonic()
        value = await asyncio.wait_for(step, self._seconds)
        self._seconds -= time.monotonic() - start
        return value


class Uploads:
    """Receives request bodies, of which only so many bytes may be under way at once."""

    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        self._bytes = 0
        self._audio_bytes = 0

    async def receive(self, request: web.Request) -> bytearray:
        max_bytes = self._limits.body_bytes
        body = bytearray()
        try:
            async for block in self._blocks(request, max_bytes):
                if self._bytes + len(block) > MAX_BODIES_AT_ONCE * max_bytes:
                    raise Refusal(429, "Too many requests are being received. Try again.")
                body += block
                self._bytes += len(block)
            return body
        finally:
            self._bytes -= len(body)

    @contextlib.asynccontextmanager
    async def audio_form(self, request: web.Request) -> AsyncIterator[AudioForm]:
        """The form counts against the limits until the block ends."""
        limits = self._limits
        form = AudioForm(request.headers.get("Content-Type", ""))
        try:
            async for block in self._blocks(request, limits.audio_bytes):
                held = self._audio_bytes + len(block)
                if held > MAX_BODIES_AT_ONCE * limits.audio_bytes:
                    raise Refusal(429, "Too much audio is waiting. Try again.")
                self._audio_bytes = held
                form.write(block, max(held, request.content_length or 0) > limits.body_bytes)
            form.finish()
            yield form
        finally:
            self._audio_bytes -= form.size
            form.close()

    async def _blocks(self, request: web.Request, max_bytes: int) -> AsyncIterator[bytes]:
        """A client gets its time anew for each `body_bytes` of a larger upload."""
        seconds, step = self._limits.client_seconds, self._limits.body_bytes
        patience = _Patience(seconds)
        size = 0
        try:
            _check_size(request.content_length or 0, max_bytes)
            while not request.content.at_eof():
                block = await patience.wait(request.content.readany())
                if (size + len(block)) // step > size // step:
                    patience = _Patience(seconds)
                _check_size(size := size + len(block), max_bytes)
                yield block
        except asyncio.TimeoutError:
            raise Refusal(408, f"The body kept the server waiting for {seconds:g} s.") from None
        except web.RequestPayloadError as error:
            raise Refusal(400, f"The body cannot be read: {error}") from None


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise Refusal(413, f"The body is over the limit of {max_bytes} bytes.")


class Download:
    """A response that is made piece by piece, no faster than the client reads it."""

    def __init__(self, request: web.Request, content_type: str, limits: ServerLimits) -> None:
        self._request = request
        self._patience = _Patience(limits.client_seconds)
        self.response = web.StreamResponse(headers={"Content-Type": content_type})

    async def send(self, pieces: Iterable[bytes]) -> None:
        """Raises ConnectionError if the client is gone or too slow."""
        await self.response.prepare(self._request)
        try:
            for piece in pieces:
                await self._patience.wait(self.response.write(piece))
                await asyncio.sleep(0)  # A client that keeps up would leave no time for others.
        except asyncio.TimeoutError:
            if self._request.transport:
                self._request.transport.abort()
            raise ConnectionAbortedError from None
