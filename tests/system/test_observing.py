"""An operator watches real services: in a browser, with commands, and with mosquitto_sub."""

import csv
import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from playwright.sync_api import expect

from fleetfit.simulation.broker import free_port
from tests.browser import visit
from tests.memory import line
from tests.observed import running
from tests.processes import FLEETFIT, Service, fleetfit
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


def test_mosquitto_sub_status_and_export_show_what_the_manual_says(deployment, broker, tmp_path):
    if not shutil.which("mosquitto_sub"):
        pytest.skip("mosquitto_sub is not installed")
    manual = (DOCS / "integrations.md").read_text("utf-8")
    examples = dict(re.findall(r"^((?:fleetfit|homeassistant)/\S+) (.+)$", manual, re.MULTILINE))
    assert len(examples) == 5
    config, text = tmp_path / "coordinator.toml", "home_assistant = true\n" + COORDINATOR + TABLES
    config.write_text(text.format(url=broker.url, port=deployment.port))
    subscriber = ("mosquitto_sub", "-h", "127.0.0.1", "-p", str(broker.port), "-W", "200", "-v")
    heard = {}
    with running(*subscriber, *(f for topic in examples for f in ("-t", topic))) as listening:
        deployment.enter_context(Service("coordinator", config))
        deployment.agent("empty", [])
        deployment.agent("pi2", line(1000))
        deployment.wait(lambda v: len(v.nodes) == 2 and v.cycles and not v.busy, "a cycle")
        deployment.append("pi2", [{"x": 9.0, "y": -9.0}])
        for printed in listening.stdout:
            heard.update([printed.rstrip().split(" ", 1)])
            if heard.keys() == examples.keys():
                break
    for topic, example in examples.items():
        if topic.endswith(("/online", "/config")):
            assert heard[topic] == example.replace("temperature", "y")
        else:
            assert list(json.loads(heard[topic])) == list(json.loads(example))
    check_export(config, tmp_path / "out", check_status(config))


def check_status(config):
    """Returns the id of pi2's model."""
    table = fleetfit("status", "-c", config, "--check")
    assert table.returncode == 3
    assert re.search(r"empty .*no model.*\n *pi2 .* own", table.stdout)
    node = fleetfit("status", "pi2", "-c", config, "--check")
    assert (node.returncode, "Why it has this model" in node.stdout) == (0, True)
    with running(*FLEETFIT, "status", "-c", config, "--watch", "--json") as watching:
        first, second = (json.loads(watching.stdout.readline())["nodes"] for _ in range(2))
        watching.send_signal(signal.SIGINT)
        assert watching.wait() == 130
    assert (first["pi2"]["origin"], second["empty"]["origin"]) == ("own", None)
    return first["pi2"]["model"]


def check_export(config, out, model):
    export = fleetfit("export", "-c", config, "--out", out)
    assert (export.returncode, "'empty'" in export.stderr) == (0, True)
    session = onnxruntime.InferenceSession(out / "models" / "pi2.onnx")
    predicted = session.run(None, {session.get_inputs()[0].name: np.array([[1.0]])})[0]
    assert predicted == pytest.approx([2], abs=0.1)
    (change,) = csv.DictReader((out / "history.csv").read_text().splitlines())
    assert (change["node"], change["model"]) == ("pi2", model)
