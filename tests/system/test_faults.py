"""Real processes and a real broker, killed, frozen, cut off and starved.

Each victim dies in one step of the cycle here. With FLEETFIT_ALL_FAULTS=1 it dies in every step.
"""

import itertools
import json
import os
import resource
import signal
import socket
import threading
from contextlib import suppress

import psutil
import pytest

from fleetfit_core.protocol.codec import decode
from fleetfit_core.protocol.work import Request
from tests.brokers import Subscriber
from tests.memory import line
from tests.processes import fleetfit, wait_for
from tests.system.deployment import Deployment

QUICK = """
strategy = "{strategy}"
[nodes]
heartbeat = 2
[timing]
settle = 1
resend = 1
retry = 2
round_deadline = 2
"""
STEPS = ["survey", "train", "offer", "solve", "deliver"]
VICTIMS = ["agent", "worker", "coordinator", "broker"]
KILLS = (
    list(itertools.product(VICTIMS, STEPS))
    if os.environ.get("FLEETFIT_ALL_FAULTS")
    else [("agent", "deliver"), ("worker", "train"), ("coordinator", "solve"), ("broker", "offer")]
)


@pytest.fixture
def fleet(tmp_path, broker):
    with Deployment(tmp_path, broker.url) as deployment:
        deployment.subscriber = deployment.enter_context(Subscriber(broker.port))
        yield deployment
        assert "Traceback" not in deployment.logs()


def predicts_well(fleet, node):
    published = fleet.next_prediction(fleet.subscriber, node)
    assert published["prediction"] == pytest.approx(published["actual"], abs=0.6)
    return published


@pytest.mark.parametrize(("victim", "step"), KILLS)
def test_the_fleet_recovers_from_kill_9(fleet, broker, victim, step):
    killed = []

    def kill_at_the_step(_client, _data, message):
        if not killed and decode(Request, message.payload).work.kind == step:
            agent = fleet.services[message.topic.split("/")[3]]
            if victim == "worker":
                wait_for(agent.children, "the worker")[0].kill()
                killed.append(None)
            else:
                service = {"agent": agent, "broker": broker}.get(victim) or fleet.services[victim]
                service.kill()
                killed.append(service)

    fleet.subscriber.client.message_callback_add("fleetfit/+/to/+/+/request", kill_at_the_step)
    for seed, node in enumerate("ab"):
        fleet.agent(node, line(300, seed=seed))
    wait_for(lambda: fleet.logs().count("connected") == 2, "both agents")
    fleet.coordinator(QUICK.format(strategy="lasso" if step == "deliver" else "auto"))
    if service := wait_for(lambda: killed, f"the {step} step", explain=fleet.logs)[0]:
        service.start()
    view = fleet.settle()
    wait_for(fleet.subscriber.client.is_connected, "the subscriber")
    for node in "ab":
        assert view.nodes[node].rows == 300
        predicts_well(fleet, node)


def test_a_frozen_node_holds_nobody_up_and_is_served_when_it_thaws(fleet):
    agents = {node: fleet.agent(node, line(300, seed=seed)) for seed, node in enumerate("ab")}
    frozen = []

    def freeze(_client, _data, _message):
        if not frozen:
            frozen.append(agents["a"].process.send_signal(signal.SIGSTOP))

    fleet.subscriber.client.message_callback_add("fleetfit/+/to/a/+/request", freeze)
    fleet.coordinator(QUICK.format(strategy="auto"))
    fleet.wait(
        lambda v: len(v.nodes) == 2 and v.nodes["b"].origin and not v.nodes["a"].online, "b's model"
    )
    agents["a"].process.send_signal(signal.SIGCONT)
    fleet.settle()
    predicts_well(fleet, "a")


class Radio:
    """A relay to the broker that can swallow everything, as a link out of range does."""

    def __init__(self, port):
        self.cut = False
        self._port, self._server = port, socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        self._sockets = [self._server]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for sock in self._sockets:
            sock.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._server.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if not self.cut:
                    sink.sendall(data)


def test_outputs_made_on_a_cut_link_arrive_in_order_even_after_a_kill(fleet, broker):
    radio = Radio(broker.port)
    fleet.callback(radio.close)
    agent = fleet.agent("a", line(300), "keepalive = 2\nflush_interval = 0.1", radio.url)
    fleet.coordinator(QUICK.format(strategy="local"))
    fleet.settle()
    radio.cut = True
    fleet.append("a", line(250, seed=1))
    fleet.wait(lambda view: not view.nodes["a"].online, "a to go offline")
    wait_for(lambda: "lost the broker" in agent.log.read_text(), "a to notice")
    agent.kill()
    agent.start()
    radio.cut = False
    assert predicts_well(fleet, "a")["reading"] == 550
    readings = [json.loads(p)["reading"] for p in fleet.subscriber.payloads("/prediction")]
    assert list(dict.fromkeys(readings)) == list(range(299, 551))


STEPPED_CLOCK = """
import pathlib, time
real = time.time
time.time = lambda: real() + 86_400 * int(pathlib.Path({clock!r}).read_text())
time.time_ns = lambda: int(time.time() * 1e9)
"""


def test_a_clock_stepped_days_either_way_changes_nothing(fleet, tmp_path):
    (clock := tmp_path / "clock").write_text("0")
    (tmp_path / "sitecustomize.py").write_text(STEPPED_CLOCK.format(clock=str(clock)))
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    fleet.agent("a", line(300), env=env)
    coordinator = fleet.coordinator(QUICK.format(strategy="local"), env=env)
    fleet.settle()
    before = predicts_well(fleet, "a")
    for turn, days in enumerate((9, -5), start=1):
        (tmp_path / "next").write_text(str(days))
        (tmp_path / "next").replace(clock)
        assert fleetfit("retrain", "--config", coordinator.config).returncode == 0
        fleet.wait(lambda view, cycles=turn: view.cycles > cycles and not view.busy, "a cycle")
        assert (predicts_well(fleet, "a")["time"] - before["time"]) / 86_400 == pytest.approx(
            days, abs=0.1
        )
    assert "offline" not in fleet.logs()


def test_a_full_disk_and_zero_filled_state_leave_no_node_without_its_model(fleet, tmp_path):
    agent = fleet.agent("a", line(300), "flush_interval = 0.2")
    coordinator = fleet.coordinator(QUICK.format(strategy="local"))
    model = fleet.settle().nodes["a"].model

    # Past this limit the kernel refuses to extend a file, as it does on a full disk.
    process, state = psutil.Process(agent.process.pid), tmp_path / "state" / "agent-a.db"
    process.rlimit(resource.RLIMIT_FSIZE, (state.stat().st_size, resource.RLIM_INFINITY))
    fleet.append("a", line(800, seed=1))
    fleet.wait(lambda view: "cannot write" in str(view.nodes["a"].problems), "the complaint")
    assert predicts_well(fleet, "a")["model"] == model
    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    fleet.wait(lambda view: not view.nodes["a"].problems, "the disk to take writes")
    agent.kill()
    agent.start()
    assert predicts_well(fleet, "a")["reading"] == 1101

    for service, file in [(agent, state), (coordinator, state.with_name("coordinator.db"))]:
        (tmp_path / "a.csv").write_text("x,y\n")  # so that only the other side can supply the model
        fleet.append("a", line(3, seed=3))
        service.kill()
        file.write_bytes(bytes(file.stat().st_size))
        service.start()
        fleet.wait(
            lambda view, name=file.stem: f"set aside as {name}.damaged-1" in str(view), "the report"
        )
        assert fleet.settle().nodes["a"].model == model
    assert predicts_well(fleet, "a")["model"] == model
