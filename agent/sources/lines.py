"""The values in a line that a microcontroller or a script prints."""

import re
from collections.abc import Sequence

from fleetfit_core.errors import DataError, SourceError
from fleetfit_core.tables.cells import SPACES, kind, split, trimmed
from fleetfit_core.tables.decimals import with_point
from fleetfit_core.tables.records import parse_record
from fleetfit_core.tables.row import excerpt

LINE_BYTES = 65_536

# A unit may follow a number, as in "Humidity: 45.0% Temperature: 23.4°C" or "temp=48.3'C".
_PAIR = re.compile(
    r"(?<![\w.°'*/])([^\W\d][\w.]*+)\s*+[=:]\s*+"
    r"([-+]?(?:\d++(?:[.,]\d++)?+|\.\d++)(?:[eE][-+]?\d++)?+(?![-:/.x]\w)|[^\s,;]++)"
)
_SWITCH = {"true": "1", "false": "0"}


def parse_line(line: str, columns: Sequence[str], lone_name: str) -> dict[str, str]:
    """A JSON object, name=value pairs, bare values for `columns`, or one bare number."""
    line = line.strip()
    if "\ufffd" in line or "\0" in line:
        raise SourceError(f"{excerpt(line)} is garbled")
    if line.startswith("{"):
        try:
            return {name: _SWITCH.get(value, value) for name, value in parse_record(line).items()}
        except DataError as error:
            raise SourceError(f"cannot use {excerpt(line)}: {error}") from error
    if not columns and (pairs := _PAIR.findall(line)):
        values = {name: _plain(value) for name, value in pairs}
        if len(values) < len(pairs):
            raise SourceError(f"{excerpt(line)} gives one name to two values")
        return values
    separator = next((sign for sign in ";\t," if sign in line), SPACES)
    cells = split(line, separator) or []
    names = columns or [lone_name]
    if len(trimmed(cells)) <= len(names) <= len(cells) and "number" in map(kind, cells):
        return {name: _plain(cell) for name, cell in zip(names, cells, strict=False)}
    expected = f"values for {', '.join(columns)}" if columns else "JSON, name=value or a number"
    raise SourceError(f"got {excerpt(line)}, but expected {expected}")


def _plain(value: str) -> str:
    # Firmware does not group thousands, so either sign is a decimal mark.
    return with_point(value, {".": ".", ",": ","}) or value
