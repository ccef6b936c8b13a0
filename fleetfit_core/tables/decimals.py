"""Decimal commas and thousands separators. "1,234" can be either, so its neighbours decide."""

import re
from collections.abc import Iterable

_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{other}'’ \xa0\u202f]\d{{3}})+)"
        rf"(?:[{mark}]\d+)?(?:(?<=\d)[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {mark: str.maketrans(mark, ".", other + "'’ \xa0\u202f") for mark, other in (".,", ",.")}
_NEGATIVE = re.compile(r"−(.+)|\((\d[\d.,]*)\)|(\d[\d.,]*)-")
_PROOF = re.compile(r"[.,]\d+(?:[eE][-+]?\d+)?$")


def signed(cell: str) -> str:
    """The cell with a plain minus in place of a spreadsheet's: −1.5, (1.5) or 1.5-."""
    negative = _NEGATIVE.fullmatch(cell)
    return f"-{negative[1] or negative[2] or negative[3]}" if negative else cell


def marks_in(cells: Iterable[str]) -> frozenset[str]:
    """The decimal marks that these cells prove to be in use."""
    marks = set()
    for cell in cells:
        cell = signed(cell)
        last = _PROOF.search(cell)
        if last and not _EITHER.fullmatch(cell) and _WRITTEN_WITH[last[0][0]].fullmatch(cell):
            marks.add(last[0][0])
    return frozenset(marks)


def conventions(columns: list[frozenset[str]], separator: str) -> tuple[dict[str, str], ...]:
    """For each column: given the one sign in a number like 1,234, the decimal mark to read it by.

    `columns` holds the marks proven in each. A sign is left out where the file does not settle it.
    """
    in_file = frozenset().union(*columns)
    usual = {}
    if "," not in in_file:
        usual["."] = "."
    if "." not in in_file and ("," in in_file or separator == ";"):
        usual[","] = ","
    if in_file == {"."} and separator == ",":
        usual[","] = "."
    return tuple(
        dict.fromkeys(".,", *own) if len(own) == 1 else usual | {mark: mark for mark in own}
        for own in columns
    )


def with_point(cell: str, convention: dict[str, str]) -> str | None:
    """A number rewritten with a decimal point, other text as it is, or None if it is ambiguous."""
    text = signed(cell)
    if either := _EITHER.fullmatch(text):
        mark = convention.get(either[1])
        return None if mark is None else text.translate(_PLAIN[mark])
    for mark, pattern in _WRITTEN_WITH.items():
        if pattern.fullmatch(text):
            return text.translate(_PLAIN[mark])
    return cell


def explain_ambiguity(cell: str) -> str:
    whole, fraction = re.split("[.,]", signed(cell))
    return f"{cell!r} may be {whole}.{fraction} or {whole}{fraction}; write it in one of those ways"
