"""Run a node's sources, and deliver their values as readings. Only monotonic time is used."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from agent.sources.collector import Batch, Collector, Inlet
from agent.sources.file import File, Follower
from agent.sources.mqtt import Mqtt, Subscription
from agent.sources.probe import Probe
from agent.sources.runners import Poller, keep_running
from agent.sources.settings import SourceSettings
from agent.sources.source import Outlet, Polled, Stream
from fleetfit_core.errors import SourceError
from fleetfit_core.readings import Reading

__all__ = ["Batch", "Sampler"]

_PROBE_INTERVAL = 0.5


class Sampler:
    """`deliver` is called on the sampler's threads. While it blocks, that source waits.

    `interval` is the seconds between polled readings. `cursors` are those of the last stored batch.
    """

    def __init__(
        self,
        sources: Sequence[SourceSettings],
        interval: float,
        cursors: Mapping[str, str],
        deliver: Callable[[Batch], None],
    ) -> None:
        self._sources = _by_name(sources)
        self._interval, self._cursors, self._deliver = interval, dict(cursors), deliver
        self._stop = threading.Event()
        mqtt = {name: each for name, each in self._sources.items() if isinstance(each, Mqtt)}
        self._subscriptions = {name: Subscription(source) for name, source in mqtt.items()}
        self.topics = tuple(dict.fromkeys(source.topic for source in mqtt.values()))

    def start(self) -> None:
        collector = Collector(self._sources, self._interval, self._deliver_unless_stopped)
        outlets = {name: Inlet(collector, name) for name in self._sources}
        self._launch(outlets, self._interval, collector.tick, self._stop)

    def stop(self) -> None:
        """Returns at once. A thread that is stuck in a driver cannot be ended, and is left."""
        self._stop.set()

    def message(self, topic: str, payload: bytes) -> None:
        """Take a message on one of `topics`, without blocking. It must not be a retained one."""
        for subscription in self._subscriptions.values():
            subscription.offer(topic, payload)

    def probe(self, timeout: float) -> dict[str, Reading | SourceError]:
        """One reading from each source. Use it instead of `start`; it delivers nothing."""
        probes = {name: Probe(source, timeout) for name, source in self._sources.items()}
        stop, deadline = threading.Event(), time.monotonic() + timeout
        self._launch(probes, _PROBE_INTERVAL, lambda: None, stop)
        for probe in probes.values():
            probe.done.wait(deadline - time.monotonic())
        stop.set()
        return {name: probe.result for name, probe in probes.items()}

    def _deliver_unless_stopped(self, batch: Batch) -> None:
        if not self._stop.is_set():
            self._deliver(batch)

    def _launch(
        self,
        outlets: Mapping[str, Outlet],
        interval: float,
        tick: Callable[[], None],
        stop: threading.Event,
    ) -> None:
        pollers = []
        for name, source in self._sources.items():
            if isinstance(source, Polled):
                pollers.append(Poller(source, outlets[name]))
                _spawn(name, partial(pollers[-1].run, stop))
                continue
            stream: Stream
            if isinstance(source, File):
                stream = Follower(source, self._cursors.get(name))
            else:
                stream = self._subscriptions[name] if isinstance(source, Mqtt) else source
            _spawn(name, partial(keep_running, stream, outlets[name], stop))
        _spawn("clock", partial(_keep_pace, pollers, interval, tick, stop))


def _keep_pace(
    pollers: list[Poller], interval: float, tick: Callable[[], None], stop: threading.Event
) -> None:
    due = time.monotonic()
    while not stop.wait(due - time.monotonic()):
        # After a stall, carry on from now rather than catch up in a burst.
        began = due if time.monotonic() - due < interval / 2 else time.monotonic()
        for poller in [poller for poller in pollers if poller.ask()]:
            poller.idle.wait(began + min(interval / 2, poller.source.timeout) - time.monotonic())
        tick()
        due = began + interval
    for poller in pollers:
        poller.wake()


def _spawn(name: str, work: Callable[[], None]) -> None:
    threading.Thread(target=work, name=f"source {name}", daemon=True).start()


def _by_name(sources: Sequence[SourceSettings]) -> dict[str, SourceSettings]:
    named: dict[str, SourceSettings] = {}
    for position, source in enumerate(sources, start=1):
        named[f"{source.title} ({position})" if source.title in named else source.title] = source
    return named
