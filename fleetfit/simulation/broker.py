"""A private broker on loopback for the length of a simulation."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from fleetfit_core.errors import BrokerError

_STARTUP = 30  # seconds

_MOSQUITTO_CONFIG = """\
listener {port} 127.0.0.1
allow_anonymous true
set_tcp_nodelay true
max_queued_messages 100000
"""
# If the simulation is killed outright, this shell sees its input close, and ends the broker.
_TETHER = '"$@" & read _; kill $!; wait'


class Broker(NamedTuple):
    name: str
    port: int
    process: subprocess.Popen[bytes]

    def wait(self) -> str:
        """Block until it listens, and return its URL."""
        deadline = time.monotonic() + _STARTUP
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
                return f"mqtt://127.0.0.1:{self.port}"
            time.sleep(0.02)
        raise BrokerError(f"{self.name} did not start on port {self.port}; try --broker")


@contextmanager
def private_broker() -> Iterator[Broker]:
    """Start mosquitto if it is on the path, or else amqtt. Either ends when its input closes."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="fleetfit-") as folder:
        if os.name == "posix" and (mosquitto := shutil.which("mosquitto")):
            config = Path(folder, "mosquitto.conf")
            config.write_text(_MOSQUITTO_CONFIG.format(port=port))
            name, command = (
                "mosquitto",
                ["/bin/sh", "-c", _TETHER, "sh", mosquitto, "-c", str(config)],
            )
        else:
            name = "the embedded amqtt"
            command = [sys.executable, "-P", "-m", "fleetfit.simulation.embedded", str(port)]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ) as process:
            yield Broker(name, port, process)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return int(sock.getsockname()[1])
