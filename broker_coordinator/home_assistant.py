"""Home Assistant's MQTT discovery: each node becomes a device, with no YAML to write.

Only descriptions are published. They point at the topics that the nodes write anyway, so the
entities cost the nodes' links nothing, and go on working while the coordinator is down.
"""

import hashlib
import json
import math
import re

from broker_coordinator.config import FleetSettings
from broker_coordinator.coordinator import Coordinator
from fleetfit_core.protocol.party import Publish
from fleetfit_core.protocol.topics import OFFLINE, ONLINE, Topics
from fleetfit_core.state import Store

_PREFIX = "homeassistant"
_BIRTH = f"{_PREFIX}/status"
_NUMERIC = {"state_class": "measurement", "suggested_display_precision": 3}
_REVIEW = 1.0  # seconds between looks at the roster


class DiscoverableCoordinator(Coordinator):
    """Keeps the broker's retained descriptions in step with the roster.

    It listens to its own topics, and so finds what an earlier run left there.
    """

    def __init__(self, settings: FleetSettings, topics: Topics, store: Store, now: float) -> None:
        super().__init__(settings, topics, store, now)
        self.subscriptions |= {_BIRTH: 0, _config_topic(topics, "+", "+"): 0}
        self._described: dict[str, set[str]] = {}  # by node: the topics sent on this connection
        self._retained: set[str] = set()  # the topics that the broker is known to hold
        self._forgotten: set[str] = set()
        self._review_at = -math.inf

    def connected(self, now: float) -> None:
        super().connected(now)
        self._described.clear()

    def receive(self, topic: str, payload: bytes, now: float) -> None:
        if not topic.startswith(f"{_PREFIX}/"):
            super().receive(topic, payload, now)
        elif topic == _BIRTH:
            if payload == ONLINE:
                self._described.clear()
        elif payload:
            self._retained.add(topic)

    def forget(self, node: str, now: float) -> str:
        text = super().forget(node, now)
        self._described.pop(node, None)
        self._forgotten.update(entities(self._topics, self.settings, node))
        return text

    def tick(self, now: float) -> None:
        super().tick(now)
        if self._leading and not self.link_problem and now >= self._review_at:
            self._review_at = now + _REVIEW
            self._review(now)

    def _review(self, now: float) -> None:
        for node in self.roster.members.keys() - self._described.keys():
            described = entities(self._topics, self.settings, node)
            self._described[node] = set(described)
            self.outgoing += [Publish(t, payload, retain=True) for t, payload in described.items()]
        unwanted = self._retained.difference(*self._described.values())
        # Removal loses what the user has customised, and a roster that was lost refills itself.
        if now - self._linked_at < self.settings.nodes.silence:
            unwanted &= self._forgotten
        self._retained -= unwanted
        self._forgotten -= unwanted
        self.outgoing += [Publish(topic, b"", retain=True) for topic in sorted(unwanted)]


def entities(topics: Topics, settings: FleetSettings, node: str) -> dict[str, bytes]:
    """One node's discovery messages, by topic."""
    task, quiet = settings.task, settings.nodes.alerts_only
    online, predictions = (
        topics.from_node(node, "online"),
        topics.from_task(node, task.name, "prediction"),
    )
    configs: dict[tuple[str, str], dict[str, object]] = {
        ("binary_sensor", "online"): {
            "name": "Online",
            "device_class": "connectivity",
            "entity_category": "diagnostic",
            "state_topic": online,
            "payload_on": ONLINE.decode(),
            "payload_off": OFFLINE.decode(),
        },
        ("binary_sensor", "anomaly"): {
            "name": "Anomaly",
            "device_class": "problem",
            "availability_topic": online,
            "state_topic": predictions,
            "value_template": "{{ 'ON' if value_json.anomaly else 'OFF' }}",
        },
    }
    if quiet:
        configs["binary_sensor", "anomaly"] |= {
            "state_topic": topics.from_task(node, task.name, "alert"),
            # Home Assistant keeps the state when a template gives nothing.
            "value_template": "{{ {'anomaly': 'ON', 'normal': 'OFF'}.get(value_json.kind, '') }}",
        }
    elif task.target:
        configs["sensor", "prediction"] = {
            "name": f"Predicted {task.target}",
            "availability_topic": online,
            "state_topic": predictions,
            "value_template": "{{ value_json.prediction }}",
        } | ({} if task.spec.classifies else _NUMERIC)
    # Ids allow few characters, so the hash is what keeps "a b" and "a/b" apart.
    digest = hashlib.sha256(f"{topics.fleet}/{node}".encode()).hexdigest()[:10]
    identity = f"{re.sub(r'[^A-Za-z0-9_-]', '_', node)}_{digest}"
    shared = {
        "device": {"identifiers": [f"fleetfit_{identity}"], "name": node, "model": "fleetfit node"},
        "origin": {"name": "fleetfit"},
    }
    return {
        _config_topic(topics, component, f"{identity}_{key}"): json.dumps(
            config | {"unique_id": f"fleetfit_{identity}_{key}"} | shared
        ).encode()
        for (component, key), config in configs.items()
    }


def _config_topic(topics: Topics, component: str, entity: str) -> str:
    return f"{_PREFIX}/{component}/fleetfit_{topics.fleet}/{entity}/config"
