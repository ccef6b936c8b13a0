"""What `fleetfit check` tries, and what it concludes. It changes nothing and evicts nobody."""

import fcntl
import logging
import os
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from cryptography import x509
from cryptography.x509.oid import NameOID
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from agent.config import AgentConfig
from agent.sources.mqtt import Mqtt
from agent.sources.sampler import Sampler
from broker_coordinator.config import CoordinatorConfig
from broker_coordinator.enrolment.expiry import expiry_warnings
from broker_coordinator.queries import Query
from fleetfit_core.config import Connection, load, read_toml
from fleetfit_core.errors import BrokerError, FleetfitError, SourceError
from fleetfit_core.loop import Loop
from fleetfit_core.protocol.codec import encode_json
from fleetfit_core.protocol.dial import Dialler
from fleetfit_core.protocol.link import Link
from fleetfit_core.protocol.party import Party, Publish
from fleetfit_core.protocol.topics import ONLINE, Topics

Config = AgentConfig | CoordinatorConfig

_NOT_AUTHORISED = 135  # MQTT 5's reason code
_GRACE = 1.0  # seconds for a service on another machine to show itself
_UNHEARD = "try a longer --timeout, or grant its topic in the ACL with `fleetfit enroll --read`"
_RELOAD = "if it was enrolled since the broker started, send the broker SIGHUP"


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


def examine(path: Path, timeout: float) -> Iterator[Finding]:
    """Findings as they are made. A config that cannot be read raises `ConfigError`."""
    config: Config
    if read_toml(path).keys() & {"node", "sources"}:
        config = load(AgentConfig, path)
        yield Finding("ok", "config", f"node {config.node} of the fleet {config.fleet}")
    else:
        config = load(CoordinatorConfig, path)
        yield Finding("ok", "config", f"the coordinator of the fleet {config.fleet}")
    yield _state_folder(config.state_dir)
    yield from _credentials(config)
    logging.getLogger(Link.__module__).disabled = True  # its complaints become findings
    with Loop() as loop:
        yield from _Checkup(config, loop, timeout).run()


def _state_folder(folder: Path) -> Finding:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir():
        return Finding("ok", "state", str(folder))
    return Finding("FAIL", "state", f"this user cannot write in {nearest}; change state_dir")


def _credentials(config: Config) -> Iterator[Finding]:
    security = config.security
    for warning in expiry_warnings(config):
        yield Finding("note", "certificate", warning)
    for path in dict.fromkeys((security.key_file, security.cli_key_file, security.password_file)):
        with suppress(OSError):  # connecting fails too, and says why
            if path and path.stat().st_mode & 0o007:
                yield Finding("note", "secret", f"every user can read {path}; chmod it to 600")


def _identity(connection: Connection) -> str:
    """The user name that the broker's access rules go by."""
    if path := connection.security.cert_file:
        with suppress(OSError, ValueError, IndexError):
            subject = x509.load_pem_x509_certificate(path.read_bytes()).subject
            return str(subject.get_attributes_for_oid(NameOID.COMMON_NAME)[0].value)
    return connection.credentials()[0] or "anonymous"


def _is_locked(state_dir: Path) -> bool:
    """Whether a service on this machine has its state open."""
    for path in state_dir.glob("*.db"):
        try:
            with path.open("rb") as file:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
    return False


class _Visit(Party):
    """One connection, which remembers the last message on each topic."""

    pace = 0.05

    def __init__(self, loop: Loop, connection: Connection, listen: list[str], timeout: float):
        self.identity, self.token = _identity(connection), secrets.token_hex(4)
        self._probe = Topics(connection.fleet).probe(self.identity)
        super().__init__(dict.fromkeys([self._probe, *listen], 0))
        self.heard: dict[str, bytes] = {}
        self.sampler: Sampler | None = None
        self._loop, self._address, self._timeout = loop, connection.address, timeout
        self._problem: str | None = None
        self._link = Link(loop, connection, f"fleetfit-check-{self.token}", self)

    def close(self) -> None:
        self._link.close()

    def disconnected(self, reason: str, now: float) -> None:
        self._problem = reason

    def receive(self, topic: str, payload: bytes, now: float) -> None:
        self.heard[topic] = payload
        if self.sampler:
            self.sampler.message(topic, payload)

    def send(self, topic: str, payload: bytes) -> None:
        self.outgoing.append(Publish(topic, payload))
        self._link.flush()

    def wait(self, until: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        self._loop.run(lambda: until() or self._problem or time.monotonic() > deadline)
        if self._problem:
            raise BrokerError(self._problem)
        return bool(until())

    def round_trip(self) -> Finding:
        if not self.wait(lambda: self._link.ready, self._timeout):
            raise BrokerError(f"the broker at {self._address} does not answer")
        began, token = time.monotonic(), self.token.encode()
        self.send(self._probe, token)
        if not self.wait(lambda: self.heard.get(self._probe) == token, self._timeout):
            raise BrokerError(
                f"a message on {self._probe} did not come back, so the broker's ACL denies that "
                f"topic to {self.identity}; {_RELOAD}"
            )
        took = 1000 * (time.monotonic() - began)
        return Finding(
            "ok", "broker", f"a round trip to {self._address} as {self.identity} took {took:.1f} ms"
        )


class _Checkup:
    """First as a command. Only if the service is not running, under its own identity too."""

    def __init__(self, config: Config, loop: Loop, timeout: float) -> None:
        self._config, self._loop, self._timeout = config, loop, timeout
        self._topics = Topics(config.fleet)
        self._locked = _is_locked(config.state_dir)
        self._sampler = None
        if isinstance(config, AgentConfig):
            self._sampler = Sampler(config.sources, config.interval, {}, lambda _: None)
            self._on_mqtt = {each.title for each in config.sources if isinstance(each, Mqtt)}

    def run(self) -> Iterator[Finding]:
        try:
            yield from self._through_the_broker()
        except FleetfitError as error:
            yield Finding("FAIL", "broker", str(error))
            yield from self._sensors(None)

    def _through_the_broker(self) -> Iterator[Finding]:
        config, topics, client = self._config, self._topics, secrets.token_hex(4)
        if isinstance(config, AgentConfig):
            sign = topics.from_node(config.node, "online")
            writes = [topics.from_node(config.node, "probe")]
        else:
            sign = topics.operator(client, "response")
            writes = [topics.to_node(client, "probe"), sign]
        listen = [sign, *(self._sampler.topics if self._sampler else ())]
        with closing(_Visit(self._loop, config.for_cli(), listen, self._timeout)) as visit:
            yield visit.round_trip()
            if isinstance(config, CoordinatorConfig):
                query = encode_json(Query(id=client, kind="status"))
                visit.send(topics.operator(client, "query"), query)
            is_agent = isinstance(config, AgentConfig)
            connected = visit.wait(
                lambda: visit.heard.get(sign) == ONLINE if is_agent else sign in visit.heard,
                self._timeout if self._locked else _GRACE,
            )
            yield from self._sensors(visit)

        if connected:
            yield Finding("ok", "service", "it is running, and the broker hears it")
        elif self._locked:
            text = f"it is running, but nothing came on {sign}; see its log and the broker's ACL"
            yield Finding("FAIL", "service", text)
        else:
            yield Finding("note", "service", "it is not running")
            if config.security.cli_cert_file:
                with closing(_Visit(self._loop, config, [], self._timeout)) as visit:
                    yield visit.round_trip()
            for topic in _denied(config, writes, self._timeout):
                text = f"the broker's ACL does not let {_identity(config)} publish on {topic}"
                yield Finding("FAIL", "access", text)

    def _sensors(self, visit: _Visit | None) -> Iterator[Finding]:
        sampler, self._sampler = self._sampler, None
        if sampler is None:
            return
        with ThreadPoolExecutor(1) as thread:
            readings = thread.submit(sampler.probe, self._timeout)
            if visit:  # MQTT sources need the link to be served meanwhile
                visit.sampler = sampler
                visit.wait(readings.done, 2 * self._timeout)
        for source, reading in readings.result().items():
            if not isinstance(reading, SourceError):
                values = ", ".join(f"{name} = {value}" for name, value in reading.items())
                yield Finding("ok", source, values)
            elif self._locked and "another program is reading" in str(reading):
                yield Finding("note", source, f"{reading}, as the agent is running")
            elif source in self._on_mqtt:
                yield Finding("FAIL", source, f"{reading}; {_UNHEARD}")
            else:
                yield Finding("FAIL", source, str(reading))


def _denied(connection: Connection, topics: list[str], timeout: float) -> list[str]:
    """The topics that the broker refuses. Only MQTT 5 tells; an older broker gives none."""
    dialler = Dialler(connection, f"fleetfit-check-{secrets.token_hex(4)}", None)
    client = dialler.dial(MQTTProtocolVersion.MQTTv5)
    codes: dict[int, ReasonCode] = {}
    client.on_publish = lambda _client, _data, mid, code, _properties: codes.update({mid: code})
    sent = {client.publish(topic, qos=1).mid: topic for topic in topics}
    deadline = time.monotonic() + timeout
    while len(codes) < len(sent) and client.socket() and time.monotonic() < deadline:
        client.loop(0.05)
    client.disconnect()
    return [sent[mid] for mid, code in codes.items() if code.value == _NOT_AUTHORISED]
