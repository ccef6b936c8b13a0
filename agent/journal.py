"""The newest readings as they arrived, with every channel, kept in the store.

The window is rebuilt from here after a restart or a change of task. Readings are numbered from 0,
for the life of the state, so that a label can name them.
"""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from pydantic import ConfigDict

from agent.thinning import survivors
from fleetfit_core.protocol.codec import Record
from fleetfit_core.readings import Reading
from fleetfit_core.state import Store

Numbered = tuple[int, Reading]

BACKLOG = 50  # readings in one batch that show a source to be catching up

_SHELF = "readings"
_CHUNK = 1000  # readings
_MORE_TO_COME = 500  # readings in a backlog's batch that has a sequel
_WORTH_THINNING = 16  # readings; a smaller chunk is not worth a write


class Chunk(Record):
    model_config = ConfigDict(allow_inf_nan=True)  # as they arrived, useful or not

    readings: tuple[Numbered, ...]


class Journal:
    """Holds the last `size` readings, and the older ones that the window uses.

    The task may be unknown yet, or mistyped. So it also holds what any task's window would want:
    a thinned past, and up to `size` readings with a scarce channel, such as a label.
    """

    def __init__(self, store: Store, size: int) -> None:
        self._store, self._size = store, size
        self._spans = [_span(key) for key in store.keys(_SHELF)]
        self._open: list[Numbered] = []
        self._thinned: dict[tuple[int, int], int] = {}  # the readings left in such chunks
        self._scarce: list[int] = []  # in order; thinning finds them again after a restart
        self._backlog_from: int | None = BACKLOG  # the batch size that shows a catching up
        self._arrivals: deque[tuple[float, int]] = deque(maxlen=size)  # (when, first number)
        self.count = self._spans[-1][1] + 1 if self._spans else 0

    def append(self, readings: Sequence[Reading], now: float) -> list[Numbered]:
        numbered = list(enumerate(readings, self.count))
        if self._backlog_from is None or len(readings) < self._backlog_from:
            self._arrivals.append((now, self.count))
            self._backlog_from = None
        else:  # a file's past, which was read now and measured long ago
            self._backlog_from = 0 if len(readings) >= _MORE_TO_COME else None
        self.count += len(numbered)
        self._open += numbered
        return numbered

    @property
    def full(self) -> bool:
        """Whether it is time to `seal`, to bound what waits in memory."""
        return len(self._open) >= _CHUNK

    def seal(self, in_use: Sequence[int]) -> None:
        """Hand the newest readings to the store, and thin the old ones that are not `in_use`."""
        if self._open:
            self._spans.append((self._open[0][0], self._open[-1][0]))
            self._write(self._spans[-1], self._open)
            self._open = []
        horizon = self.count - self._size
        if not self._spans or self._spans[0][1] >= horizon:
            return
        keep = sorted({*in_use, *survivors(self.count, self._size).tolist()})
        newest = self._read(self._spans[-1])
        seen = Counter(channel for _, reading in newest for channel in reading)
        usual = {channel for channel, times in seen.items() if 2 * times > len(newest)}
        self._spans = [s for s in self._spans if s[1] >= horizon or self._thin(s, keep, usual)]

    def chunks(self) -> Iterator[Sequence[Numbered]]:
        for span in self._spans:
            yield self._read(span)
        yield self._open

    def label(self, first: int, last: int, channel: str, value: float | str) -> None:
        def rewrite(chunk: Sequence[Numbered]) -> list[Numbered]:
            return [(n, r | {channel: value} if first <= n <= last else r) for n, r in chunk]

        for span in self._spans:
            if span[0] <= last and span[1] >= first:
                self._write(span, rewrite(self._read(span)))
        self._open = rewrite(self._open)

    def between(self, start: float, end: float) -> tuple[int, int]:
        """The first and last reading that arrived in this time, since the agent started."""
        first = next((n for when, n in self._arrivals if when >= start), self.count)
        return first, next((n for when, n in self._arrivals if when > end), self.count) - 1

    def _thin(self, span: tuple[int, int], keep: Sequence[int], usual: set[str]) -> bool:
        wanted = _within(keep, span) | _within(self._scarce, span)
        held = self._thinned.get(span, span[1] - span[0])
        if wanted and held <= max(2 * len(wanted), _WORTH_THINNING):
            return True
        chunk = self._read(span)
        for number, reading in chunk:
            if number not in wanted and not reading.keys() <= usual:
                insort(self._scarce, number)
        del self._scarce[: -self._size]
        wanted |= _within(self._scarce, span)
        if left := [entry for entry in chunk if entry[0] in wanted]:
            self._thinned[span] = len(left)
            if len(left) < len(chunk):
                self._write(span, left)
        else:
            self._store.delete(_SHELF, _key(span))
            self._thinned.pop(span, None)
        return bool(left)

    def _read(self, span: tuple[int, int]) -> Sequence[Numbered]:
        chunk = self._store.get(Chunk, _SHELF, _key(span))
        return chunk.readings if chunk else ()

    def _write(self, span: tuple[int, int], readings: Sequence[Numbered]) -> None:
        self._store.put(Chunk.model_construct(readings=tuple(readings)), _SHELF, _key(span))


def _within(ordered: Sequence[int], span: tuple[int, int]) -> set[int]:
    return set(ordered[bisect_left(ordered, span[0]) : bisect_right(ordered, span[1])])


def _key(span: tuple[int, int]) -> str:
    return f"{span[0]:015}-{span[1]:015}"


def _span(key: str) -> tuple[int, int]:
    first, last = key.split("-")
    return int(first), int(last)
