"""A running sampler whose batches a test can wait for."""

import threading
import time

from pydantic import TypeAdapter

from agent.sources.sampler import Sampler
from agent.sources.settings import SourceSettings

SETTINGS = TypeAdapter(SourceSettings)


class Sampling:
    """Use in a `with` to start and stop it. Sources are given as their config tables."""

    def __init__(self, base, *tables, interval=0.02, cursors=None):
        sources = [SETTINGS.validate_python(table, context={"base": base}) for table in tables]
        self.readings, self.reasons, self.skips = [], [], []
        self.errors, self.cursors = {}, dict(cursors or {})
        self.sampler = Sampler(sources, interval, self.cursors, self._deliver)
        self._lock = threading.Lock()

    def __enter__(self):
        self.sampler.start()
        return self

    def __exit__(self, *_):
        self.sampler.stop()

    def _deliver(self, batch):
        with self._lock:
            self.cursors |= batch.cursors
            self.reasons += batch.last_error.values()
            self.skips += [batch.first_skipped] * batch.skipped
            for name, count in batch.errors.items():
                self.errors[name] = self.errors.get(name, 0) + count
            self.readings += batch.readings

    def until(self, condition, nudge=lambda: None):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, (self.readings[-5:], self.reasons[-5:])
            nudge()
            time.sleep(0.01)

    def column(self, name, count):
        """One channel of all readings, once there are `count` of them."""
        self.until(lambda: len(self.readings) >= count)
        return [reading.get(name) for reading in self.readings]

    def complains(self, text):
        self.until(lambda: any(text in reason for reason in self.reasons))


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def read_once(base, **table):
    return SETTINGS.validate_python(table, context={"base": base}).open()()
