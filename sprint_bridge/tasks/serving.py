"""Serves a model over HTTP."""

import ipaddress
import socket

from sprint_bridge.errors import ConfigError
from sprint_bridge.extras import require_extra
from sprint_bridge.log import log
from sprint_bridge.tasks.jobs import ServerLimits
from sprint_bridge.tasks.models import AcousticModel, scorer_of

TOKEN_VARIABLE = "SPRINT_BRIDGE_TOKEN"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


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
    if not token and not is_loopback(host):
        raise ConfigError(f"Serving on {host!r} needs a token. Set {TOKEN_VARIABLE}.")

    from aiohttp import web

    from sprint_bridge.tasks.routes import make_app

    app = make_app(scorer_of(model), limits or ServerLimits(), token or None)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {error}. Change --port."
        ) from error
    with listener:
        log.info(
            "Serving on http://%s:%d",
            f"[{host}]" if ":" in host else host,
            listener.getsockname()[1],
        )
        web.run_app(app, sock=listener, print=None, access_log=None, shutdown_timeout=5)
