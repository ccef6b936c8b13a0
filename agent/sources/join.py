"""Join the values of several sources into readings. No threads and no clock: times are given.

A polled value is used in one reading. A streamed value is used until it is `max_age` old. While a
file is being written, its rows set the pace and take the other sources' values along.
"""

from collections.abc import Mapping
from typing import NamedTuple

from agent.sources.source import Polled, Source, Streamed
from fleetfit_core import limits
from fleetfit_core.readings import Reading

_CHANNELS = 4 * limits.FEATURES  # of a node, so that a chatty topic cannot fill its memory


class _Held(NamedTuple):
    source: str
    value: float | str
    expires: float
    new: bool = True


class Join:
    def __init__(self, sources: Mapping[str, Source], interval: float) -> None:
        self._sources, self._interval = sources, interval
        self._rank = {name: rank for rank, name in enumerate(sources)}
        self._held: dict[str, _Held] = {}
        self._owners: dict[str, str] = {}
        self._live_rows: dict[str, tuple[Reading, float]] = {}  # by file, with when each expires

    def put(self, name: str, values: Reading, now: float) -> str | None:
        """Hold a source's values for the next reading. Return what is wrong, if anything."""
        expires, fault = now + self._max_age(name), None
        for key, value in values.items():
            if key not in self._owners and len(self._owners) >= _CHANNELS:
                fault = f"it gives more than {_CHANNELS:,} channels; choose some with channels"
                continue
            # One channel must not switch between two sensors, even while the first one fails.
            owner, other = sorted((name, self._owners.get(key, name)), key=self._rank.__getitem__)
            self._owners[key] = owner
            if owner != other:
                fault = f"{owner} and {other} both give {key!r}; rename one with channels"
            if owner == name:
                self._held[key] = _Held(name, value, expires)
        return fault

    def drop(self, name: str, keys: set[str] | None = None) -> None:
        """Forget a source's values, or some of them, as a bad read has followed them."""
        self._held = {
            key: held
            for key, held in self._held.items()
            if held.source != name or (keys is not None and key not in keys)
        }

    def is_all_new(self, now: float) -> bool:
        return all(held.new for held in self._held.values() if now <= held.expires)

    def take(self, now: float) -> Reading | None:
        """The fresh values as a reading, unless none is new or a file is setting the pace."""
        fresh = {
            key: held
            for key, held in self._held.items()
            if now <= held.expires and (held.new or not self._is_polled(held.source))
        }
        self._held = {key: held._replace(new=False) for key, held in self._held.items()}
        file_is_live = any(now <= expires for _, expires in self._live_rows.values())
        if file_is_live or not any(held.new for held in fresh.values()):
            return None
        return {key: held.value for key, held in fresh.items()}

    def complete(self, name: str, row: Reading, now: float) -> Reading:
        """A row that has just been written to a file, with the other sources' fresh values."""
        self._live_rows[name] = row, now + self._max_age(name)
        reading = {key: held.value for key, held in self._held.items() if now <= held.expires}
        for values, expires in self._live_rows.values():
            if now <= expires:
                reading |= values
        return reading | row

    def _is_polled(self, name: str) -> bool:
        return isinstance(self._sources[name], Polled)

    def _max_age(self, name: str) -> float:
        source = self._sources[name]
        return source.max_age if isinstance(source, Streamed) else 1.5 * self._interval
