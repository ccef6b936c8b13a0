import json
import re

import pytest
from jinja2 import Template

from broker_coordinator.config import FleetSettings
from broker_coordinator.home_assistant import DiscoverableCoordinator, entities
from fleetfit_core.protocol.party import Publish
from tests import memory
from tests.memory import TASK, TOPICS, line
from tests.observed import ODD_NAMES

TOPIC = re.compile(r"homeassistant/(binary_)?sensor/[A-Za-z0-9_-]+/[A-Za-z0-9_-]+/config")


@pytest.fixture
def start(memory_fleet, monkeypatch):
    monkeypatch.setattr(memory, "Coordinator", DiscoverableCoordinator)

    def start(**settings):
        fleet = memory_fleet(**settings)
        fleet.start_coordinator()
        for name in "ab":
            fleet.start_agent(name, line(600))
        fleet.settle()
        return fleet

    return start


def retained(fleet):
    """The descriptions that a broker would now hold, by topic."""
    last = {m.topic: m.payload for m in fleet.sent if m.retain and m.topic.endswith("/config")}
    return {topic: json.loads(payload) for topic, payload in last.items() if payload}


def states(fleet, node):
    """What Home Assistant would show for each of a node's entities."""
    shown = {}
    for config in retained(fleet).values():
        if config["device"]["name"] == node:
            template = Template(config.get("value_template", "{{ value }}"))
            for message in fleet.sent:
                if message.topic == config["state_topic"]:
                    value = message.payload.decode()
                    parsed = json.loads(value) if value.startswith("{") else None
                    if state := template.render(value=value, value_json=parsed):
                        shown[config["name"]] = state
    return shown


def test_the_entities_follow_what_a_node_publishes(start):
    fleet = start()
    fleet.feed("a", [{"x": 1.0, "y": 2.0}])
    shown = states(fleet, "a")
    assert float(shown.pop("Predicted y")) == pytest.approx(2, abs=0.1)
    assert shown == {"Online": "online", "Anomaly": "OFF"}
    fleet.feed("a", [{"x": 9.0, "y": -9.0}])
    fleet.kill(fleet.agents["a"])
    assert states(fleet, "a").items() >= {"Online": "offline", "Anomaly": "ON"}.items()


def test_a_fleet_that_sends_only_alerts_still_shows_anomalies(start):
    fleet = start(nodes={"alerts_only": True})
    fleet.feed("a", [{"x": 9.0, "y": -9.0}])
    assert states(fleet, "a") == {"Online": "online", "Anomaly": "ON"}
    fleet.feed("a", line(5))
    assert states(fleet, "a")["Anomaly"] == "OFF"


def test_any_name_gives_valid_and_distinct_ids_and_never_reaches_a_template():
    names, settings = [*ODD_NAMES, "a b", "a/b", "a_b", "é" * 128], FleetSettings(task=TASK)
    found = {t: json.loads(p) for n in names for t, p in entities(TOPICS, settings, n).items()}
    assert all(TOPIC.fullmatch(topic) for topic in found)
    assert len({config["unique_id"] for config in found.values()}) == 3 * len(names)
    assert {config["device"]["name"] for config in found.values()} == set(names)
    assert not any(set("+#") & set(config["state_topic"]) for config in found.values())
    assert len({config.get("value_template") for config in found.values()}) == 3


def test_descriptions_are_sent_once_and_again_when_home_assistant_or_the_broker_restarts(start):
    fleet = start()
    fleet.run(600)
    assert len(fleet.payloads("/config")) == 6
    fleet.publish(Publish("homeassistant/status", b"online"))
    fleet.run(2)
    assert len(fleet.payloads("/config")) == 12
    fleet.coordinator.connected(fleet.now)
    fleet.run(2)
    assert len(fleet.payloads("/config")) == 18


def test_forgetting_a_node_as_revoking_does_removes_its_entities(start):
    fleet = start()
    fleet.kill(fleet.agents["b"])
    fleet.coordinator.forget("b", fleet.now)
    fleet.run(2)
    assert [config["device"]["name"] for config in retained(fleet).values()] == ["a"] * 3


def test_what_an_earlier_run_left_goes_only_after_its_nodes_have_had_time_to_return(start):
    fleet = start()
    fleet.kill(fleet.agents["b"])
    fleet.kill(fleet.coordinator)
    fleet.start_coordinator(key="a new card")
    for topic, config in retained(fleet).items():
        fleet.publish(Publish(topic, json.dumps(config).encode(), retain=True))
    fleet.run(100)
    assert len(retained(fleet)) == 6
    fleet.run(100)
    assert [config["device"]["name"] for config in retained(fleet).values()] == ["a"] * 3
