"""A command's short visit to the broker, to ask the coordinator or a node something."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from broker_coordinator.queries import RESPONSE_BYTES, Query, Response
from fleetfit_core.config import Connection, explain, load_connection
from fleetfit_core.errors import BrokerError, ConfigError, FleetfitError, MessageError
from fleetfit_core.loop import Loop
from fleetfit_core.protocol.codec import decode, decode_json, encode_json
from fleetfit_core.protocol.link import Link
from fleetfit_core.protocol.messages import Label, Labelled
from fleetfit_core.protocol.party import Party, Publish
from fleetfit_core.protocol.topics import ANY, Topics

_PATIENCE = 10.0  # seconds; a gateway that is planning for a large fleet answers late
_RESEND = 0.5  # seconds, at first

A = TypeVar("A", Response, Labelled)


class Remote(Party):
    """Use it in a `with` block. Every failure is a `FleetfitError`."""

    pace = 0.1

    def __init__(self, config: Path | Connection) -> None:
        connection = load_connection(config) if isinstance(config, Path) else config
        self._connection = connection.for_cli()
        self._name, self._topics = secrets.token_hex(4), Topics(connection.fleet)
        listening = [
            self._topics.operator(self._name, "response"),
            self._topics.from_node(ANY, "labelled"),
        ]
        super().__init__(dict.fromkeys(listening, 0))
        self._inbox: list[bytes] = []
        self._problem: str | None = None

    def __enter__(self) -> Self:
        logging.getLogger(Link.__module__).disabled = True  # its complaints are raised instead
        self._loop = Loop()
        self._link = Link(self._loop, self._connection, f"fleetfit-cli-{self._name}", self)
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()
        self._loop.close()

    def disconnected(self, reason: str, now: float) -> None:
        self._problem = reason

    def receive(self, topic: str, payload: bytes, now: float) -> None:
        self._inbox.append(payload)

    def ask(self, kind: str, node: str | None = None) -> Response:
        """Put a query to the coordinator. `queries.Query` lists the kinds."""
        query = _build(Query, kind=kind, node=node)
        return self._exchange(
            Publish(self._topics.operator(self._name, "query"), encode_json(query)),
            query.id,
            lambda payload: decode(Response, payload, RESPONSE_BYTES),
            f"no coordinator answers for the fleet {self._topics.fleet!r}",
        )

    def label(self, node: str, **span: Any) -> Labelled:
        label = _build(Label, **span)
        return self._exchange(
            Publish(self._topics.to_node(node, "label"), encode_json(label)),
            label.id,
            lambda payload: decode_json(Labelled, payload),
            f"node {node!r} does not answer",
        )

    def _exchange(
        self, message: Publish, identity: str | None, read: Callable[[bytes], A], silence: str
    ) -> A:
        self._problem = None
        deadline, pause = time.monotonic() + _PATIENCE, _RESEND
        self._run(lambda: self._link.ready, deadline + _PATIENCE)
        if not self._link.ready:
            raise BrokerError(f"the broker at {self._connection.address} does not answer")
        while time.monotonic() < deadline:
            self.outgoing.append(message)
            self._link.flush()
            resend, pause = min(time.monotonic() + pause, deadline), 2 * pause
            while self._run(lambda: self._inbox, resend):
                with suppress(MessageError):
                    if (answer := read(self._inbox.pop(0))).id == identity:
                        if answer.error:
                            raise FleetfitError(answer.error)
                        return answer
        raise BrokerError(f"{silence} on the broker at {self._connection.address}; is it running?")

    def _run(self, until: Callable[[], object], deadline: float) -> bool:
        self._loop.run(lambda: until() or self._problem or time.monotonic() >= deadline)
        if self._problem:
            raise BrokerError(self._problem)
        return bool(until())


M = TypeVar("M", Query, Label)


def _build(message: type[M], **fields: Any) -> M:
    try:
        return message(id=secrets.token_hex(4), **fields)
    except ValidationError as error:
        raise ConfigError(explain(error)) from None
