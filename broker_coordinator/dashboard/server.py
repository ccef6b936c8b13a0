"""Serving the dashboard on threads of its own.

waitress reads requests and writes responses on one thread that never blocks, so a slow browser
holds a buffer and nothing else.
"""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from broker_coordinator.coordinator import Coordinator
from broker_coordinator.dashboard.app import create_app
from broker_coordinator.dashboard.settings import USUAL_PORT, DashboardSettings
from fleetfit_core.errors import ConfigError
from fleetfit_core.loop import Loop

log = logging.getLogger(__name__)


@contextmanager
def dashboard(
    loop: Loop, coordinator: Coordinator, settings: DashboardSettings, title: str
) -> Iterator[str]:
    """Serve for as long as the block lasts. Gives the page's URL."""
    host = f"[{settings.host}]" if settings.host.version == 6 else str(settings.host)
    hosts = {"localhost", "127.0.0.1", "[::1]", host}
    app = create_app(loop, coordinator, title, settings.read_token(), hosts)
    listener = _listen(settings)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a short queue is no news
    channels: dict[int, Any] = {}
    server: Any = create_server(
        app,
        channels,
        sockets=[listener],
        asyncore_use_poll=True,  # a simulation has more descriptors than select() allows
        max_request_body_size=1024,
        ident="fleetfit",
    )
    thread = threading.Thread(target=server.run, name="dashboard", daemon=True)
    thread.start()
    try:
        yield f"http://{host}:{listener.getsockname()[1]}/"
    finally:
        server.task_dispatcher.shutdown()
        # On the server's own thread, which ends when it has nothing left to watch.
        with suppress(OSError):  # it may have done so, and closed the trigger, before the pull
            server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()


def _listen(settings: DashboardSettings) -> socket.socket:
    host, port = str(settings.host), settings.port or USUAL_PORT
    family = socket.AF_INET6 if settings.host.version == 6 else socket.AF_INET
    try:
        if settings.port:
            return socket.create_server((host, port), family=family)
        with suppress(OSError):
            return socket.create_server((host, port), family=family)
        listener = socket.create_server((host, 0), family=family)
    except OSError as error:
        raise ConfigError(
            f"the dashboard cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}; "
            "change host or port under [dashboard], or set enabled = false"
        ) from None
    log.warning("port %d is taken, so the dashboard uses %d", port, listener.getsockname()[1])
    return listener
