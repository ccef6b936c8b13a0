"""A reading: the values of a node's channels at one moment.

Sensors give floats. A file gives each cell as text, so that a label such as "01" stays as it was
written. Whoever knows the task turns values into numbers or labels with the functions here.
"""

from math import nan
from unicodedata import normalize

from fleetfit_core.limits import MAGNITUDE

Reading = dict[str, float | str]  # keyed by `channel(name)`; a channel with no value is absent

_NO_LABEL = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "null", "\\n"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# These stand for a gap among numbers, but each is also a fair name for a class.
_NO_NUMBER = _NO_LABEL | {"none", "nil", "missing", "unknown", "unavailable", "undefined"}


def channel(name: str) -> str:
    """The key for a column or sensor name, whatever its letter case and padding."""
    return normalize("NFC", " ".join(name.split()).casefold())


def number(value: float | str | None) -> float:
    """The value as a number, or NaN if it is missing, text, infinite or absurdly large."""
    # float() would read "1_2" as twelve.
    if value is None or (isinstance(value, str) and "_" in value):
        return nan
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return nan
    return result if -MAGNITUDE <= result <= MAGNITUDE else nan


def label(value: float | str | None) -> str | None:
    """The value as the name of a class, or None if it is missing. The float 1.0 gives "1"."""
    if value is None:
        return None
    text = value.strip() if isinstance(value, str) else str(value).removesuffix(".0")
    return None if text.casefold() in _NO_LABEL else text


def is_gap(value: float | str | None) -> bool:
    """Whether the value is one of the usual ways to write "no number here"."""
    return value is None or str(value).strip().casefold() in _NO_NUMBER
