"""The bounded set of readings that a node learns from, as the task sees them."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from agent.journal import Numbered
from agent.thinning import wear
from fleetfit_core import limits
from fleetfit_core.learning.arrays import Bools
from fleetfit_core.learning.rows import Rows
from fleetfit_core.learning.survey import without_stand_ins
from fleetfit_core.protocol.task import Task
from fleetfit_core.readings import channel, label, number


class Row(NamedTuple):
    """A reading that has every feature."""

    number: int
    x: list[float]
    target: float | str | None


class Window:
    """At most `size` rows, and as many again that have a target.

    Once full, it holds every recent row and ever fewer older ones, back to about twelve times
    `size`: a model must know the whole day, however fast the sensors are read. Labels can be rare,
    so unlabelled rows do not wash them out. The columns are stdlib arrays because appending one row
    to them costs a tenth of what numpy takes.
    """

    def __init__(self, task: Task, size: int) -> None:
        self.numbers = array("q")
        self.labelled = 0
        self.absent: str | None = None  # the feature that the newest reading lacked
        self.too_many_classes = False
        self._size = size
        self._features = [channel(name) for name in task.features]
        self._target = channel(task.target) if task.target else None
        self._classifies = task.spec.classifies and self._target is not None
        self._X, self._y = array("d"), array("d")
        self._codes: dict[str, int] = {}
        self._trim_at = size

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def classes(self) -> int:
        return len(self._codes)

    def add(self, readings: Iterable[Numbered]) -> list[Row]:
        """Take in readings, and return those that have every feature."""
        rows = []
        for n, reading in readings:
            x = [number(reading.get(name)) for name in self._features]
            if math.isnan(sum(x)):
                self.absent = self._features[next(i for i, v in enumerate(x) if math.isnan(v))]
                continue
            target, y = self._read_target(reading.get(self._target) if self._target else None)
            self.numbers.append(n)
            self._X.extend(x)
            self._y.append(y)
            self.labelled += target is not None
            self.absent = None
            rows.append(Row(n, x, target))
        if len(self) > self._trim_at:
            self._trim()
        return rows

    def rows(self) -> Rows:
        """A copy, with the classes in sorted order, and no target such as −999."""
        self._trim()
        X = np.array(self._X).reshape(len(self), len(self._features))
        y = np.array(self._y) if self._classifies else without_stand_ins(np.array(self._y))
        return Rows(X, y, tuple(self._codes)).coded(tuple(sorted(self._codes)))

    def label(self, first: int, last: int, value: float | str) -> list[Row] | None:
        """Set the target of a span. Return its rows, or None for a useless value."""
        target, y = self._read_target(value)
        if target is None:
            return None
        span = range(bisect_left(self.numbers, first), bisect_right(self.numbers, last))
        for row in span:
            self.labelled += math.isnan(self._y[row])
            self._y[row] = y
        d = len(self._features)
        return [Row(self.numbers[i], self._X[i * d : i * d + d].tolist(), target) for i in span]

    def forget(self, before: int) -> None:
        """Drop the rows from before a drift."""
        self._keep(np.array(self.numbers) >= before)

    def _read_target(self, value: float | str | None) -> tuple[float | str | None, float]:
        if not self._classifies:
            y = number(value)
            return None if math.isnan(y) else y, y
        name = label(value)
        if name is None or len(name) > limits.NAME_CHARACTERS:
            return None, math.nan
        if name not in self._codes and len(self._codes) >= limits.CLASSES:
            self.too_many_classes = True
            return None, math.nan
        return name, self._codes.setdefault(name, len(self._codes))

    def _trim(self) -> None:
        if len(self) > self._size:
            numbers = np.array(self.numbers)
            order = np.argsort(wear(numbers, numbers[-1]), kind="stable")
            keep = np.zeros(len(self), np.bool_)
            keep[order[: self._size]] = True
            keep[order[~np.isnan(self._y)[order]][: self._size]] = True
            self._keep(keep)

    def _keep(self, keep: Bools) -> None:
        X = np.frombuffer(self._X).reshape(len(self), len(self._features))
        rows = Rows(X, np.frombuffer(self._y), tuple(self._codes)).take(keep)
        present = set(rows.labelled().y.tolist()) if rows.labels else set()
        rows = rows.coded(tuple(name for name, code in self._codes.items() if code in present))
        self.numbers = array("q", np.frombuffer(self.numbers, np.int64)[keep].tobytes())
        self._X, self._y = array("d", rows.X.tobytes()), array("d", rows.y.tobytes())
        self._codes = {name: code for code, name in enumerate(rows.labels)}
        self.labelled = int(np.count_nonzero(~np.isnan(rows.y)))
        self._trim_at = max(len(self), self._size) + self._size // 8
