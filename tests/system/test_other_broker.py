"""A broker that can be clustered serves a fleet unchanged."""

import shutil
import subprocess

import pytest

from fleetfit.simulation.broker import free_port
from tests.brokers import Subscriber
from tests.memory import line
from tests.processes import wait_for
from tests.system.deployment import Deployment

NATS = """
server_name: test
listen: "127.0.0.1:-1"
jetstream {{ store_dir: "{folder}" }}
mqtt {{ listen: "127.0.0.1:{port}" }}
max_payload: 2MB
"""


def test_a_fleet_runs_on_the_mqtt_listener_of_nats(tmp_path):
    if not (program := shutil.which("nats-server") or shutil.which("/usr/sbin/nats-server")):
        pytest.skip("nats-server is not installed")
    port, log = free_port(), tmp_path / "nats.log"
    (tmp_path / "nats.conf").write_text(NATS.format(folder=tmp_path, port=port))
    with Deployment(tmp_path, f"mqtt://127.0.0.1:{port}") as fleet:
        nats = subprocess.Popen([program, "-c", tmp_path / "nats.conf", "-l", log])
        fleet.enter_context(nats)
        fleet.callback(nats.kill)
        wait_for(lambda: log.exists() and "Server is ready" in log.read_text(), "NATS")
        for seed, node in enumerate("ab"):
            fleet.agent(node, line(300, seed=seed))
        fleet.coordinator()
        assert fleet.settle().rounds
        published = fleet.next_prediction(fleet.enter_context(Subscriber(port)), "a")
        assert published["prediction"] == pytest.approx(published["actual"], abs=0.6)
        fleet.services["b"].kill()
        fleet.wait(lambda view: not view.nodes["b"].online, "b's will")
