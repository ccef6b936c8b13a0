"""A sensor that is already on the broker, through Tasmota, zigbee2mqtt, ESPHome or the like."""

import queue
import threading
from collections import Counter
from typing import Literal

from paho.mqtt.client import topic_matches_sub
from pydantic import Field, field_validator

from agent.sources.lines import LINE_BYTES, parse_line
from agent.sources.source import Outlet, Streamed
from fleetfit_core.errors import SourceError
from fleetfit_core.readings import channel, number

_WAITING = 1_000  # messages
_WAKE = 0.5  # seconds between looks at the stop signal
_SWITCH = {"ON": "1", "OFF": "0"}


class Mqtt(Streamed):
    kind: Literal["mqtt"]
    topic: str = Field(min_length=1)
    max_age: float = Field(default=600, gt=0)  # Tasmota reports every 300 s

    @field_validator("topic")
    @classmethod
    def _require_a_filter(cls, topic: str) -> str:
        levels = topic.removesuffix("/#").split("/")
        if any(
            "#" in level or "\0" in level or ("+" in level and level != "+") for level in levels
        ):
            raise ValueError("+ must fill a whole level, and # may only follow the last /")
        return topic

    @property
    def title(self) -> str:
        return self.name or self.topic


class Subscription:
    """Hands messages from the agent's link, which must never wait, to the source's thread."""

    def __init__(self, source: Mqtt) -> None:
        self._source = source
        self._messages: queue.Queue[tuple[str, bytes]] = queue.Queue(_WAITING)
        self._overflowed = threading.Event()

    def offer(self, topic: str, payload: bytes) -> None:
        # An empty payload only clears a retained message.
        if payload and topic_matches_sub(self._source.topic, topic):
            try:
                self._messages.put_nowait((topic, payload[: LINE_BYTES + 1]))
            except queue.Full:
                self._overflowed.set()

    def run(self, outlet: Outlet, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                outlet.values(self._parse(*self._messages.get(timeout=_WAKE)))
            except queue.Empty:
                continue
            except SourceError as error:
                outlet.failed(str(error))
            if self._overflowed.is_set():
                self._overflowed.clear()
                outlet.failed("messages came faster than they could be used, and some were dropped")

    def _parse(self, topic: str, payload: bytes) -> dict[str, str]:
        if len(payload) > LINE_BYTES:
            raise SourceError(f"a message on {topic} is longer than {LINE_BYTES:,} bytes")
        text = payload.decode(errors="replace")
        # ESPHome sends one bare value on NODE/sensor/NAME/state.
        lone_name = topic.removesuffix("/state").rpartition("/")[2]
        values = parse_line(_SWITCH.get(text, text), (), lone_name)
        if values.get("TempUnit") == "F":
            values |= {
                name: f"{(number(value) - 32) / 1.8:.2f}"
                for name, value in values.items()
                if name.endswith((".Temperature", ".DewPoint"))
            }
        return _with_short_names(values, set(map(channel, self._source.channels.values())))


def _with_short_names(values: dict[str, str], asked_for: set[str]) -> dict[str, str]:
    """Tasmota's "AM2301.Humidity" is "humidity", unless that is ambiguous or asked for in full."""
    short = {name: channel(name.rpartition(".")[2]) for name in values}
    counts = Counter(short.values())
    return {
        name if counts[short[name]] > 1 or channel(name) in asked_for else short[name]: value
        for name, value in values.items()
    }
