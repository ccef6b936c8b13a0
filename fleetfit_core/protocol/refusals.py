"""Counting the messages that were refused, without letting them flood the log."""

import logging
import math

from fleetfit_core.errors import FleetfitError

log = logging.getLogger(__name__)

_QUIET = 60  # seconds between log lines


class Refusals:
    def __init__(self) -> None:
        self.count = 0
        self._next_line = -math.inf

    def add(self, topic: str, error: FleetfitError, now: float) -> None:
        self.count += 1
        if now >= self._next_line:
            self._next_line = now + _QUIET
            log.warning("refused a message on %r (%d so far): %.300s", topic, self.count, error)
