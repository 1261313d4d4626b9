"""Puts the routes behind the token and the limits, on a listening socket."""

import asyncio
import contextlib
import hmac
import socket
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.typedefs import Handler

from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.server.clients import Connections
from sprint_bridge.server.jobs import Jobs
from sprint_bridge.server.limits import Refusal, ServerLimits, is_loopback
from sprint_bridge.server.live_sockets import LiveSockets
from sprint_bridge.server.routes import LIVE_PATH, Routes

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


@contextlib.asynccontextmanager
async def answering_on(
    listener: socket.socket, model: AcousticModel, limits: ServerLimits, token: str | None
) -> AsyncIterator[None]:
    """Serves while the block runs."""
    connections = Connections(limits)
    jobs = Jobs(model.scorer, limits)
    sockets = LiveSockets(limits)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            with connections.answering(request):
                _authorise(request, token)
                return await handler(request)
        except (Refusal, web.HTTPException) as refusal:
            status = refusal.status
            as_openai = {"message": str(refusal), "type": "invalid_request_error"}
            error = as_openai if request.path.startswith("/v1/") else str(refusal)
            return web.json_response({"error": error}, status=status, headers=_HEADERS.get(status))
        except ConnectionError:
            return web.Response(status=408)  # Nobody is left to read it.

    application = web.Application(middlewares=[guard])
    application.add_routes(Routes(model, jobs, sockets, limits).table())
    application.on_shutdown.append(sockets.close)
    # Without cancellation, a request would go on waiting after its client has left.
    runner = web.AppRunner(
        application, access_log=None, handler_cancellation=True, shutdown_timeout=5
    )
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(jobs.close)
        stack.callback(sockets.end_threads)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server is not None
        server = runner.server
        stack.callback(asyncio.create_task(connections.end_idle(server)).cancel)
        loop = asyncio.get_running_loop()
        accepting = await loop.create_server(lambda: connections.accept(server), sock=listener)
        stack.callback(accepting.close)
        yield


def _authorise(request: web.Request, token: str | None) -> None:
    is_live = request.path == LIVE_PATH
    origin = request.headers.get("Origin")
    if is_live and origin is not None:
        # Any page may open a WebSocket. Libraries such as websocket-client name the server itself.
        if origin.lower() not in (f"{kind}://{request.host.lower()}" for kind in ("http", "https")):
            raise Refusal(403, "A web page of another origin is not served.")
        origin = None
    if token is None:
        # A web page could otherwise reach a loopback server through the user's browser.
        host = request.host.rpartition(":")[0] or request.host
        if not is_loopback(host) or origin is not None:
            raise Refusal(403, "Without a token, only programs on this machine are served.")
    elif request.path != "/health":
        given = request.headers.get("Authorization", "")
        if is_live and "token" in request.query:  # Vosk's clients let users set only the URL.
            given = f"Bearer {request.query['token']}"
        if not hmac.compare_digest(given.encode(errors="replace"), f"Bearer {token}".encode()):
            raise Refusal(401, "Send the token as `Authorization: Bearer TOKEN`.")
