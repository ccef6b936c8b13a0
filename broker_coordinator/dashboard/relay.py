"""Reading the coordinator's state from a web thread, without either waiting long for the other."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from fleetfit_core.loop import Loop

T = TypeVar("T")

_PATIENCE = 0.5  # seconds that a request waits for the loop
_FRESH, _OLDEST = 0.5, 10.0  # seconds for which an answer serves everyone
_SHARE = 0.02  # of the loop's time, however many browsers ask: a slow answer is kept for longer


class Relay(Generic[T]):
    """Runs `read(now)` on the loop, only when asked, and never queues more than one call."""

    def __init__(self, loop: Loop, read: Callable[[float], T]) -> None:
        self._loop, self._read = loop, read
        self._changed = threading.Condition()
        self._value: T | None = None
        self._error: Exception | None = None
        self._asked_at: float | None = None
        self._fresh_until = 0.0

    @property
    def lag(self) -> float:
        """The seconds for which the loop has left the current question unanswered."""
        asked_at = self._asked_at
        return 0.0 if asked_at is None else time.monotonic() - asked_at

    def get(self) -> T | None:
        """A fresh value; or, while the loop is busy, the last one, or None if there is none."""
        with self._changed:
            if self._asked_at is None and time.monotonic() >= self._fresh_until:
                self._asked_at = time.monotonic()
                self._loop.post(self._answer)
            self._changed.wait_for(lambda: self._asked_at is None, _PATIENCE - self.lag)
            if self._error:
                raise self._error.with_traceback(None)
            return self._value

    def _answer(self) -> None:
        value, error, started = None, None, time.thread_time()
        try:
            value = self._read(time.monotonic())
        except Exception as raised:  # it is the asker's; here it would end the coordinator
            error = raised
        rest = max(_FRESH, min((time.thread_time() - started) / _SHARE, _OLDEST))
        with self._changed:
            self._value, self._error, self._asked_at = value, error, None
            self._fresh_until = time.monotonic() + rest
            self._changed.notify_all()
