"""The dashboard over real HTTP."""

import base64
import json
import shutil
import socket
import sqlite3
import subprocess
import threading
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from broker_coordinator.dashboard import app, server
from broker_coordinator.dashboard.settings import DashboardSettings
from fleetfit_core.config import validate
from fleetfit_core.errors import ConfigError
from tests.memory import TASK, line
from tests.observed import ODD_NAMES, occupied, odd_fleet, served
from tests.processes import wait_for

TOKEN = "0123456789abcdef"
PATHS = ("/", "/api/fleet", "/api/node?name=a", "/metrics", "/health")


@pytest.fixture
def fleet(memory_fleet, monkeypatch):
    # The stores are opened here, and then used on the loop's thread.
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, check_same_thread=False))
    fleet = memory_fleet(task=TASK | {"strategy": "reuse"})
    fleet.start_coordinator()
    for seed, name in enumerate("ab"):
        fleet.start_agent(name, line(200, seed=seed))
    fleet.settle()
    return fleet


def fetch(url, path, method="GET", **headers):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def get(url, path, **headers):
    """The text, once the loop has had its turn; on a loaded machine the first try may be early."""
    return wait_for(lambda: (r := fetch(url, path, **headers)).status == 200 and r.text, path)


def test_on_loopback_it_answers_only_to_loopback_names(fleet):
    with served(fleet.coordinator) as (url, _):
        for path in PATHS:
            for host in ("localhost", "LOCALHOST:9000", "[::1]:9000"):  # as through an ssh tunnel
                assert get(url, path, Host=host)
            for host in ("example.org", "localhost.example.org:8642", "127.0.0.1.example.org"):
                assert fetch(url, path, Host=host).status == 403


def test_a_token_guards_every_address_under_any_name(fleet, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    with served(fleet.coordinator, token_file=tmp_path / "token") as (url, _):
        for path in PATHS:
            assert fetch(url, path).headers["WWW-Authenticate"].startswith("Basic")
            for wrong in ("", "Bearer", f"Bearer {TOKEN}x", "Bearer é", "Basic !", "Digest a=b"):
                assert fetch(url, path, Authorization=wrong).status == 401
            for right in (f"Bearer {TOKEN}", basic):
                assert get(url, path, Authorization=right, Host="gateway.example.org")


def test_an_address_beyond_loopback_needs_a_token_that_is_long_enough():
    with pytest.raises(ConfigError, match="set token or token_file"):
        validate(DashboardSettings, {"host": "0.0.0.0"})
    for short in ("", "secret"):
        with pytest.raises(ConfigError, match="16 characters"):
            validate(DashboardSettings, {"token": short}).read_token()


def test_it_is_read_only_and_says_what_it_does_not_have(fleet):
    with served(fleet.coordinator) as (url, _):
        assert {fetch(url, path, "POST").status for path in PATHS} == {405}
        assert fetch(url, "/api/node").status == 400
        wait_for(lambda: fetch(url, "/api/node?name=c").status == 404, "a refusal")
        assert json.loads(get(url, "/api/node?name=a"))["evidence"]


def test_a_taken_port_is_replaced_unless_it_was_asked_for(fleet, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(server, "USUAL_PORT", port)
        with served(fleet.coordinator, port=None) as (url, _):
            assert get(url, "/health")
        assert f"port {port} is taken, so the dashboard uses {urlsplit(url).port}" in caplog.text
        with pytest.raises(ConfigError, match="in use"), served(fleet.coordinator, port=port):
            pass


def test_it_answers_while_the_coordinator_is_busy_and_owns_up_to_the_lag(fleet, monkeypatch):
    with served(fleet.coordinator) as (url, loop):
        with occupied(loop):
            assert [fetch(url, path).status for path in PATHS] == [200, 204, 204, 503, 200]
        get(url, "/api/fleet")
        with occupied(loop):
            wait_for(lambda: float(fetch(url, "/api/fleet").headers["Fleetfit-Lag"]) > 0, "lag")
            assert json.loads(fetch(url, "/api/fleet").text)["verdict"]["well"]
            monkeypatch.setattr(app, "_STALLED", 0.1)
            wait_for(lambda: "has not responded" in fetch(url, "/health").text, "ill health")
        assert json.loads(get(url, "/health")) == {"ok": True, "problem": None}


def test_a_lost_broker_fails_the_health_check_and_the_verdict(fleet):
    fleet.coordinator.disconnected("lost the broker", fleet.now)
    with served(fleet.coordinator) as (url, _):
        assert not json.loads(get(url, "/api/fleet"))["verdict"]["well"]
        wait_for(lambda: fetch(url, "/health").status == 503, "ill health")
        assert json.loads(fetch(url, "/health").text) == {"ok": False, "problem": "lost the broker"}


def test_browsers_that_never_read_hold_up_neither_a_cycle_nor_other_browsers(fleet):
    with served(fleet.coordinator) as (url, loop), ExitStack() as stack:
        for number in range(12):
            slow = stack.enter_context(socket.socket())
            slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            slow.connect(("127.0.0.1", urlsplit(url).port))
            whole = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n" * 80
            slow.sendall(whole if number % 2 else whole[:20])
        served_all = threading.Event()
        loop.post(lambda: (fleet.coordinator.retrain(), fleet.settle(), served_all.set()))
        wait_for(served_all.is_set, "the cycle")
        wait_for(lambda: json.loads(get(url, "/api/fleet"))["view"]["cycles"] == 2, "the news")


def test_the_heat_map_outlives_a_restart_and_drops_a_forgotten_node(fleet):
    fleet.start_agent("c", line(200, offset=5))
    fleet.settle()
    fleet.kill(fleet.coordinator)
    fleet.start_coordinator()
    with served(fleet.coordinator) as (url, loop):

        def names():
            return sorted(json.loads(get(url, "/api/fleet"))["similarity"]["names"])

        assert names() == ["a", "b", "c"]
        loop.post(lambda: fleet.coordinator.forget("b", fleet.now))
        wait_for(lambda: names() == ["a", "c"], "b to go")


def test_metrics_follow_the_fleet_and_are_all_documented(fleet):
    fleet.kill(fleet.agents["b"])
    fleet.run(1)
    with served(fleet.coordinator) as (url, _):
        families = list(text_string_to_metric_families(get(url, "/metrics")))
    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert [values["fleetfit_node_online", node] for node in "ab"] == [1, 0]
    assert (values["fleetfit_well",], values["fleetfit_conditions", "offline"]) == (0, 1)
    assert values["fleetfit_node_readings_total", "a"] == 200
    assert values["fleetfit_node_score", "a"] == pytest.approx(0.1, abs=0.05)
    manual = (Path(__file__).parents[3] / "docs" / "integrations.md").read_text("utf-8")
    assert [name for name, *_ in values if f"`{name}`" not in manual] == []


def test_promtool_accepts_the_metrics_whatever_the_nodes_are_called(memory_fleet):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    with served(odd_fleet(memory_fleet).coordinator) as (url, _):
        text = get(url, "/metrics")
        for name in ODD_NAMES:
            assert json.loads(get(url, f"/api/node?name={quote(name)}"))["name"] == name
    subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True)
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    assert {s.labels["node"] for s in samples if "node" in s.labels} == set(ODD_NAMES)
