"""Tell which columns of a fleet's files are measurements, where the user has not said."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.readings import Reading, is_gap, number

LATITUDES = ("lat", "latitude")
LONGITUDES = ("lon", "lng", "long", "longitude")

_TIME_OR_ROW_NAME = re.compile(
    r"(unix|epoch|utc|local)?[ _]?(time|date|date[ _]?time|time[ _]?stamp|ts|epoch|millis)"
    r"([ _]?(utc|unix|[mun]?s|sec|[(\[].*))?"
    r"|#|id|idx|index|row|seq|row[ _]?(no|num|number)|unnamed: \d+|.*[ _.-]id"
)
# These name measurements too (response_time, NO, T), so the values must also keep rising.
_CLOCK_WORD = re.compile(
    r"(?<![a-z])(t|n|no|nr|time|date|day|year|stamp|uptime|elapsed|s|ms|secs?|seconds|minutes"
    r"|sample|step|tick|record|sequence)(?![a-z])"
)
_WITH_UNIT = re.compile(
    r"-?[$€£]\s?-?\d[\d.,]*|[-+]?\d[\d.,]*(\s?[%°€].{0,3}|\s[^\W\d]{1,5}(/\w{1,2})?)"
)


def has_unit(text: str) -> bool:
    """Whether the text is a measurement such as "21.5 °C", which must not pass for a label."""
    return _WITH_UNIT.fullmatch(text) is not None


def numbers(readings: Sequence[Reading], key: str) -> Floats:
    """(n,) values of one channel; NaN where a reading has no number for it."""
    return np.array([number(reading.get(key)) for reading in readings], dtype=np.float64)


def first_text(readings: Iterable[Reading], key: str) -> float | str | None:
    """A value from a column that holds more text than numbers; None for any other column."""
    values = [reading[key] for reading in readings if key in reading]
    texts = [value for value in values if np.isnan(number(value))]
    numeric = len(values) - len(texts)
    texts = [value for value in texts if not is_gap(value)]
    return texts[0] if len(texts) > numeric else None


def measurements(nodes: Iterable[Sequence[Reading]], keys: Iterable[str]) -> list[str]:
    """Those of `keys` that every node measures: not text, times, row numbers or constants."""
    fleet = list(nodes)
    found = {}
    for key in keys:
        if not _TIME_OR_ROW_NAME.fullmatch(key):
            columns = [column[~np.isnan(column)] for column in (numbers(n, key) for n in fleet)]
            if _is_measured(key, [column for column in columns if len(column)]):
                found[key] = np.array([len(column) for column in columns])
    if not found:
        return []
    # A reading needs every feature, so a column that a node lacks or that is mostly text or
    # empty would cost most of the rows.
    fullest = np.max(list(found.values()), axis=0)
    return [
        key
        for key, counts in found.items()
        if 2 * counts.sum() > fullest.sum() and counts[fullest > 0].all()
    ]


def _is_measured(key: str, columns: list[Floats]) -> bool:
    if not columns:
        return False
    values = np.concatenate(columns)
    steps = np.concatenate([np.diff(column) for column in columns])
    if np.ptp(values) == 0 or (key in LATITUDES + LONGITUDES and not steps.any()):
        return False
    if len(steps) < 3:
        return True
    # Nine in ten, as a logger that restarts sets its clock or its count back.
    one_way = max(np.mean(steps > 0), np.mean(steps < 0)) >= 0.9
    is_unix_time = any(1e9 <= np.median(values) / unit < 4e9 for unit in (1, 1e3, 1e6, 1e9))
    is_clock = one_way and (is_unix_time or _CLOCK_WORD.search(key) is not None)
    # Where nodes take turns in one file, each sees the row number rise in larger steps.
    counts_rows = np.mean(steps == 1) >= 0.9 or (one_way and (np.diff(np.sort(values)) == 1).all())
    return not (is_clock or counts_rows)
