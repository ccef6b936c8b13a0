"""The agent, the coordinator and the commands that steer them, as processes."""

import json
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from fleetfit.simulation.broker import free_port
from tests.brokers import Mosquitto, Subscriber
from tests.memory import line
from tests.processes import fleetfit, status, wait_for
from tests.system.deployment import AGENT, COORDINATOR, Deployment


def test_a_fleet_started_in_any_order_reaches_models_and_obeys_its_operator(tmp_path):
    broker = Mosquitto(tmp_path)
    with Deployment(tmp_path, broker.url) as fleet:
        fleet.agent("pi2", line(400, seed=2))
        fleet.coordinator()
        fleet.agent("pi3", line(400, seed=3))
        wait_for(lambda: "will keep trying" in fleet.logs(), "a complaint")
        fleet.enter_context(broker)
        fleet.agent("pi4", line(400, seed=4))
        fleet.agent("pi5", line(400, slope=-2, seed=5))
        fleet.settle()
        config = "--config", fleet.services["coordinator"].config

        nodes = status(config[1])["nodes"]
        assert list(nodes) == ["pi2", "pi3", "pi4", "pi5"]
        assert all((n["online"], n["rows"], n["skipped"]) == (True, 400, 0) for n in nodes.values())
        assert not all(node["trained"] for node in nodes.values())
        assert "pi5" in fleetfit("status", *config).stdout

        subscriber = fleet.enter_context(Subscriber(broker.port))
        first = fleet.next_prediction(subscriber, "pi2")
        assert first["prediction"] == pytest.approx(first["actual"], abs=0.6)
        maps = [m.path for m in psutil.Process(fleet.services["pi2"].process.pid).memory_maps()]
        assert not [
            path for path in maps if "/sklearn/" in path or "/onnx/" in path or "/scipy" in path
        ]

        fleet.append("pi2", line(300, offset=5))
        fleet.wait(
            lambda view: view.nodes["pi2"].model != first["model"] and not view.busy, "drift"
        )
        assert fleetfit("rollback", "pi2", *config).returncode == 0
        fleet.wait(lambda view: view.nodes["pi2"].held, "the hold")
        assert "held" in fleetfit("retrain", "pi2", *config).stderr
        assert fleetfit("rollback", "pi2", "--release", *config).returncode == 0
        assert "no node is named 'pi9'" in fleetfit("rollback", "pi9", *config).stderr
        labelled = fleetfit("label", "pi3", "-1.5", "--first", 10, "--last", 12, *config)
        assert labelled.stdout == "Labelled 3 readings, of which 3 had a target already.\n"

        assert fleet.services["pi4"].stop() == 0
        fleet.wait(lambda view: not view.nodes["pi4"].online, "pi4 to go offline")
        assert fleetfit("forget", "pi4", *config).returncode == 0
        assert "pi4" not in fleet.view().nodes

        broker.process.send_signal(signal.SIGSTOP)
        assert [fleet.services[name].stop() for name in ("pi2", "coordinator")] == [0, 0]
        assert "Traceback" not in fleet.logs()


def test_systemd_hears_ready_with_no_broker_and_pings_while_the_loop_turns(tmp_path):
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        Deployment(tmp_path, f"mqtt://127.0.0.1:{free_port()}") as fleet,
    ):
        name = f"fleetfit-test-{os.getpid()}"
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        env = os.environ | {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "400000"}
        fleet.agent("pi2", [], env=env)
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]


@pytest.mark.parametrize(
    ("command", "text", "reason"),
    [
        ("agent", AGENT.replace("{keys}", "brokr = 1"), "unknown key 'brokr'"),
        ("coordinator", COORDINATOR + "kernal = 'rbf'", "unknown key 'task.kernal'"),
        ("status", COORDINATOR, "cannot reach the broker at 127.0.0.1"),
    ],
)
def test_a_mistake_gets_one_clear_line(tmp_path, command, text, reason):
    (tmp_path / "c.toml").write_text(text.format(node="a", url=f"mqtt://127.0.0.1:{free_port()}"))
    run = fleetfit(command, "--config", tmp_path / "c.toml")
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert reason in run.stderr


def imports(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "fleetfit", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines}


def test_help_and_status_load_no_heavy_library(tmp_path):
    (tmp_path / "c.toml").write_text(COORDINATOR.format(url=f"mqtt://127.0.0.1:{free_port()}"))
    loaded = imports("--help") | imports("status", "--config", tmp_path / "c.toml")
    assert "paho.mqtt.client" in loaded
    assert not loaded & {"sklearn", "onnxruntime", "onnx", "scipy"}


@pytest.mark.parametrize(
    "module",
    ["agent.service", "agent.worker", "broker_coordinator.service", "fleetfit.simulation.run"],
)
def test_telemetry_is_off_before_onnxruntime_loads(module):
    spy = (
        "import os, sys\n"
        "def spy(event, details):\n"
        "    if event == 'import' and details[0] == 'onnxruntime':\n"
        "        print(os.environ['ORT_DISABLE_TELEMETRY'], flush=True); os._exit(0)\n"
        f"sys.addaudithook(spy); import {module}"
    )
    env = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert json.loads(subprocess.check_output([sys.executable, "-c", spy], env=env)) == 1
