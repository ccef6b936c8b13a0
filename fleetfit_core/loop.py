"""The one thread on which a process's links and logic run.

It stands on `selectors`, so it has none of `select()`'s limit of 1,024 descriptors, and a
simulation can run thousands of links on it.
"""

import heapq
import itertools
import selectors
import signal
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Self


class Loop:
    """Runs callbacks when a socket is ready, a delay has passed, or another thread asks."""

    def __init__(self) -> None:
        self.selector = selectors.DefaultSelector()  # a key's data is called with the ready events
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._posted: deque[Callable[[], object]] = deque()
        self._bell, self._button = socket.socketpair()
        self._button.setblocking(False)
        self.selector.register(self._bell, selectors.EVENT_READ, self._run_posted)
        self._stopping = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.selector.close()
        self._bell.close()
        self._button.close()

    def after(self, seconds: float, callback: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._order), callback))

    def every(
        self,
        seconds: float,
        callback: Callable[[], object],
        until: Callable[[], object] = lambda: False,
    ) -> None:
        def repeat() -> None:
            if not until():
                callback()
                self.after(seconds, repeat)

        self.after(seconds, repeat)

    def post(self, callback: Callable[[], object]) -> None:
        """Have the loop run `callback`. The one method that is safe from other threads."""
        self._posted.append(callback)
        with suppress(OSError):  # the bell is ringing already, or the loop has ended
            self._button.send(b"!")

    def stop(self) -> None:
        self._stopping = True

    def stop_on_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.post(self.stop))

    def run(self, until: Callable[[], object] = lambda: False) -> None:
        """Serve until `stop` is called or `until()` holds. A callback's exception ends it too."""
        self._stopping = False
        while not (self._stopping or until()):
            wait = max(0.0, self._timers[0][0] - time.monotonic()) if self._timers else None
            for key, events in self.selector.select(wait):
                key.data(events)
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                heapq.heappop(self._timers)[2]()

    def _run_posted(self, _events: int) -> None:
        self._bell.recv(4096)
        for _ in range(len(self._posted)):
            self._posted.popleft()()
