"""An operator watches real services: in a browser, with commands, and with mosquitto_sub."""

import csv
import json
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from playwright.sync_api import expect

from fleetfit.simulation.broker import free_port
from tests.browser import visit
from tests.memory import line
from tests.processes import FLEETFIT, Service, fleetfit, wait_for
from tests.system.deployment import COORDINATOR, Deployment

DOCS = Path(__file__).parents[2] / "docs"
TABLES = """\
kernel = "linear"
strategy = "reuse"
[timing]
settle = 0.2
[dashboard]
port = {port}
"""


@pytest.fixture
def deployment(tmp_path, broker):
    with Deployment(tmp_path, broker.url) as deployment:
        deployment.port = free_port()
        yield deployment


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_a_browser_sees_reuse_an_outage_and_a_rollback(deployment):
    coordinator = deployment.coordinator(TABLES.format(port=deployment.port))
    deployment.wait(lambda view: True, "the coordinator")
    with visit(f"http://127.0.0.1:{deployment.port}/") as page:
        verdict = page.locator("h1")
        expect(verdict).to_have_text("No node has joined yet")
        expect(page.locator("#waiting")).to_have_text("Waiting for a node to come online")
        donor = deployment.agent("a", line(1000))
        expect(verdict).to_have_text("The one node is well")
        expect(page.locator("#map .arrow")).to_have_count(0)
        deployment.agent("b", line(400, seed=1))
        expect(page.locator("#map .arrow")).to_have_text(["a → b"])

        donor.kill()
        expect(verdict).to_have_text("1 of 2 nodes needs attention")
        expect(page.locator("#nodes tbody tr").first).to_contain_text("aoffline")
        expect(page.locator("#map .absent")).to_have_count(1)
        donor.start()
        expect(verdict).to_have_text("All 2 nodes are well")

        page.locator("#map .mark", has_text="b: reused").locator(".shape").click()
        expect(page.locator(".why")).to_contain_text("Its donor:a")
        deployment.append("b", line(300, offset=4, seed=5))
        expect(page.locator("#alerts")).to_contain_text("Drift")
        expect(page.locator("#history li")).to_have_count(2)
        assert fleetfit("rollback", "b", "--config", coordinator.config).returncode == 0
        expect(page.locator("#history li").first).to_contain_text("rollback")
        expect(page.locator(".heading .badge", has_text="held")).to_be_visible()
    assert coordinator.stop() == 0
    assert "Traceback" not in deployment.logs()


def test_status_and_export_report_a_fleet_and_say_how_it_went(deployment, tmp_path):
    config = ("--config", deployment.coordinator(TABLES.format(port=deployment.port)).config)
    deployment.agent("a", line(300))
    deployment.agent("empty", [])
    deployment.wait(lambda v: len(v.nodes) == 2 and v.nodes["a"].model and not v.busy, "a model")

    table = fleetfit("status", *config, "--check")
    assert table.returncode == 3
    assert re.search(r"empty .*no model.*\n *a +well +own", table.stdout)
    node = fleetfit("status", "a", *config, "--check")
    assert (node.returncode, "Why it has this model" in node.stdout) == (0, True)
    with running(*FLEETFIT, "status", *config, "--watch", "--json") as watching:
        first, second = (json.loads(watching.stdout.readline())["nodes"] for _ in range(2))
        watching.send_signal(signal.SIGINT)
        assert watching.wait() == 130
    assert (first["a"]["origin"], second["empty"]["origin"]) == ("own", None)

    export = fleetfit("export", *config, "--out", tmp_path / "out")
    assert (export.returncode, "'empty'" in export.stderr) == (0, True)
    session = onnxruntime.InferenceSession(tmp_path / "out" / "models" / "a.onnx")
    predicted = session.run(None, {session.get_inputs()[0].name: np.array([[1.0]])})[0]
    assert predicted == pytest.approx([2], abs=0.1)
    (change,) = csv.DictReader((tmp_path / "out" / "history.csv").read_text().splitlines())
    assert (change["node"], change["model"]) == ("a", first["a"]["model"])


def test_mosquitto_sub_shows_the_outputs_as_the_manual_gives_them(deployment, broker):
    if not shutil.which("mosquitto_sub"):
        pytest.skip("mosquitto_sub is not installed")
    manual = (DOCS / "integrations.md").read_text("utf-8")
    examples = dict(re.findall(r"^((?:fleetfit|homeassistant)/\S+) (.+)$", manual, re.MULTILINE))
    assert len(examples) == 5
    config, text = deployment.folder / "coordinator.toml", COORDINATOR + TABLES
    config.write_text("home_assistant = true\n" + text.format(url=broker.url, port=deployment.port))
    subscriber = ("mosquitto_sub", "-h", "127.0.0.1", "-p", str(broker.port), "-W", "120", "-v")
    heard = {}
    with running(*subscriber, *(f for topic in examples for f in ("-t", topic))) as listening:
        deployment.services["coordinator"] = deployment.enter_context(
            Service("coordinator", config)
        )
        deployment.agent("pi2", line(300))
        deployment.settle()
        deployment.append("pi2", [{"x": 0.0, "y": 9.0}])
        while heard.keys() != examples.keys():
            topic, payload = listening.stdout.readline().rstrip().split(" ", 1)
            heard[topic] = payload
    for topic, example in examples.items():
        if topic.endswith("/online"):
            assert heard[topic] == example
        elif topic.endswith("/config"):
            assert heard[topic] == example.replace("temperature", "y")
        else:
            assert list(json.loads(heard[topic])) == list(json.loads(example))


def test_a_live_simulation_streams_into_its_dashboard():
    command = (*FLEETFIT, "simulate", "--live", "--strategy", "reuse", "--kernel", "linear")
    with running(*command) as simulation:
        url = next(text.split()[-1] for text in simulation.stdout if text.startswith("Dashboard"))
        with visit(url) as page:
            expect(page.locator("h1")).to_have_text("All 14 nodes are well")
            page.locator("#nodes").get_by_role("link", name="boat-1").first.click()
            wait_for(lambda: page.locator("#predictions .dot").count() > 3, "predictions")
        simulation.send_signal(signal.SIGINT)
        assert simulation.wait() == 130
