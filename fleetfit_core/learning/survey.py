"""What a node tells the coordinator about its window. Its size does not grow with the window."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fleetfit_core import limits
from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats, Ints, require_shape
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows

SAMPLE_ROWS = 128

_ROUNDING = 1e-12  # a deviation below this share of the values is what summing equal ones leaves
_MOMENT_CELLS = 1 << 20  # a larger window's moments come from a random part of it
_TAIL = 0.02
_FENCE = 3.0
# What loggers write for "no value", and what sensors give when a read fails. Either sign counts.
_STAND_INS = (
    *(99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999),
    *(127, 3276.7, 3276.8, 6553.5, 32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1),
)
_FEWEST_ORDINARY = 8


def fences(values: Floats) -> tuple[Floats, Floats]:
    """Bounds along the first axis beyond which a value is a glitch, such as a DHT22's −3276 °C.

    They lie three times the range of the middle 96% outside that range. A column that is nearly
    always the same has none, since its rare values are all that it has to say.
    """
    ordered = np.sort(values, axis=0)
    tail = max(int(_TAIL * len(values)), int(len(values) >= 20))
    low, high = ordered[tail], ordered[-1 - tail]
    reach = np.where(high > low, _FENCE * (high - low), np.inf)
    return low - reach, high + reach


def without_stand_ins(y: Floats) -> Floats:
    """Targets with NaN for a value such as −999, if it is a glitch beside the ordinary ones.

    An outage gives too many of them for the fences of all the values to hold.
    """
    suspect = np.isin(np.abs(y), _STAND_INS)
    ordinary = y[~suspect & ~np.isnan(y)]
    if not suspect.any() or len(ordinary) < _FEWEST_ORDINARY:
        return y
    low, high = fences(ordinary)
    return np.where(suspect & ((y < low) | (y > high)), np.nan, y)


def mean_and_deviation(values: Floats) -> tuple[Floats, Floats]:
    """Along the first axis, with glitches clipped. A constant's deviation is exactly zero."""
    if values.size > _MOMENT_CELLS:
        values = values[some_of(len(values), _MOMENT_CELLS // values[0].size)]
    values = np.clip(values, *fences(values))
    mean, spread = values.mean(axis=0), values.std(axis=0)
    return mean, np.where(spread > _ROUNDING * np.abs(mean), spread, 0.0)


def some_of(count: int, most: int, seed: int = 0) -> Ints:
    """At most `most` of `count` indices, in order. Random, as a stride can alias a daily cycle."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, most, replace=False))


def divisor(spread: Floats) -> Floats:
    """A deviation that is safe to divide by: 1 where a column is constant."""
    return np.where(spread > 1 / limits.MAGNITUDE, spread, 1.0)


def require_plausible(name: str, values: Floats) -> None:
    """Raise `DataError` for values whose squares could overflow. NaN passes."""
    if (np.abs(values) > 2 * limits.MAGNITUDE).any():
        raise DataError(f"{name} holds a value beyond ±{limits.MAGNITUDE:g}")


@dataclass(frozen=True, eq=False)
class Moments:
    """Means and standard deviations in raw units: (d,) for the features, zero for a constant.

    The target's are None where the task classifies or no reading has a target.
    """

    mean: Floats
    deviation: Floats
    target_mean: float | None = None
    target_deviation: float | None = None

    def __post_init__(self) -> None:
        require_shape("mean", self.mean, None)
        require_shape("deviation", self.deviation, len(self.mean))
        if (self.target_mean is None) != (self.target_deviation is None):
            raise DataError("a target needs both a mean and a deviation")
        spreads = np.append(self.deviation, self.target_deviation or 0.0)
        if (spreads < 0).any():
            raise DataError("a deviation cannot be negative")
        require_plausible("a moment", np.concatenate([self.mean, spreads, [self.target_mean or 0]]))

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """The moments of one or more rows."""
        y = rows.y[~np.isnan(rows.y)]
        if rows.labels or not len(y):
            return cls(*mean_and_deviation(rows.X))
        mean, spread = mean_and_deviation(y)
        return cls(*mean_and_deviation(rows.X), float(mean), float(spread))


@dataclass(frozen=True, eq=False)
class Survey:
    """A window of `rows` readings, of which `labelled` have a target.

    `sample` is a random part of it, with y NaN where the target is missing. `class_counts` gives
    the window's rows for each of `sample.labels`. `ocsvm` scores zero or more inside the window.
    """

    rows: int
    labelled: int
    sample: Rows
    moments: Moments
    class_counts: tuple[int, ...]
    ocsvm: Model

    def __post_init__(self) -> None:
        if not 0 <= self.labelled <= self.rows or not 1 <= len(self.sample) <= self.rows:
            raise DataError("a survey's counts of rows disagree")
        if self.rows > (most := 2 * limits.WINDOW_ROWS):  # with as many labelled ones again
            raise DataError(f"a window holds at most {most:,} rows, not {self.rows:,}")
        require_shape("sample", self.sample.X, None, self.features)
        require_shape("the OCSVM's centre", self.ocsvm.centre, self.features)
        require_plausible("sample", np.column_stack([self.sample.X, self.sample.y]))
        counts = self.class_counts
        if len(counts) != len(self.sample.labels) or len(counts) > limits.CLASSES:
            raise DataError(f"a survey needs one count a class, for at most {limits.CLASSES}")
        if counts and (min(counts) < 0 or sum(counts) != self.labelled):
            raise DataError("a survey's class counts do not add up to its labelled rows")

    @property
    def features(self) -> int:
        return len(self.moments.mean)
