"""What the reader makes of one line."""

from typing import NamedTuple

from fleetfit_core.readings import Reading


class Row(NamedTuple):
    line: int  # counted from 1
    reading: Reading
    problem: str | None = None  # why the line cannot be used, in which case `reading` is empty
    # Channels left out of `reading` because their number can be read in two ways, each with why.
    doubts: tuple[tuple[str, str], ...] = ()


def excerpt(value: object) -> str:
    """A user's text, quoted and cut short enough for a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…")
