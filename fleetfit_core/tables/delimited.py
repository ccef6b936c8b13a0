"""Turn the cells of a delimited line into a reading."""

import re
from collections import Counter
from collections.abc import Sequence

from fleetfit_core.readings import Reading, channel
from fleetfit_core.tables.cells import trimmed
from fleetfit_core.tables.decimals import explain_ambiguity, with_point
from fleetfit_core.tables.layout import Layout
from fleetfit_core.tables.row import Row

_TOTALS = frozenset({"total", "totals", "grand total", "subtotal", "sum"})
# Fair names for a class too, so they mark a summary only in a column of numbers or times.
_STATISTICS = frozenset({"average", "avg", "mean", "median", "min", "max", "count"})
_NEEDS_REWRITING = re.compile(r"[,−(]|-(?:\||$)|['’ \xa0\u202f]\d{3}")


class Columns:
    """The header in force. A logger that restarts may write it again, in another order too."""

    def __init__(self, layout: Layout, names: Sequence[str]) -> None:
        self._layout = layout
        self._conventions = dict(zip(_channels(layout.names), layout.conventions, strict=True))
        self._points_are_decimal = all(each.get(".") == "." for each in layout.conventions)
        self._adopt(names or layout.names)

    def _adopt(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self.channels = _channels(names)
        self._least = self._layout.least if self.names == self._layout.names else len(names)
        counts = Counter(map(channel, names))
        self._repeats = tuple(
            (key, f"{count} columns have this name; rename all but one")
            for key, count in counts.items()
            if key and count > 1
        )

    def row(self, line: int, cells: list[str], *, ended: bool) -> Row | None:
        """None for an empty line or a header. `ended` says that a line end followed the cells."""
        if not any(cells):
            return None
        if not cells[0].lstrip("-")[:1].isdigit():
            if self._is_header(cells):
                self._adopt(trimmed(cells))
                return None
            if self._is_summary(cells):
                return Row(line, {}, "it sums up other rows")
        width = len(self.names)
        if len(cells) < (self._least if ended else width) or any(cells[width:]):
            return Row(
                line, {}, f"the header has {width} columns and this row {len(trimmed(cells))}"
            )
        texts = {key: cell for key, cell in zip(self.channels, cells, strict=False) if cell and key}
        doubts = self._repeats
        if not self._points_are_decimal or _NEEDS_REWRITING.search("|".join(cells)):
            for key, cell in list(texts.items()):
                plain = with_point(cell, self._conventions.get(key, {".": "."}))
                if plain is None:
                    doubts += ((key, explain_ambiguity(cell)),)
                else:
                    texts[key] = plain
        reading: Reading = {**texts}
        for key, _ in doubts:
            reading.pop(key, None)
        return Row(line, reading, None, doubts)

    def _is_header(self, cells: list[str]) -> bool:
        known = {channel(cell) for cell in cells if cell[:1].isalpha()}.intersection(self.channels)
        return 2 * len(known) > len(self.channels)

    def _is_summary(self, cells: list[str]) -> bool:
        word = cells[0].casefold().rstrip(":")
        return word in _TOTALS or (word in _STATISTICS and 0 in self._layout.measured)


def _channels(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(channel, names))
