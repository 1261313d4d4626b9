"""Serves a model over HTTP."""

import asyncio
import signal
import socket
from contextlib import AbstractAsyncContextManager

from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.server.limits import ServerLimits, is_loopback
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.extras import require_extra
from sprint_bridge.util.log import log
from sprint_bridge.util.signals import STOP_SIGNALS

TOKEN_VARIABLE = "SPRINT_BRIDGE_TOKEN"


def serve(
    model: AcousticModel,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    limits: ServerLimits | None = None,
) -> None:
    """Answers until SIGINT or SIGTERM. Any address but loopback needs a `token`."""
    require_extra("serve", "The server")
    model.settings.refuse_idle("prior_scale", "in the server, which returns posteriors")
    if not token and not is_loopback(host):
        raise ConfigError(f"Serving on {host!r} needs a token. Set {TOKEN_VARIABLE}.")

    from sprint_bridge.server.application import answering_on

    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {error}. Change --port."
        ) from error
    with listener:
        address = f"[{host}]" if ":" in host else host
        answering = answering_on(listener, model, limits or ServerLimits(), token or None)
        asyncio.run(_until_signal(answering, f"http://{address}:{listener.getsockname()[1]}"))


async def _until_signal(answering: AbstractAsyncContextManager[None], url: str) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, *STOP_SIGNALS):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # `nohup`
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with answering:
        log.info("Serving on %s", url)
        await stop.wait()
