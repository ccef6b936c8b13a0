"""The compose file: valid, closed to the network, and made of commands that work."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import yaml

from fleetfit.remote import Remote
from fleetfit_core.errors import BrokerError
from tests.broker_coordinator.enrolment.gateway import free_ports, open_folder
from tests.processes import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])


def need(program):
    return shutil.which(program, path=PATH) or pytest.skip(f"{program} is not installed")


def test_docker_compose_accepts_it_and_publishes_on_loopback_only():
    command = [need("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[
        "services"
    ]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert re.fullmatch(r"eclipse-mosquitto:\d+\.\d+\.\d+", services["broker"]["image"])


def test_its_commands_make_a_fleet_with_models_as_plain_processes():
    for program in ("mosquitto", "flock", "fleetfit"):
        need(program)
    with open_folder() as home, ExitStack() as stack, (home / "log").open("wb") as log:
        (home / "fleet").mkdir()
        (home / "fleet").chmod(0o755)
        # What Docker would supply: mounts, the broker's name, and an address in a container.
        mounts = {
            "/fleet": home / "fleet",
            "/nodes": home / "nodes",
            "/opt/demo": DEPLOY / "docker",
        }
        words = {"broker": "localhost", "8883": str(free_ports()), "0.0.0.0": "127.0.0.1"}

        def local(word):
            mount = next((mount for mount in mounts if word.startswith(mount)), None)
            return f"{mounts[mount]}{word.removeprefix(mount)}" if mount else words.get(word, word)

        def start(service):
            command = [local(word) for word in SERVICES[service]["command"]]
            variables = os.environ | {"PATH": PATH}
            process = subprocess.Popen(command, env=variables, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        def served():
            time.sleep(0.3)  # each look is a TLS connection
            with suppress(BrokerError), Remote(home / "fleet/coordinator.toml") as remote:
                return {
                    name for name, node in remote.ask("status").view.nodes.items() if node.origin
                }

        for _ in range(2):  # as at each `docker compose up`
            assert start("setup").wait() == 0, (home / "log").read_text()
        for service in ("broker", "coordinator", "agent", "agent"):
            start(service)
        wait_for(
            lambda: served() == {"node001", "node002"}, "models", explain=(home / "log").read_text
        )
