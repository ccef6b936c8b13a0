"""A fleet joined in memory, on a made-up clock, through a network that can misbehave."""

import heapq
import itertools
import random
from functools import partial

import numpy as np
from paho.mqtt.client import topic_matches_sub

from agent.node import Agent
from agent.settings import NodeSettings
from agent.worker import perform
from broker_coordinator.config import FleetSettings
from broker_coordinator.coordinator import Coordinator
from fleetfit_core.protocol.topics import Topics
from fleetfit_core.state import Store

TOPICS = Topics("test")
TASK = {"features": ["x"], "target": "y", "kernel": "linear"}


def line(rows, slope=2.0, offset=0.0, noise=0.1, seed=0):
    """Readings of y = slope · x + offset."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = slope * x + offset + noise * rng.normal(size=rows)
    return [{"x": a, "y": b} for a, b in zip(x.tolist(), y.tolist(), strict=True)]


class MemoryFleet:
    """`loss`, `repeat` and `delay` (seconds, at most) apply to every message. Delay reorders."""

    def __init__(self, seed=0, loss=0.0, repeat=0.0, delay=0.0, **settings):
        self.loss, self.repeat, self.delay = loss, repeat, delay
        self.now = 0.0
        self.agents, self.stores = {}, {}
        self.sent = []  # every Publish
        self.jobs = []  # (node, kind of work)
        self.tamper = lambda message: message  # may change a message, or return None to lose it
        self.settings = {"task": TASK, **settings}
        self.coordinator = None
        self._random = random.Random(seed)
        self._events, self._order = [], itertools.count()
        self._parties, self._listeners = [], {}

    def close(self):
        for store in self.stores.values():
            store.close()

    def start_coordinator(self, key="coordinator", **changes):
        settings = FleetSettings.model_validate(self.settings | changes)
        self.coordinator = Coordinator(settings, TOPICS, self._store(key), self.now)
        self.connect(self.coordinator)
        return self.coordinator

    def start_agent(self, name, readings=(), **settings):
        def submit(job):
            self.jobs.append((name, job.work.kind))
            self.later(0.05, agent, partial(agent.job_finished, perform(job)))

        agent = Agent(
            NodeSettings(node=name, **settings), TOPICS, self._store(name), submit, self.now
        )
        self.agents[name] = agent
        agent.read(readings, self.now)
        self.connect(agent)
        return agent

    def connect(self, party):
        self._parties.append(party)
        self._listeners.clear()
        self.later(0, party, party.connected)
        self.later(0, party, partial(self._tick, party))

    def kill(self, party, will=True):
        """As kill -9 does: what was not flushed is lost."""
        self._parties.remove(party)
        self._listeners.clear()
        party._store._pending.clear()
        if will and party.will:
            self.publish(party.will)

    def feed(self, name, readings):
        self.agents[name].read(readings, self.now)
        self._drain(self.agents[name])

    def publish(self, message):
        self.sent.append(message)
        if (message := self.tamper(message)) is None:
            return
        topic = message.topic
        if topic not in self._listeners:
            self._listeners[topic] = [
                party
                for party in self._parties
                if any(topic_matches_sub(wanted, topic) for wanted in party.subscriptions)
            ]
        for party in self._listeners[topic]:
            for _ in range(1 + (self._random.random() < self.repeat)):
                if self._random.random() >= self.loss:
                    delay = 0.001 + self.delay * self._random.random() ** 4
                    self.later(delay, party, partial(party.receive, topic, message.payload))

    def run(self, seconds=0, until=None):
        """Let `seconds` pass, or run until `until()` holds, which it must within a day."""
        end = self.now + (86_400 if until else seconds)
        while not (until and until()):
            if not self._events or self._events[0][0] > end:
                assert not until, self.coordinator.view(self.now)
                self.now = end
                return
            self.now, _, party, event = heapq.heappop(self._events)
            if party in self._parties:
                event(self.now)
                self._drain(party)

    def settle(self):
        """Run until every live agent has what it needs, and the coordinator knows it."""

        def is_settled():
            members, coordinator = self.coordinator.roster.members, self.coordinator
            return not (coordinator.busy or coordinator.conductor.ordered) and all(
                agent.assignment
                and agent.assignment.revision == coordinator.revision
                and not agent.assignment.need
                and name in members
                and members[name].status.model == self.model(name)
                for name, agent in self.agents.items()
                if agent in self._parties
            )

        self.run(until=is_settled)
        return self.coordinator.view(self.now)

    def model(self, name):
        assignment = self.agents[name].assignment
        return assignment and assignment.models.current and assignment.models.current.info

    def error(self, name, readings):
        """The RMSE of the node's model in force."""
        model = self.agents[name].assignment.models.current.built.model
        predicted = model.predict(np.array([[reading["x"]] for reading in readings]))
        return np.sqrt(np.mean((predicted - [reading["y"] for reading in readings]) ** 2))

    def payloads(self, ending):
        return [message.payload for message in self.sent if message.topic.endswith(ending)]

    def _store(self, key):
        if key not in self.stores:
            self.stores[key] = Store()
        return self.stores[key]

    def _tick(self, party, now):
        party.tick(now)
        self.later(max(party.pace, 0.25), party, partial(self._tick, party))

    def later(self, seconds, party, event):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), party, event))

    def _drain(self, party):
        outgoing, party.outgoing = party.outgoing, []
        for message in outgoing:
            self.publish(message)
            if message.receipt is not None:
                self.later(0.001, party, partial(party.acknowledged, message.receipt))
