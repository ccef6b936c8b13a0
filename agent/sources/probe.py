"""One reading from a source, or why there is none, for `fleetfit check`."""

import threading

from agent.sources.file import File
from agent.sources.source import Source, Values
from fleetfit_core.errors import SourceError
from fleetfit_core.readings import Reading
from fleetfit_core.tables.row import Row

_ATTEMPTS = 5  # a DHT22 in good order still fails some of its reads


class Probe:
    """An outlet that keeps the first good reading."""

    def __init__(self, source: Source, timeout: float) -> None:
        self.result: Reading | SourceError = SourceError(f"it gave no reading in {timeout:g} s")
        self.done = threading.Event()
        self._source = source
        self._attempts = 1 if isinstance(source, File) else _ATTEMPTS

    def values(self, values: Values) -> None:
        reading, _, fault = self._source.interpret(values)
        if not reading and not fault:
            fault = f"it gave none of the channels asked for, only: {', '.join(values)}"
        self._settle(SourceError(fault) if fault else reading)

    def rows(self, rows: list[Row], cursor: str, *, live: bool) -> None:
        readings = [self._source.select(row.reading)[0] for row in rows]
        fullest = max(readings, key=len)
        reason = rows[0].problem or f"it has none of {', '.join(self._source.channels.values())}"
        self._settle(fullest or SourceError(f"line {rows[0].line}: {reason}"))

    def failed(self, reason: str) -> None:
        self._settle(SourceError(reason))

    def _settle(self, result: Reading | SourceError) -> None:
        if not self.done.is_set():
            self.result = result
            self._attempts -= 1
            if isinstance(result, dict) or not self._attempts:
                self.done.set()
