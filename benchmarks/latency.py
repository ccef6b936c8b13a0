"""From a source's reading to its published prediction, beside a bare inference and publish.

The agent's side is the real service, entered where its sources enter it. Each time ends when an
independent subscriber has the message. The bare side runs the same model, once.
"""

import json
import queue
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from agent.config import AgentConfig
from agent.service import Service
from agent.sources.sampler import Batch
from benchmarks.rounds import paho
from fleetfit_core.config import load
from fleetfit_core.loop import Loop
from fleetfit_core.state import Store
from tests.brokers import Mosquitto
from tests.memory import line
from tests.system.deployment import Deployment

READINGS, BACKLOG = 3000, 20_000


def main() -> None:
    with tempfile.TemporaryDirectory() as name, Mosquitto(folder := Path(name)) as broker:
        with Deployment(folder, broker.url) as fleet:
            fleet.agent("pi", line(5000))
            fleet.coordinator()
            fleet.settle()
            fleet.services["pi"].stop()
        compare(folder, broker.port)


def compare(folder: Path, port: int) -> None:
    services: queue.SimpleQueue[Service] = queue.SimpleQueue()

    def serve() -> None:
        loop, store = Loop(), Store(folder / "state" / "agent-pi.db")
        services.put(Service(load(AgentConfig, folder / "pi.toml"), loop, store))
        loop.run()

    threading.Thread(target=serve, daemon=True).start()
    service, heard = services.get(), queue.SimpleQueue[float]()
    paho(port, "fleetfit/+/from/+/+/prediction", lambda *_: heard.put(time.perf_counter()))
    client = paho(port, "unused", print)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        service.agent.assignment.models.current.built.onnx, options
    )

    def ours(readings: list[dict[str, float]]) -> None:
        service.deliver(Batch(readings, 0, None, {}, {}, {}))

    def bare(readings: list[dict[str, float]]) -> None:
        for reading in readings:
            (answer,) = session.run(["prediction"], {"readings": np.array([[reading["x"]]])})
            client.publish(
                "fleetfit/x/from/pi/main/prediction", json.dumps({"prediction": answer[0]}), 1
            )

    def timed(
        send: Callable[[list[dict[str, float]]], None], readings: list[dict[str, float]]
    ) -> float:
        started = time.perf_counter()
        for first in range(0, len(readings), 1000):
            send(readings[first : first + 1000])
        return max(heard.get(timeout=30) for _ in readings) - started

    time.sleep(2)
    while not heard.empty():  # outputs from before the restart would be taken for answers
        heard.get()
    pairs = [(timed(ours, [r]), timed(bare, [r])) for r in line(READINGS, seed=1)]
    time.sleep(1)
    assert heard.empty()
    agent, peer = (statistics.median(times) * 1e6 for times in zip(*pairs, strict=True))
    print(f"One reading: {agent:.0f} µs, against {peer:.0f} µs bare: {agent / peer:.2f} times")
    agent, peer = (timed(send, line(BACKLOG, seed=2)) / BACKLOG * 1e6 for send in (ours, bare))
    print(
        f"A backlog: {agent:.0f} µs a reading, against {peer:.0f} µs bare: {agent / peer:.2f} times"
    )


if __name__ == "__main__":
    main()
