"""Each source has a thread of its own, so that one that hangs or fails holds up no other."""

import threading
import time

from agent.sources.source import Outlet, Polled, Sensor, Stream
from fleetfit_core.errors import SourceError

RETRY = 0.5  # seconds before a stream that failed is opened again
_REPEAT = 30.0  # seconds between counts of a failure that lasts


class Poller:
    """Reads a sensor whenever it is asked to."""

    def __init__(self, source: Polled, outlet: Outlet) -> None:
        self.source, self.outlet = source, outlet
        self.idle = threading.Event()
        self.idle.set()
        self._asked = threading.Semaphore(0)
        self._asked_at = 0.0
        self._sensor: Sensor | None = None

    def ask(self) -> bool:
        """Start a read, unless the last one is still going on."""
        if not self.idle.is_set():
            if self._is_overdue():
                self.outlet.failed(f"it has not answered for over {self.source.timeout:g} s")
            return False
        self.idle.clear()
        self._asked_at = time.monotonic()
        self._asked.release()
        return True

    def wake(self) -> None:
        """Let the thread see the stop signal."""
        self._asked.release()

    def run(self, stop: threading.Event) -> None:
        while self._asked.acquire() and not stop.is_set():
            try:
                self._sensor = self._sensor or self.source.open()
                values = self._sensor()
                if self._is_overdue():
                    raise SourceError(f"it took over {self.source.timeout:g} s to answer")
                self.outlet.values(values)
            except Exception as error:  # a plug-in may raise anything
                self.outlet.failed(_describe(error))
            self.idle.set()

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._asked_at > self.source.timeout


def keep_running(stream: Stream, outlet: Outlet, stop: threading.Event) -> None:
    last_reason, counted_at = "", 0.0
    while not stop.is_set():
        started = time.thread_time()
        try:
            stream.run(outlet, stop)
        except Exception as error:  # whatever it was, nobody is there to restart the node
            now, reason = time.monotonic(), _describe(error)
            if reason != last_reason or now - counted_at > _REPEAT:
                outlet.failed(reason)
                last_reason, counted_at = reason, now
            # An attempt that is costly, as with a large damaged workbook, is repeated less often.
            stop.wait(min(RETRY + 20 * (time.thread_time() - started), _REPEAT))


def _describe(error: Exception) -> str:
    text = " ".join(str(error).split())[:300]
    return text if isinstance(error, SourceError) else f"{type(error).__name__}: {text}"
