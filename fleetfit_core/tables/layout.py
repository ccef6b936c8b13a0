"""Find the separator and the header of a delimited file from its first lines.

The rows of numbers are found first, as they are the one part that every file has. The header is
then the line above them that names their columns best, which passes over titles and units.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest

from fleetfit_core.errors import DataError
from fleetfit_core.tables.cells import SPACES, Kind, is_comment, kind, split, trimmed
from fleetfit_core.tables.decimals import conventions, marks_in

SAMPLE_ROWS = 200
QUOTED_LINES = 20  # that one quoted cell may span
_ONE_COLUMN = "\x1f"  # a separator that no text file holds
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,3}[°%µ²³].{0,4}|\w{1,3}/\w{1,3}|deg ?[cf]?|[hk]?pa|m?bar|pp[mb]|lu?x|m?[sv]"
    r"|[ckm]?m|kg|k?wh?|k?hz|dbm?|rpm|units?|celsius|percent|[cfk]",
    re.IGNORECASE,
)
_HAS_NUMBER = re.compile(r"(?<![\w:/.+-])[-+]?\d++(\.\d*+)?+([eE][-+]?\d++)?(?![\w:/.-])")
_OPEN_QUOTE = re.compile(r'(^|[\t;|,]) ?"([^"]|"")*+$')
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
    bodies = _likeliest_first([body for body in bodies if 2 * len(body.rows) >= most])
    for body in bodies:
        header = _written_header(body) or _commented_header(body, lines)
        # Where names are given, a first line that holds a number is a damaged row.
        if header and not (given_names and "number" in map(kind, header[1])):
            return _layout(body, *header)
    for body in bodies:
        if body.measured[-1] < len(given_names) <= body.width:
            return _layout(body, 0, list(given_names))
    if header := _numbered_header(bodies[0]):
        return _layout(bodies[0], *header)
    first, cells = next(iter(bodies[0].rows.items()))
    raise DataError(
        f"line {first + 1} has {len(trimmed(cells))} values, but no line above it names as many "
        "columns; add or mend the header, and quote any value that holds the separator"
    )


def _sample(lines: list[str]) -> dict[int, str]:
    """Lines by index, less comments. Those that one quoted cell spans are joined, at the last."""
    sample, with_numbers, index = {}, 0, 0
    while index < len(lines) and with_numbers < SAMPLE_ROWS:
        line = lines[index]
        if line.strip() and "\0" not in line and (line[:2] in ("#,", "#;") or not is_comment(line)):
            if line.count('"') % 2 and _OPEN_QUOTE.search(line):
                later = range(index + 1, min(index + QUOTED_LINES, len(lines)))
                last = next((i for i in later if lines[i].count('"') % 2), index)
                line, index = " ".join(lines[index : last + 1]), last
            sample[index] = line
            with_numbers += _HAS_NUMBER.search(line) is not None
        index += 1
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
    # A header's last column may have no name, so a line as wide as the rows keeps its empty cells.
    above = {i: row if len(row) == width else trimmed(row) for i, row in cells.items() if i < first}
    return _Body(separator, rows, above, tuple(expected), width)


def _conforms(row: list[Kind], expected: dict[int, Kind]) -> bool:
    if not expected or len(row) <= max(expected):
        return False
    matches = [row[column] == usual for column, usual in expected.items() if row[column] != "gap"]
    return "number" in row and 2 * sum(matches) > len(matches)


def _likeliest_first(bodies: list[_Body]) -> list[_Body]:
    """The true separator frees the most digits. But spaces also occur in cells and after commas."""
    has_sign = any(body.separator in "\t;|" for body in bodies)

    def rank(body: _Body) -> tuple[bool, bool, int]:
        rows = body.rows.values()
        is_padding = body.separator == SPACES and (
            has_sign or any(cell.endswith(",") for row in rows for cell in row)
        )
        cells = (row[column] for row in rows for column in body.measured)
        digits = sum(len(cell) for cell in cells if kind(cell) in ("number", "time"))
        return body.separator == _ONE_COLUMN, is_padding, -digits

    return sorted(bodies, key=rank)


def _fits(names: list[str], body: _Body) -> bool:
    if "time" in map(kind, names):
        return False
    if body.separator == SPACES:
        # Spaces cannot mark an empty cell, so any other count would shift the columns.
        return len(names) == body.width
    return len(names) > body.measured[-1] and 2 * sum(map(bool, names)) >= len(body.measured)


def _written_header(body: _Body) -> tuple[int, list[str]] | None:
    """The best of the fitting lines in the nearest paragraph above the rows that has one."""
    scores: dict[int, float] = {}
    values = {cell for row in body.rows.values() for cell in row}
    for index, names in reversed(body.above.items()):
        if scores and index + 1 not in body.above:
            break
        words = {name for name in names[: body.width] if kind(name) == "text"}
        if words and _fits(names, body):
            doubtful = sum(word in values or bool(_UNIT.fullmatch(word)) for word in words)
            scores[index] = len(words) - doubtful / 2 - (len(names) > body.width) / 4
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    below = body.above.get(best + 1, [])
    has_units = any(map(_UNIT.fullmatch, below)) and not {"number", "time"} & set(map(kind, below))
    return best + 1 + has_units, trimmed(body.above[best])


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
    names = names + [""] * (body.measured[-1] + 1 - len(names))
    columns = list(zip_longest(names, *body.rows.values(), fillvalue=""))[: len(names)]
    measured = set(body.measured)
    marks = [marks_in(cells if i in measured else ()) for i, (_, *cells) in enumerate(columns)]
    filled = [i for i, (_, *cells) in enumerate(columns) if 2 * sum(map(bool, cells)) > len(cells)]
    return Layout(
        separator=body.separator,
        names=tuple(names),
        preamble=preamble,
        measured=body.measured,
        least=max(*filled, *body.measured, 0) + 1,
        conventions=conventions(marks, body.separator),
    )
