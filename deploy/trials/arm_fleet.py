"""The fleet of arm.sh. Its one argument is the emulated interpreter."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from fleetfit.remote import Remote
from fleetfit_core.errors import BrokerError

NODES = {"pi2": 0.0, "pi3": 4.0}  # each thermometer's offset
PATIENCE = """
[timing]
settle = 60
round_deadline = 300
"""


def temperature(humidity: float, node: str) -> float:
    return 40 - 0.3 * humidity + NODES[node]


def wait_until(remote: Path, what: str, holds: Callable[[Remote], object]) -> None:
    print("waiting for", what, flush=True)
    deadline = time.monotonic() + 2400
    while time.monotonic() < deadline:
        with suppress(BrokerError), Remote(remote) as coordinator:
            if holds(coordinator):
                return
        time.sleep(5)
    sys.exit(f"gave up waiting for {what}")


def is_served(coordinator: Remote) -> bool:
    view = coordinator.ask("status").view
    assert view
    nodes = view.nodes.values()
    served = sum(bool(node.origin) for node in nodes) == len(NODES) and not view.busy
    return served and view.rounds > 0 and any(node.trained for node in nodes)


def main(python: str, home: Path, stack: ExitStack) -> None:
    def run(*command: object) -> None:
        subprocess.run([str(word) for word in command], cwd=home, check=True)

    def start(*command: str) -> None:
        stack.callback(stack.enter_context(subprocess.Popen(command, cwd=home)).terminate)

    def predicts(coordinator: Remote, node: str) -> bool:
        truth = temperature(55, node)
        with (home / node / "readings.csv").open("a") as file:
            file.write(f"55,{truth}\n")
        detail = coordinator.ask("node", node).detail
        last = detail.predictions[-1] if detail and detail.predictions else None
        if last is None or last.actual != truth or not isinstance(last.prediction, float):
            return False
        print(f"{node} predicts {last.prediction:.2f} for {truth:.2f}")
        return abs(last.prediction - truth) < 0.3

    run(python, "-c", "import platform; print('agents run on', platform.machine())")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = home / "coordinator.toml"
    (home / "sources.toml").write_text('[[sources]]\nkind = "file"\npath = "readings.csv"\n')
    run("fleetfit", "init", "--host", "127.0.0.1", "--port", port)
    run("fleetfit", "enroll", *NODES)
    config.write_text(config.read_text() + PATIENCE)
    start("mosquitto", "-c", "broker/mosquitto.conf")
    start("fleetfit", "coordinator", "--config", config.name)
    rng = np.random.default_rng(0)
    for node in NODES:
        run("tar", "-xzf", f"{node}.tar.gz")
        rows = (
            f"{humidity:.1f},{temperature(humidity, node) + rng.normal(0, 0.1):.2f}\n"
            for humidity in rng.uniform(30, 80, 300)
        )
        (home / node / "readings.csv").write_text("humidity,temperature\n" + "".join(rows))
        start(python, "-m", "fleetfit", "agent", "--config", f"{node}/agent.toml")

    wait_until(config, "training and ADMM rounds", is_served)
    wait_until(config, "predictions", lambda remote: all(predicts(remote, n) for n in NODES))
    run("fleetfit", "status", "--config", config)
    print("passed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ExitStack() as processes:
        Path(folder).chmod(0o755)  # for mosquitto
        main(sys.argv[1], Path(folder), processes)
