"""Telling systemd that the service is ready, and that its loop still turns."""

import os
import socket
from contextlib import suppress

from fleetfit_core.loop import Loop


def supervise(loop: Loop) -> None:
    """Report readiness now, broker or no broker, and feed the watchdog from the loop itself."""
    # Removed, so that a worker or a sensor's command cannot speak for the service.
    address = os.environ.pop("NOTIFY_SOCKET", None)
    if not address:
        return

    def notify(state: bytes) -> None:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.setblocking(False)
            sock.sendto(state, "\0" + address[1:] if address[0] == "@" else address)

    notify(b"READY=1")
    if microseconds := int(os.environ.get("WATCHDOG_USEC", 0)):
        loop.every(microseconds / 4e6, lambda: notify(b"WATCHDOG=1"))
