"""The one MQTT link: it keeps a `Party` connected, on a `Loop`, for as long as the process lives.

paho's callbacks only note what happened. The party hears of it after paho has returned, so an
exception in our code ends the process instead of silently ending a network thread.
"""

import logging
import random
import selectors
import ssl
import threading
import time
from collections.abc import Callable
from functools import partial

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from fleetfit_core.config import Connection
from fleetfit_core.errors import BrokerError
from fleetfit_core.loop import Loop
from fleetfit_core.protocol.dial import Dialler
from fleetfit_core.protocol.party import Party, Publish

log = logging.getLogger(__name__)

_FIRST_RETRY, _LAST_RETRY = 0.5, 30.0  # seconds
_SHORT_LIFE = 45.0  # seconds; longer than any retry, so that an evicted twin always counts
_TWIN_AFTER = 3  # short-lived connections in a row
_READS_A_TURN = 256


class Link:
    """Connects, subscribes, and connects again after any loss, with a growing, jittered delay."""

    def __init__(self, loop: Loop, connection: Connection, client_id: str, party: Party) -> None:
        self.ready = False
        self.bytes_sent = 0  # topics and payloads
        self._loop, self._connection, self._party = loop, connection, party
        self._dialler = Dialler(connection, client_id, party.will)
        self._client: Client | None = None
        self._descriptor = -1
        self._watching = 0
        self._events: list[Callable[[float], object]] = []
        self._receipts: dict[int, int] = {}
        self._retry = _FIRST_RETRY
        self._ready_since = 0.0
        self._short_lives = 0
        self.problem: str | None = None  # why it is not ready, once an attempt has failed
        self._closed = False
        party.wall_offset = time.time() - time.monotonic()
        self._dial()
        loop.every(party.pace, self._tick, until=lambda: self._closed)

    def flush(self) -> None:
        """Send what the party has to say. Call it after calling the party from outside the link."""
        outgoing, self._party.outgoing = self._party.outgoing, []
        if self._client and self.ready:
            for message in outgoing:
                self._send(self._client, message)
        self._watch()

    def close(self) -> None:
        """Say goodbye without waiting for the broker, which may be frozen."""
        self._closed = True
        if client := self._client:
            if self.ready and self._party.will:
                self._send(client, self._party.will)  # the broker skips it on a clean disconnect
            client.disconnect()
            self._release(client)

    def _send(self, client: Client, message: Publish) -> None:
        qos = 0 if message.receipt is None else 1
        sent = client.publish(message.topic, message.payload, qos, message.retain)
        self.bytes_sent += len(message.topic) + len(message.payload)
        if message.receipt is not None:
            self._receipts[sent.mid] = message.receipt

    def _dial(self) -> None:
        def attempt() -> None:  # name lookup and handshakes block, so they get a thread
            try:
                self._loop.post(partial(self._adopt, self._dialler.dial()))
            except BrokerError as error:
                self._loop.post(partial(self._failed, str(error)))

        if not self._closed:
            threading.Thread(target=attempt, name="dial", daemon=True).start()

    def _adopt(self, client: Client) -> None:
        sock = client.socket()
        if sock is None:
            self._failed(self._hung_up())
            return
        if self._closed:
            sock.close()
            return
        note = self._events.append
        client.on_connect = lambda _c, _d, _f, code, _p: note(partial(self._accepted, code))
        client.on_subscribe = lambda _c, _d, _m, codes, _p: note(partial(self._subscribed, codes))
        client.on_message = lambda _c, _d, message: note(partial(self._received, message))
        client.on_publish = self._note_receipt
        # Called while the descriptor is still ours; once closed, another thread may reuse it.
        client.on_socket_close = lambda *_: self._unwatch()
        self._client, self._descriptor, self._watching = client, sock.fileno(), selectors.EVENT_READ
        self._loop.selector.register(self._descriptor, self._watching, self._serve)
        self._watch()

    def _note_receipt(self, _client: Client, _data: object, mid: int, *_: object) -> None:
        if mid in self._receipts:
            self._events.append(partial(self._party.acknowledged, self._receipts.pop(mid)))

    def _serve(self, events: int) -> None:
        client = self._client
        if client is None:
            return
        if events & selectors.EVENT_WRITE:
            client.loop_write()
        for _ in range(_READS_A_TURN):
            before = len(self._events)
            client.loop_read()
            # The selector cannot see bytes that TLS has already decrypted.
            while isinstance(sock := client.socket(), ssl.SSLSocket) and sock.pending():
                client.loop_read()
            if len(self._events) == before:
                break
        self._dispatch()

    def _tick(self) -> None:
        if self._client:
            self._client.loop_misc()
        self._events.append(self._party.tick)
        self._dispatch()

    def _dispatch(self) -> None:
        events = self._events[:]
        self._events.clear()
        self._party.wall_offset = time.time() - time.monotonic()
        for event in events:
            event(time.monotonic())
        self.flush()

    def _accepted(self, code: ReasonCode, _now: float) -> None:
        if code.is_failure:
            self._lost(f"the broker at {self._connection.address} refused us: {code}")
        elif self._client:
            self._client.subscribe(list(self._party.subscriptions.items()))

    def _subscribed(self, codes: list[ReasonCode], now: float) -> None:
        for topic, code in zip(self._party.subscriptions, codes, strict=False):
            if code.is_failure:
                self._lost(f"the broker's access rules forbid subscribing to {topic}")
                return
        log.info("connected to the broker at %s", self._connection.address)
        self.ready, self._ready_since, self.problem = True, now, None
        self._party.connected(now)

    def _received(self, message: MQTTMessage, now: float) -> None:
        topic = message.topic
        if self._party.hears_retained or not message.retain:
            self._party.receive(topic, bytes(message.payload), now)

    def _watch(self) -> None:
        if self._client is None:
            return
        if self._client.socket() is None:
            self._lost(self._evicted_or_cut() if self.ready else self._hung_up())
            return
        wanted = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._client.want_write() else 0)
        if wanted != self._watching:
            self._watching = wanted
            self._loop.selector.modify(self._descriptor, wanted, self._serve)

    def _unwatch(self) -> None:
        if self._watching:
            self._watching = 0
            self._loop.selector.unregister(self._descriptor)

    def _hung_up(self) -> str:
        hint = (
            "it may not accept our certificate (revoked, expired, or from another CA)"
            if self._connection.tls
            else "it may want TLS (mqtts://), or not be an MQTT broker"
        )
        return f"the broker at {self._connection.address} did not let us in; {hint}"

    def _evicted_or_cut(self) -> str:
        if time.monotonic() - self._ready_since < _SHORT_LIFE:
            self._short_lives += 1
        else:
            self._short_lives = 0
        if self._short_lives < _TWIN_AFTER:
            self._retry = _FIRST_RETRY
            return f"lost the broker at {self._connection.address}"
        return (
            f"the broker at {self._connection.address} keeps dropping us; "
            "is a duplicate running under the same name (a cloned card)?"
        )

    def _lost(self, reason: str) -> None:
        if self._client:
            self._release(self._client)
            self._failed(reason)

    def _release(self, client: Client) -> None:
        self._unwatch()
        client.on_socket_close = None
        if sock := client.socket():
            sock.close()
        self._client, self.ready = None, False
        self._receipts.clear()

    def _failed(self, reason: str) -> None:
        if self._closed:
            return
        self._party.disconnected(reason, time.monotonic())
        if reason != self.problem:
            log.warning("%s (will keep trying)", reason)
        self.problem = reason
        self._loop.after(self._retry * random.uniform(0.5, 1.0), self._dial)
        self._retry = min(self._retry * 1.5, _LAST_RETRY)
