"""Turn what the sources' threads report into batches for the agent."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from agent.sources.file import File
from agent.sources.join import Join
from agent.sources.source import Source, Streamed, Values
from fleetfit_core.readings import Reading
from fleetfit_core.tables.row import Row

log = logging.getLogger(__name__)

_LOG_GAP = 600.0  # seconds between log lines about one source


@dataclass
class Batch:
    readings: list[Reading] = field(default_factory=list)
    skipped: int = 0  # rows of a file that could not be read
    first_skipped: str | None = None
    errors: dict[str, int] = field(default_factory=dict)  # new failures, by source
    last_error: dict[str, str] = field(default_factory=dict)
    cursors: dict[str, str] = field(default_factory=dict)  # to be stored with the readings


class Collector:
    """Safe to call from any thread. `deliver` is never called with the lock held."""

    def __init__(
        self, sources: Mapping[str, Source], interval: float, deliver: Callable[[Batch], None]
    ) -> None:
        self._sources, self._deliver = sources, deliver
        self._lock = threading.Lock()
        self._join = Join(sources, interval)
        self._heard_at = dict.fromkeys(sources, time.monotonic())
        self._logged_at: dict[str, float] = {}
        self._failures = dict.fromkeys(sources, 0)

    def values(self, name: str, values: Values) -> None:
        source, batch, now = self._sources[name], Batch(), time.monotonic()
        reading, spoilt, fault = source.interpret(values)
        with self._lock:
            if reading:
                self._heard_at[name] = now
            self._join.drop(name, spoilt)
            if fault := self._join.put(name, reading, now) or fault:
                self._count(batch, name, fault)
            # A lone stream has nothing to wait for, unless its values come one at a time.
            is_lone_stream = len(self._sources) == 1 and isinstance(source, Streamed)
            if is_lone_stream and self._join.is_all_new(now):
                self._take(batch, now)
        self._send(batch)

    def rows(self, name: str, rows: list[Row], cursor: str, *, live: bool) -> None:
        source, batch = self._sources[name], Batch(cursors={name: cursor})
        faults = []
        for row in rows:
            if row.problem:
                batch.skipped += 1
                batch.first_skipped = (
                    batch.first_skipped or f"{name} line {row.line}: {row.problem}"
                )
                continue
            reading, fault = source.select(row.reading)
            batch.readings.append(reading)
            if row.doubts and not fault:
                fault = next((f"{k}: {why}" for k, why in row.doubts if source.wants(k)), None)
            if fault:
                faults.append(f"line {row.line}: {fault}")
        with self._lock:
            if live:
                now = time.monotonic()
                batch.readings = [self._join.complete(name, row, now) for row in batch.readings]
            for fault in faults:
                self._count(batch, name, fault)
        self._send(batch)

    def failed(self, name: str, reason: str) -> None:
        batch = Batch()
        with self._lock:
            self._join.drop(name)
            self._count(batch, name, reason)
        self._send(batch)

    def tick(self) -> None:
        """Make the reading of this interval, and notice the streams that have gone silent."""
        batch, now = Batch(), time.monotonic()
        with self._lock:
            self._take(batch, now)
            for name, source in self._sources.items():
                if not isinstance(source, Streamed) or isinstance(source, File):
                    continue
                if now - self._heard_at[name] > source.max_age:
                    self._heard_at[name] = now
                    self._count(
                        batch, name, f"it has sent no usable value for {source.max_age:g} s"
                    )
        self._send(batch)

    def _take(self, batch: Batch, now: float) -> None:
        if reading := self._join.take(now):
            batch.readings.append(reading)

    def _count(self, batch: Batch, name: str, reason: str) -> None:
        batch.errors[name] = batch.errors.get(name, 0) + 1
        batch.last_error[name] = reason
        self._failures[name] += 1
        now = time.monotonic()
        if name not in self._logged_at or now - self._logged_at[name] >= _LOG_GAP:
            self._logged_at[name] = now
            log.warning("source %s: %s (failure %d)", name, reason, self._failures[name])

    def _send(self, batch: Batch) -> None:
        if batch.readings or batch.errors or batch.cursors:
            self._deliver(batch)


@dataclass(frozen=True)
class Inlet:
    """The collector as one source sees it."""

    collector: Collector
    name: str

    def values(self, values: Values) -> None:
        self.collector.values(self.name, values)

    def rows(self, rows: list[Row], cursor: str, *, live: bool) -> None:
        self.collector.rows(self.name, rows, cursor, live=live)

    def failed(self, reason: str) -> None:
        self.collector.failed(self.name, reason)
