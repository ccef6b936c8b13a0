"""The overhead of one ADMM round over mosquitto: everything but the solves.

The real coordinator and agents pass a recorded round and its result, with both solves cut out.
Beside them, Flower's gRPC round and a bare paho echo carry payloads of the same sizes. With 10
nodes each node is a process; with 100 they share one.
"""

import multiprocessing
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from socket import IPPROTO_TCP, TCP_NODELAY
from types import SimpleNamespace

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from agent import duties
from agent.node import Agent
from agent.settings import NodeSettings
from agent.worker import perform
from benchmarks.peers.flower import federation
from broker_coordinator import cycle
from broker_coordinator.config import FleetSettings
from broker_coordinator.coordinator import Coordinator
from fleetfit_core.config import Connection
from fleetfit_core.learning import mmd
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.sharing.learner import Learner
from fleetfit_core.learning.sharing.records import Result, Round
from fleetfit_core.learning.sharing.run import Run, start
from fleetfit_core.learning.sharing.settings import SharingSettings
from fleetfit_core.learning.svm.ocsvm import take_survey
from fleetfit_core.loop import Loop
from fleetfit_core.protocol.link import Link
from fleetfit_core.protocol.topics import Topics
from fleetfit_core.state import Store
from tests.brokers import Mosquitto
from tests.memory import TASK, line

ROUNDS = 400
TOPICS = Topics("bench")


def record() -> tuple[Run, Round, Result]:
    """A round from the middle of a real run of a linear model of 12 features, and its result."""
    rng, spec = np.random.default_rng(0), Spec("svr", "linear")
    nodes = {name: rng.normal(size=(200, 13)) for name in "abc"}
    rows = {name: Rows(table[:, 1:], table.sum(axis=1)) for name, table in nodes.items()}
    surveys = {name: take_survey(each, spec, 0) for name, each in rows.items()}
    distances = mmd.distances(list(surveys.values()), fleet_scale(list(surveys.values())), 0)
    run = start("lasso", surveys, distances, spec, SharingSettings(), {}, 0)
    learners = {name: Learner(run.setup, each, None) for name, each in rows.items()}
    for _ in range(3):
        due = run.rounds_due()
        run.absorb(results := {name: learners[name].answer(due[name]) for name in due})
    return run, due["a"], results["a"]


def agents(port: int, names: Sequence[str], result: Result) -> None:
    duties.Learner = lambda *_: SimpleNamespace(answer=lambda _: result)
    loop = Loop()

    def join(name: str) -> None:
        def submit(job: duties.Job) -> None:
            loop.post(lambda: (agent.job_finished(perform(job), time.monotonic()), link.flush()))

        agent = Agent(NodeSettings(node=name), TOPICS, Store(), submit, time.monotonic())
        agent.read(line(50), time.monotonic())
        link = Link(loop, Connection(broker=f"mqtt://127.0.0.1:{port}"), name, agent)

    for name in names:
        join(name)
    loop.run()


def ours(port: int, names: Sequence[str], run: Run, request: Round) -> tuple[float, int, int]:
    """The median round in seconds, and a round's bytes down and up for one node."""
    ends: list[float] = []

    def absorb(results: Mapping[str, Result]) -> None:
        assert len(results) == len(names)
        ends.append(time.perf_counter())

    due = dict.fromkeys(names, request)
    cycle.start = lambda *_: SimpleNamespace(
        setup=run.setup,
        progress=run.progress,
        outcomes={},
        absorb=absorb,
        rounds_due=lambda: due if len(ends) < ROUNDS else {},
    )
    settings = FleetSettings.model_validate(
        {"task": TASK | {"strategy": "lasso"}, "timing": {"settle": 999}}
    )
    coordinator = Coordinator(settings, TOPICS, Store(), time.monotonic())
    with Loop() as loop:
        link = Link(loop, Connection(broker=f"mqtt://127.0.0.1:{port}"), "hub", coordinator)
        loop.run(lambda: len(coordinator.roster.ready()) == len(names))
        coordinator.retrain()
        loop.run(lambda: coordinator.library.ledger.cycles)
        link.close()
    cost = coordinator.library.ledger.costs["lasso"]
    return (
        statistics.median(np.diff(ends)),
        cost.bytes_down // cost.answers,
        cost.bytes_up // cost.answers,
    )


def paho(port: int, topic: str, on_message: Callable[..., object]) -> Client:
    client, subscribed = Client(CallbackAPIVersion.VERSION2), threading.Event()
    client.on_socket_open = lambda _c, _d, sock: sock.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
    client.on_message, client.on_subscribe = on_message, lambda *_: subscribed.set()
    client.connect("127.0.0.1", port)
    client.subscribe(topic)
    client.loop_start()
    subscribed.wait()
    return client


def echoes(port: int, names: Sequence[str], size: int) -> None:
    clients = [
        paho(port, f"down/{name}", lambda c, *_: c.publish("up", bytes(size))) for name in names
    ]
    for client in clients:
        client.publish("up")
    threading.Event().wait()


def bare(port: int, names: Sequence[str], down: int, start_nodes: Callable[[], None]) -> float:
    ends: list[float] = []
    heard, done = [0], threading.Event()

    def on_message(client: Client, *_: object) -> None:
        heard[0] += 1
        if heard[0] % len(names) == 0:
            ends.append(time.perf_counter())
            for name in names if len(ends) < ROUNDS else done.set() or ():
                client.publish(f"down/{name}", bytes(down))

    hub = paho(port, "up", on_message)
    start_nodes()
    done.wait()
    hub.disconnect()
    return statistics.median(np.diff(ends))


def spawn(
    stack: ExitStack, target: Callable[..., None], port: int, names: Sequence[str], *rest: object
) -> None:
    for group in [[name] for name in names] if len(names) <= 10 else [names]:
        process = multiprocessing.get_context("fork").Process(
            target=target, args=(port, group, *rest)
        )
        process.start()
        stack.callback(process.kill)


def compare(port: int, nodes: int) -> None:
    run, request, result = record()
    names = [f"pi{number}" for number in range(nodes)]
    with ExitStack() as stack:
        spawn(stack, agents, port, names, result)
        seconds, down, up = ours(port, names, run, request)
    print(f"{nodes} nodes, {down} B down and {up} B up: fleetfit {seconds * 1e3:.2f} ms")
    with ExitStack() as stack:
        echo = bare(port, names, down, lambda: spawn(stack, echoes, port, names, up))
    print(f"  bare paho echo {echo * 1e3:.2f} ms; fleetfit takes {seconds / echo:.2f} times that")
    if nodes <= 10:
        with federation(nodes, ROUNDS, down, up) as (server, _):
            flower = float(server.stdout.read())
        print(f"  Flower {flower * 1e3:.2f} ms; fleetfit takes {seconds / flower:.2f} times that")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder)) as broker:
        for nodes in (10, 100):
            compare(broker.port, nodes)


if __name__ == "__main__":
    main()
