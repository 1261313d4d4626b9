"""Carries live sessions over WebSockets, so that no client has to wait for another."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from aiohttp import WSCloseCode, WSMsgType, web

from sprint_bridge.server.limits import MAX_MESSAGE_BYTES, Refusal, ServerLimits
from sprint_bridge.server.vosk import Conversation
from sprint_bridge.util.errors import BridgeError

Value = TypeVar("Value")

# A long message is heard in parts, so that the work ends soon after its client has left.
_PART_BYTES = 2**16


class LiveSockets:
    """Each session works in a thread of its own, and its next message waits in the network."""

    def __init__(self, limits: ServerLimits) -> None:
        self._limits = limits
        self._executor = ThreadPoolExecutor(limits.live_sessions)
        self._open: set[web.WebSocketResponse] = set()

    async def serve(self, request: web.Request, conversation: Conversation) -> web.StreamResponse:
        # aiohttp's own answer to a ping would wait for ever for a client that does not read.
        size = min(MAX_MESSAGE_BYTES, self._limits.body_bytes) + 1  # the first that it refuses
        socket = web.WebSocketResponse(autoping=False, compress=False, max_msg_size=size)
        if not socket.can_prepare(request):
            raise Refusal(400, "This is the WebSocket for live audio, in Vosk's protocol.")
        if len(self._open) >= self._limits.live_sessions:
            raise Refusal(429, f"All {self._limits.live_sessions} live sessions are in use.")
        self._open.add(socket)
        try:
            await socket.prepare(request)
            try:
                await self._converse(socket, conversation)
                await self._in_time(socket.close())
            except (Refusal, BridgeError) as error:
                await self._in_time(socket.send_str(json.dumps({"error": str(error)})))
                await self._in_time(socket.close(code=WSCloseCode.POLICY_VIOLATION))
        except (asyncio.TimeoutError, ConnectionError):
            if request.transport:
                request.transport.abort()
        finally:
            self._open.remove(socket)
        return socket

    async def close(self, _: web.Application) -> None:
        """Tells the clients that the server is going away."""
        closing = [one.close(code=WSCloseCode.GOING_AWAY) for one in self._open if one.prepared]
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.gather(*closing), 1)

    def end_threads(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    async def _converse(self, socket: web.WebSocketResponse, conversation: Conversation) -> None:
        run = asyncio.get_running_loop().run_in_executor
        while not conversation.has_ended:
            try:
                message = await self._in_time(socket.receive())
            except asyncio.TimeoutError:
                raise Refusal(408, f"Nothing came for {self._limits.client_seconds:g} s.") from None
            reply = None
            if message.type is WSMsgType.BINARY:
                for end in range(_PART_BYTES, len(message.data) + _PART_BYTES, _PART_BYTES):
                    part = message.data[end - _PART_BYTES : end]
                    await run(self._executor, conversation.hear, part, end >= len(message.data))
                reply = conversation.reply()
            elif message.type is WSMsgType.TEXT:
                reply = await run(self._executor, conversation.obey, message.data)
            elif message.type is WSMsgType.PING:
                await self._in_time(socket.pong(message.data))
            elif message.type is not WSMsgType.PONG:
                return
            if reply:
                await self._in_time(socket.send_str(reply))
            await asyncio.sleep(0)  # A client that keeps up would leave no time for others.

    async def _in_time(self, step: Awaitable[Value]) -> Value:
        return await asyncio.wait_for(step, self._limits.client_seconds)
