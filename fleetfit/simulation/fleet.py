"""Every agent and the coordinator on one loop, each with a connection of its own.

Only two things differ from the services: state stays in memory, and jobs run on a shared pool of
threads instead of in a worker process for each node.
"""

import itertools
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

from agent.jobs import Finished, Job
from agent.node import Agent
from agent.settings import NodeSettings
from agent.worker import perform
from broker_coordinator.coordinator import Coordinator
from fleetfit.simulation.scenario import Scenario
from fleetfit_core.config import Connection
from fleetfit_core.errors import BrokerError
from fleetfit_core.loop import Loop
from fleetfit_core.protocol.link import Link
from fleetfit_core.protocol.party import Publish
from fleetfit_core.protocol.topics import Topics
from fleetfit_core.state import Store

_AT_ONCE = 50  # nodes that connect together; a broker's listen queue is short
_GREETING = 15  # seconds
_JOINING = 60  # seconds for which no node may join before the broker is blamed


class SimulatedFleet(ExitStack):
    """Use it in a `with` block: `start`, then `cycle`, and perhaps `stream`."""

    def __init__(self, scenario: Scenario, connection: Connection) -> None:
        super().__init__()
        self.scenario = scenario
        self.agents: dict[str, Agent] = {}
        self.links: dict[str, Link] = {}
        self.loop = self.enter_context(Loop())
        self.pool = ThreadPoolExecutor(os.cpu_count())
        self.callback(self.pool.shutdown, cancel_futures=True)
        self._connection, self._topics = connection, Topics(connection.fleet)
        self.coordinator = Coordinator(
            scenario.settings, self._topics, self._store(), time.monotonic()
        )

    def start(self) -> None:
        """Connect everyone, and give each agent its readings."""
        identity = f"fleetfit-coordinator-{self.coordinator.run}"
        self._hub = self.enter_context(
            closing(Link(self.loop, self._connection, identity, self.coordinator))
        )
        self._await(lambda: self._hub.ready, _GREETING, "does not answer; is it an MQTT broker?")
        self.coordinator.lead(time.monotonic())
        names = iter(self.scenario.fleet.nodes)
        while batch := list(itertools.islice(names, _AT_ONCE)):
            for name in batch:
                self._add(name)
            joined = partial(self._have_joined, batch)
            self._await(joined, _JOINING, "does not pass our messages on")

    def cycle(self, show: Callable[[str], object] = lambda _: None) -> None:
        """Run one cycle for the whole fleet, and `show` what it is waiting for."""
        coordinator, done = self.coordinator, self.coordinator.library.ledger.cycles
        coordinator.retrain()
        self.loop.every(
            0.2,
            lambda: coordinator.busy and show(coordinator.conductor.waiting()),
            until=lambda: coordinator.library.ledger.cycles > done,
        )
        self._serve(lambda: coordinator.library.ledger.cycles > done)

    @property
    def bytes_sent(self) -> int:
        return self._hub.bytes_sent + sum(link.bytes_sent for link in self.links.values())

    def stream(self, interval: float) -> None:
        """Feed each agent its held-out readings, round and round, until interrupted."""
        feeds = {}
        for name in self.agents:
            seen, held_out = self.scenario.split(name)
            feeds[name] = itertools.cycle(held_out or seen)

        def feed() -> None:
            for name, agent in self.agents.items():
                agent.read(list(itertools.islice(feeds[name], 1)), time.monotonic())
                self.links[name].flush()

        self.loop.every(interval, feed)
        self.loop.run()

    def _add(self, name: str) -> None:
        position = self.scenario.fleet.nodes[name].position
        settings = NodeSettings(node=name, window=self.scenario.options.window, position=position)
        now = time.monotonic()
        agent = Agent(settings, self._topics, self._store(), partial(self._submit, name), now)
        # A simulation leaves nothing behind on a broker that it does not own.
        assert agent.will
        agent.will = Publish(agent.will.topic, agent.will.payload)
        agent.read(self.scenario.split(name)[0], now)
        link = Link(self.loop, self._connection, self._topics.client_id(name), agent)
        self.agents[name], self.links[name] = agent, self.enter_context(closing(link))

    def _store(self) -> Store:
        return self.enter_context(closing(Store()))

    def _have_joined(self, names: list[str]) -> bool:
        members, revision = self.coordinator.roster.members, self.coordinator.revision
        return all(name in members and members[name].status.task == revision for name in names)

    def _submit(self, name: str, job: Job) -> None:
        future = self.pool.submit(perform, job)
        future.add_done_callback(lambda _: self.loop.post(partial(self._finish, name, future)))

    def _finish(self, name: str, future: Future[Finished]) -> None:
        self.agents[name].job_finished(future.result(), time.monotonic())
        self.links[name].flush()

    def _await(self, condition: Callable[[], object], seconds: float, failure: str) -> None:
        deadline = time.monotonic() + seconds
        self._serve(lambda: condition() or time.monotonic() > deadline)
        if not condition():
            problems = (link.problem for link in self.links.values() if link.problem)
            raise BrokerError(next(problems, f"the broker at {self._connection.address} {failure}"))

    def _serve(self, until: Callable[[], object]) -> None:
        self.loop.run(lambda: until() or self._hub.problem)
        if self._hub.problem:
            raise BrokerError(self._hub.problem)
