"""What every kind of source has in common, and the two ways in which one gives values."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Mapping
from math import isnan
from typing import Protocol, Self

from pydantic import Field, model_validator

from fleetfit_core.config import Settings
from fleetfit_core.readings import Reading, channel, label, number
from fleetfit_core.tables.row import Row, excerpt

Values = Mapping[str, float | str | None]  # by the source's own names
Sensor = Callable[[], Values]  # one read; it raises if that fails


class Source(Settings):
    kind: str
    name: str | None = Field(default=None, min_length=1)
    channels: dict[str, str] = Field(default_factory=dict)  # the node's name: the source's name
    valid: dict[str, tuple[float, float]] = Field(default_factory=dict)  # lowest and highest

    @model_validator(mode="after")
    def _require_ordered_ranges(self) -> Self:
        for name, (low, high) in self.valid.items():
            if low > high:
                raise ValueError(f"valid.{name} must be [lowest, highest]")
        return self

    @property
    def title(self) -> str:
        return self.name or self.kind

    def wants(self, key: str) -> bool:
        """Whether the source's own channel of this name is used."""
        return not self.channels or key in map(channel, self.channels.values())

    def select(self, values: Reading) -> tuple[Reading, str | None]:
        """The values under the node's names, less any that is out of range, and why one was."""
        values, fault = self._renamed(values), None
        for name, (low, high) in self.valid.items():
            key = channel(name)
            if key in values and not low <= number(values[key]) <= high:
                fault = f"{name} is {excerpt(values[key])}, outside {low:g} to {high:g}"
                values = {other: value for other, value in values.items() if other != key}
        return values, fault

    def interpret(self, values: Values) -> tuple[Reading, set[str], str | None]:
        """One read of a sensor: its good values, the channels that failed, and what went wrong."""
        given: Reading = {channel(name): _measured(value) for name, value in values.items()}
        reading, fault = self.select({key: value for key, value in given.items() if value != ""})
        failed = self._renamed(given).keys() - reading.keys()
        # Devices on MQTT send nulls, and messages about other things, when all is well.
        if not fault and failed and (isinstance(self, Polled) or not reading):
            fault = f"it gave no value for {', '.join(sorted(failed))}"
        elif not fault and not reading and isinstance(self, Polled):
            fault = f"it gave none of the channels asked for, only: {', '.join(given) or 'nothing'}"
        return reading, failed, fault

    def _renamed(self, values: Reading) -> Reading:
        if not self.channels:
            return values
        pairs = ((channel(ours), channel(theirs)) for ours, theirs in self.channels.items())
        return {ours: values[theirs] for ours, theirs in pairs if theirs in values}


class Polled(Source):
    """A source that is asked for its values once in each interval."""

    timeout: float = Field(default=5, gt=0, le=3600)  # seconds after which a read counts as hung

    @abstractmethod
    def open(self) -> Sensor:
        """Called on the sensor's own thread, and again in each interval until it succeeds."""


class Outlet(Protocol):
    """Where a source puts what it gets. Each call may block."""

    def values(self, values: Values) -> None:
        """What a sensor measures now."""

    def rows(self, rows: list[Row], cursor: str, *, live: bool) -> None:
        """Rows of a file, and the place after them. `live` if they have only just been written."""

    def failed(self, reason: str) -> None: ...


class Streamed(Source):
    """A source that gives values at its own pace."""

    max_age: float = Field(default=60, gt=0)  # seconds for which a value may join other sources'


class Stream(Protocol):
    def run(self, outlet: Outlet, stop: threading.Event) -> None:
        """Feed the outlet until `stop` is set. After an exception it is called again."""


def _measured(value: float | str | None) -> float | str:
    """A number as a float, a label as text, and anything else as ""."""
    if not isnan(amount := number(value)):
        return amount
    return (label(value) or "") if isinstance(value, str) else ""
