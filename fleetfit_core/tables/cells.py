"""Split a line of delimited text into cells, and tell what a cell holds."""

import csv
import re
from typing import Literal

from fleetfit_core.readings import is_gap
from fleetfit_core.tables.decimals import signed

Kind = Literal["number", "time", "text", "gap"]

SPACES = " "  # as a separator: any run of white space

_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|```)")  # but #DIV/0! and its kin are cells
_NUMBER = re.compile(r"[-+]?(\d+([.,'’ \xa0\u202f]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|\d{4}-\d\d"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?( ?(Z|UTC|[-+]\d\d:?\d\d))?"
_TIME = re.compile(rf"({_DATE})([T ]{_CLOCK})?|{_CLOCK}")
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def split(line: str, separator: str) -> list[str] | None:
    """The line's cells without their padding, or None if a quoted cell is left open."""
    if '"' not in line:
        if separator == SPACES:
            return line.split()
        return [cell.strip() for cell in line.split(separator)]
    if separator == SPACES:
        return [quoted.strip() or bare for quoted, bare in _WORD.findall(line)]
    # The parser moves on to the second, empty line only from inside an open quote.
    parser = csv.reader((line, ""), delimiter=separator, skipinitialspace=True)
    try:
        cells = next(parser)
    except csv.Error:
        return None
    return [cell.strip() for cell in cells] if parser.line_num == 1 else None


def trimmed(cells: list[str]) -> list[str]:
    """The cells without the empty ones that stray separators leave at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def kind(cell: str) -> Kind:
    if _NUMBER.fullmatch(signed(cell)):
        return "number"
    if is_gap(cell):
        return "gap"
    return "time" if _TIME.fullmatch(cell) else "text"
