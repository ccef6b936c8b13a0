"""Flower as a peer. Its pins clash with ours, so it gets an environment of its own."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fleetfit.simulation.broker import free_port
from tests.processes import wait_for

_HOME = Path(sys.prefix, "flower")
_QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_LOG_LEVEL": "ERROR",
}

Process = subprocess.Popen[bytes]


@contextmanager
def federation(
    clients: int, rounds: int, down: int, up: int, awaited: int = 0
) -> Iterator[tuple[Process, list[Process]]]:
    """A server and its clients on loopback. With `awaited` more than `clients`, they all idle."""
    if not (_HOME / "bin" / "flwr").exists():
        subprocess.run([sys.executable, "-m", "venv", _HOME], check=True)
        subprocess.run([_HOME / "bin" / "pip", "install", "-q", "flwr", "scikit-learn"], check=True)
    port = free_port()
    with ExitStack() as stack:

        def start(role: str, *numbers: int) -> Process:
            script = Path(__file__).with_name("flower_node.py")
            command = [
                _HOME / "bin" / "python",
                "-P",
                script,
                role,
                f"127.0.0.1:{port}",
                *map(str, numbers),
            ]
            process = subprocess.Popen(
                command, env=os.environ | _QUIET, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def listens() -> bool:
            with socket.socket() as sock:
                return sock.connect_ex(("127.0.0.1", port)) == 0

        server = start("server", awaited or clients, rounds, down)
        wait_for(listens, "Flower's server")
        yield server, [start("client", up) for _ in range(clients)]
