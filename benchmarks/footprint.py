"""An agent's memory and CPU as a real process, beside an idle Flower client."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from agent.worker_process import IDLE_SECONDS
from benchmarks.peers.flower import federation
from tests.brokers import Mosquitto
from tests.processes import Service, status, wait_for

FEATURES, WINDOW, SECONDS = 8, 5000, 60
NAMES = [f"x{number}" for number in range(FEATURES)]


def resident(pid: int) -> float:
    """Megabytes, with all child processes."""
    total = 0
    for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


def floor() -> float:
    """Megabytes that the required libraries take by themselves."""
    script = """
import numpy, onnxruntime, onnxruntime.datasets, paho.mqtt.client, pydantic
pydantic.create_model("Message", value=(float, ...))
session = onnxruntime.InferenceSession(onnxruntime.datasets.get_example("mul_1.onnx"))
print(flush=True)
input()
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        megabytes = resident(process.pid)
        process.communicate(b"\n")
    return megabytes


def main() -> None:
    rng = np.random.default_rng()

    def rows(count: int) -> str:
        X = rng.normal(size=(count, FEATURES))
        y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=count)
        return "".join(",".join(f"{v:.4f}" for v in row) + "\n" for row in np.column_stack([X, y]))

    with tempfile.TemporaryDirectory() as name, Mosquitto(folder := Path(name)) as broker:
        readings, hub, node = (folder / name for name in ("pi.csv", "hub.toml", "pi.toml"))
        readings.write_text(",".join([*NAMES, "y\n"]) + rows(WINDOW))
        hub.write_text(f'broker = "{broker.url}"\n[task]\ntarget = "y"\nfeatures = {NAMES}')
        source = '[[sources]]\nkind = "file"\npath = "pi.csv"'
        node.write_text(f'node = "pi"\nbroker = "{broker.url}"\n{source}')
        # A second node, so that the cycle includes lasso rounds. The first trains, as it has more.
        (folder / "other.csv").write_text(",".join([*NAMES, "y\n"]) + rows(500))
        (other := folder / "other.toml").write_text(node.read_text().replace('"pi', '"other'))
        with Service("agent", node) as agent, Service("agent", other), Service("coordinator", hub):
            pid, peaks = agent.process.pid, []
            wait_for(
                lambda: (
                    peaks.append(resident(pid)) or "is over" in hub.with_suffix(".log").read_text()
                ),
                "a cycle",
            )
            view = status(hub)
            assert view["nodes"]["pi"]["trained"] and view["rounds"]
            time.sleep(IDLE_SECONDS + 2)
            with readings.open("a", buffering=1) as file:
                file.write(rows(1))
                time.sleep(1)
                before = sum(psutil.Process(pid).cpu_times()[:2])
                for _ in range(SECONDS):
                    file.write(rows(1))
                    time.sleep(1)
            cpu = (sum(psutil.Process(pid).cpu_times()[:2]) - before) / SECONDS
            serving, parts = resident(pid), psutil.Process(pid).memory_info()
            agent.stop()
            with Service("agent", node) as again, readings.open("a", buffering=1) as file:
                file.write(rows(1))
                time.sleep(10)
                restarted = resident(again.process.pid)
    with federation(1, 1, 100, 100, awaited=2) as (_, clients):
        time.sleep(10)
        flower = resident(clients[0].pid)
    print(f"Peak through a cycle on {WINDOW:,} rows of {FEATURES} features: {max(peaks):.0f} MB")
    print(f"Serving afterwards: {serving:.1f} MB, {cpu:.2%} of a core at one reading a second")
    print(f"  of which mapped library files: {parts.shared / 1e6:.1f} MB")
    print(f"Serving before any cycle of its own, on a stored model: {restarted:.1f} MB")
    print(
        f"numpy, pydantic, paho and onnxruntime with one model, and no fleetfit: {floor():.1f} MB"
    )
    print(f"Flower with scikit-learn: {flower:.0f} MB; the agent is {serving / flower:.0%} of it")


if __name__ == "__main__":
    main()
