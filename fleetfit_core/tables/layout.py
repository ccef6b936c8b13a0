"""Find the separator and the header of a delimited file from its first lines.

The rows of numbers are found first, as they are the one part that every file has. The header is
then the line above them that names their columns best, which passes over titles and units.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest

from fleetfit_core.errors import DataError
from fleetfit_core.readings import channel
from fleetfit_core.tables.cells import SPACES, Kind, is_comment, kind, split, trimmed
from fleetfit_core.tables.decimals import conventions, marks_in

SAMPLE_ROWS = 200
_ONE_COLUMN = "\x1f"  # a separator that no text file holds
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,3}[°%µ²³].{0,4}|\w{1,3}/\w{1,3}|deg ?[cf]?|[hk]?pa|m?bar|pp[mb]|lu?x|m?[sv]"
    r"|[ckm]?m|kg|k?wh?|k?hz|dbm?|rpm|units?|celsius|percent|[cfk]",
    re.IGNORECASE,
)
_COMMENT_LEAD = re.compile(r"^\W*?[#/]+\s*([\w ]+:\s+)?")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: tuple[str, ...]  # as written; "" for a column that has none
    preamble: int  # lines before the first row
    measured: tuple[int, ...]  # the columns that hold numbers or times
    least: int  # cells that a row needs: columns past these are nearly always empty
    conventions: tuple[dict[str, str], ...]  # see `decimals.conventions`


@dataclass(frozen=True)
class _Body:
    """The rows of numbers that one separator finds, by line index, and the lines above them."""

    separator: str
    rows: dict[int, list[str]]
    above: dict[int, list[str]]
    measured: tuple[int, ...]
    width: int


def find_layout(lines: list[str], given_names: tuple[str, ...] = ()) -> Layout | None:
    """None if the lines hold no row of numbers yet. DataError if nothing names the columns."""
    sample = _sample(lines)
    text = "".join(sample.values())
    separators = [*(sign for sign in "\t;|," if sign in text), SPACES, _ONE_COLUMN]
    bodies = [body for sign in separators if (body := _find_body(sample, sign))]
    if not bodies:
        return None
    most = max(len(body.rows) for body in bodies)
    bodies = sorted((body for body in bodies if 2 * len(body.rows) >= most), key=_rank)
    for body in bodies:
        if header := _written_header(body) or _commented_header(body, lines):
            return _layout(body, *header)
    for body in bodies:
        if given_names and body.measured[-1] < len(given_names) <= body.width:
            return _layout(body, min(body.rows), list(given_names))
    if header := _numbered_header(bodies[0]):
        return _layout(bodies[0], *header)
    first, cells = next(iter(bodies[0].rows.items()))
    raise DataError(
        f"line {first + 1} has {len(trimmed(cells))} values, but no line above it names as many "
        "columns; add or mend the header, and quote any value that holds the separator"
    )


def _sample(lines: list[str]) -> dict[int, str]:
    sample, with_digits = {}, 0
    for index, line in enumerate(lines):
        if line.strip() and "\0" not in line and (line[:2] in ("#,", "#;") or not is_comment(line)):
            sample[index] = line
            with_digits += any(map(str.isdigit, line))
            if with_digits == SAMPLE_ROWS:
                break
    return sample


def _find_body(sample: dict[int, str], separator: str) -> _Body | None:
    cells = {i: row for i, line in sample.items() if (row := split(line, separator)) and any(row)}
    kinds = {i: [kind(cell) for cell in row] for i, row in cells.items()}
    numeric = [row for row in kinds.values() if "number" in row]
    if not numeric:
        return None
    # Counted from the end, so that a tie goes to the table rather than to the notes above it.
    width = Counter(map(len, reversed(numeric))).most_common(1)[0][0]
    if width == 1 and separator != _ONE_COLUMN:
        return None
    expected: dict[int, Kind] = {}
    for column, seen in enumerate(zip(*(row for row in numeric if len(row) == width), strict=True)):
        usual = Counter(each for each in reversed(seen) if each != "gap").most_common(1)
        if usual and usual[0][0] != "text":
            expected[column] = usual[0][0]
    rows = {i: cells[i] for i, row in kinds.items() if _conforms(row, expected)}
    if not rows:
        return None
    first = min(rows)
    above = {i: trimmed(row) for i, row in cells.items() if i < first}
    return _Body(separator, rows, above, tuple(expected), width)


def _conforms(row: list[Kind], expected: dict[int, Kind]) -> bool:
    if not expected or len(row) <= max(expected):
        return False
    matches = [row[column] == usual for column, usual in expected.items() if row[column] != "gap"]
    return "number" in row and 2 * sum(matches) > len(matches)


def _rank(body: _Body) -> tuple[bool, bool, float]:
    """Spaces also occur inside cells, so they count only where no true separator serves."""
    clean_rows = len(body.rows) * len(body.measured) / body.width
    return body.separator == _ONE_COLUMN, body.separator == SPACES, -clean_rows


def _fits(names: list[str], body: _Body) -> bool:
    if body.separator == SPACES:
        # Spaces cannot mark an empty cell, so any other count would shift the columns.
        return len(names) == body.width
    return len(names) > body.measured[-1] and 2 * sum(map(bool, names)) >= len(body.measured)


def _written_header(body: _Body) -> tuple[int, list[str]] | None:
    """The best of the fitting lines in the nearest paragraph above the rows that has one."""
    scores: dict[int, float] = {}
    for index, names in reversed(body.above.items()):
        if scores and index + 1 not in body.above:
            break
        words = {channel(name) for name in names[: body.width] if kind(name) == "text"}
        if words and _fits(names, body):
            units = sum(_UNIT.fullmatch(word) is not None for word in words)
            scores[index] = len(words) - units / 2 - (len(names) > body.width) / 4
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    below = body.above.get(best + 1, [])
    has_units = any(map(_UNIT.fullmatch, below)) and "number" not in map(kind, below)
    return best + 1 + has_units, body.above[best]


def _commented_header(body: _Body, lines: list[str]) -> tuple[int, list[str]] | None:
    """A header such as "# Columns: time,x,y", which need not use the rows' separator."""
    width = max(len(trimmed(row)) for row in body.rows.values() if len(row) <= body.width)
    for index in reversed(range(min(body.rows))):
        if is_comment(lines[index]):
            for separator in (body.separator, ",", SPACES):
                names = trimmed(split(_COMMENT_LEAD.sub("", lines[index]), separator) or [])
                if width <= len(names) <= body.width and "number" not in map(kind, names):
                    return index + 1, names
    return None


def _numbered_header(body: _Body) -> tuple[int, list[str]] | None:
    """A header that passes for a row, as most of its names are numbers: "time,400,410,420"."""
    index, names = next(iter(body.rows.items()))
    measured = [names[column] for column in body.measured if names[column]]
    counts_up = len(measured) > 1 and measured == [str(n) for n in range(len(measured))]
    return (index + 1, trimmed(names)) if counts_up or "text" in map(kind, measured) else None


def _layout(body: _Body, preamble: int, names: list[str]) -> Layout:
    if any("\ufffd" in name for name in names):
        raise DataError("the header is not UTF-8 text; save the file as UTF-8")
    columns = list(zip_longest(names, *body.rows.values(), fillvalue=""))[: len(names)]
    filled = [i for i, (_, *cells) in enumerate(columns) if 2 * sum(map(bool, cells)) > len(cells)]
    return Layout(
        separator=body.separator,
        names=tuple(names),
        preamble=preamble,
        measured=body.measured,
        least=max(*filled, *body.measured, 0) + 1,
        conventions=conventions([marks_in(cells[1:]) for cells in columns], body.separator),
    )
