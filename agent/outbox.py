"""Predictions and alerts on their way to the broker: in order, bounded and durable."""

import itertools
from collections import OrderedDict

from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.party import Publish
from fleetfit_core.state import Store

_SHELF = "outbox"
_IN_FLIGHT = 100  # messages that await the broker's acknowledgement


class Letter(Record):
    topic: str
    payload: bytes


class Outbox:
    """A message leaves when the broker has acknowledged it, so a lost connection can repeat one."""

    def __init__(self, store: Store, size: int) -> None:
        self._store, self._size = store, size
        self._waiting = OrderedDict(
            (int(key), Publish(letter.topic, letter.payload, receipt=int(key)))
            for key, letter in store.items(Letter, _SHELF)
        )
        self._stored = set(self._waiting)
        self._in_flight: dict[int, Publish] = {}
        self._receipts = itertools.count(max(self._stored, default=0) + 1)

    def add(self, topic: str, payload: bytes) -> bool:
        """Queue a message. Return whether the oldest prediction (or alert) had to make room."""
        receipt = next(self._receipts)
        self._waiting[receipt] = Publish(topic, payload, False, receipt)
        if len(self._waiting) <= self._size:
            return False
        spare = (key for key, sent in self._waiting.items() if sent.topic.endswith("/prediction"))
        del self._waiting[next(spare, next(iter(self._waiting)))]
        return True

    def due(self) -> list[Publish]:
        """The next messages to send on a live connection."""
        due = []
        while self._waiting and len(self._in_flight) < _IN_FLIGHT:
            receipt, message = self._waiting.popitem(last=False)
            self._in_flight[receipt] = message
            due.append(message)
        return due

    @property
    def backlog(self) -> float:
        """How full it is, from 0 to 1."""
        return len(self._waiting) / self._size

    def acknowledged(self, receipt: int) -> None:
        self._in_flight.pop(receipt, None)

    def disconnected(self) -> None:
        for receipt, message in reversed(self._in_flight.items()):
            self._waiting[receipt] = message
            self._waiting.move_to_end(receipt, last=False)
        self._in_flight.clear()

    def save(self) -> None:
        """Store what is still here. On a good link that is nothing, which spares the card."""
        held = self._in_flight | self._waiting
        for receipt in self._stored - held.keys():
            self._store.delete(_SHELF, f"{receipt:015}")
        for receipt in held.keys() - self._stored:
            letter = Letter(topic=held[receipt].topic, payload=held[receipt].payload)
            self._store.put(letter, _SHELF, f"{receipt:015}")
        self._stored = set(held)
