import os
import resource
import signal
import socket
import time
from contextlib import ExitStack, closing

import psutil
import pytest

from fleetfit_core.config import Connection
from fleetfit_core.loop import Loop
from fleetfit_core.protocol import link as links
from fleetfit_core.protocol.link import Link
from fleetfit_core.protocol.party import Party, Publish
from tests.brokers import Mosquitto, Subscriber
from tests.processes import wait_for


class Echo(Party):
    """Sends itself a message on each connection."""

    pace = 0.05
    will = Publish("presence", b"offline")

    def __init__(self, payload=b"hello"):
        super().__init__({"echo": 0})
        self.payload, self.heard, self.reasons = payload, [], []

    def connected(self, now):
        self.outgoing.append(Publish("echo", self.payload))

    def disconnected(self, reason, now):
        self.reasons.append(reason)

    def receive(self, topic, payload, now):
        self.heard.append(payload)


@pytest.fixture
def bench(monkeypatch):
    """Gives `join(url, party)` and `run(until)` on one loop."""
    monkeypatch.setattr(links, "_FIRST_RETRY", 0.02)
    with ExitStack() as stack:
        loop = stack.enter_context(Loop())

        def join(url, party, **keys):
            link = Link(loop, Connection(broker=url, **keys), "tester", party)
            return stack.enter_context(closing(link))

        def run(until):
            deadline = time.monotonic() + 60
            loop.run(lambda: until() or time.monotonic() > deadline)
            assert until()

        yield join, run


def test_it_waits_for_the_broker_and_subscribes_again_after_each_restart(bench, tmp_path):
    join, run = bench
    broker, party = Mosquitto(tmp_path), Echo()
    link = join(broker.url, party)
    run(lambda: party.reasons)
    assert "connection refused" in party.reasons[0]
    descriptors = []
    for restart in range(1, 5):
        with broker:
            run(lambda count=restart: len(party.heard) == count)
            assert link._client.socket().getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
            descriptors.append(psutil.Process().num_fds())
        run(lambda: not link.ready)
    assert len(set(descriptors)) == 1


def test_it_works_on_descriptors_beyond_the_reach_of_select(bench, broker):
    join, run = bench
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (2000, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with ExitStack() as stack:
        for _ in range(1100):
            stack.enter_context(socket.socket())
        link = join(broker.url, party := Echo())
        run(lambda: party.heard)
        assert link._client.socket().fileno() > 1024


def test_a_message_at_the_size_limit_arrives_whole(bench, broker):
    join, run = bench
    join(broker.url, party := Echo(os.urandom(1_900_000)))
    run(lambda: party.heard)
    assert party.heard == [party.payload]


def test_an_exception_in_the_logic_ends_the_loop_instead_of_a_hidden_thread(bench, broker):
    join, run = bench
    party = Echo()
    party.receive = lambda *_: 1 / 0
    join(broker.url, party)
    with pytest.raises(ZeroDivisionError):
        run(lambda: False)


def test_two_links_with_one_name_say_so(bench, broker):
    join, run = bench
    join(broker.url, party := Echo())
    join(broker.url, Echo())
    run(lambda: any("duplicate" in reason for reason in party.reasons))


def test_a_wrong_password_is_named_and_not_shown(bench, tmp_path):
    join, run = bench
    with Mosquitto(tmp_path, "listener {port} 127.0.0.1\nallow_anonymous false\n") as broker:
        join(broker.url.replace("//", "//pi:hunter2@"), party := Echo())
        run(lambda: party.reasons)
    assert "Not authorized" in party.reasons[0]
    assert "hunter2" not in party.reasons[0]


def test_a_frozen_broker_is_noticed(bench, broker):
    join, run = bench
    join(broker.url, party := Echo(), keepalive=1)
    run(lambda: party.heard)
    broker.process.send_signal(signal.SIGSTOP)
    run(lambda: party.reasons)
    broker.process.send_signal(signal.SIGCONT)
    run(lambda: len(party.heard) == 2)


def test_a_clean_exit_publishes_the_will(bench, broker):
    join, run = bench
    with Subscriber(broker.port, "presence") as subscriber:
        link = join(broker.url, party := Echo())
        run(lambda: party.heard)
        link.close()
        assert wait_for(lambda: subscriber.payloads("presence"), "the will")[0] == b"offline"
