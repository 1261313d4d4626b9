import asyncio
import socket

import pytest
from aiohttp import ClientSession

from sprint_bridge import api
from sprint_bridge.server.application import answering_on


@pytest.fixture
def against_server(request):
    """Runs a coroutine that gets a client of a server on loopback, by default with `model`."""

    def run(scenario, token=None, served=None, **limits):
        model = served or request.getfixturevalue("model")

        async def serving():
            server = answering_on(listener.dup(), model, api.ServerLimits(**limits), token)
            async with server, ClientSession(f"http://127.0.0.1:{port}") as client:
                await scenario(client)

        asyncio.run(serving())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        run.port = port = listener.getsockname()[1]
        yield run
