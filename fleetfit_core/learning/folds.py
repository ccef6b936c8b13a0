"""A node's labelled rows made ready for cross-validation: bounded, merged and cut in time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt

from fleetfit_core.learning.arrays import Bools, Floats, Ints
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import Moments, fences, some_of
from fleetfit_core.learning.validation import class_weights, fold_numbers

FEWEST_ROWS = 8  # two in each fold

_MOST_CELLS = 1 << 20  # 8 MB of readings; solvers make several copies
_FEWEST_OF_A_CLASS = 16  # thinning leaves about this many, so that a rare class survives it


def why_unfit(labelled: int, class_counts: tuple[int, ...]) -> str | None:
    """Why so many rows with a target, in such classes, support no model. None if they do."""
    if labelled < FEWEST_ROWS:
        return f"{labelled} of its readings have a target, and a model needs {FEWEST_ROWS}"
    if class_counts and np.count_nonzero(class_counts) < 2:
        return "all its readings are of one class"
    return None


def count_rows(rows: Rows) -> tuple[int, tuple[int, ...]]:
    """How many rows have a target, and how many are of each class."""
    y = rows.y[~np.isnan(rows.y)]
    counts = np.bincount(y.astype(np.intp), minlength=len(rows.labels)) if rows.labels else ()
    return len(y), tuple(map(int, counts))


@dataclass(frozen=True, eq=False)
class Folds:
    """The distinct `rows` of each fold, and (n,) arrays about them.

    Sensors quantise, so thousands of readings may be a hundred distinct rows. A row stands for
    `counts` readings, and `weights` is that times its class's weight. Equal rows in different
    folds share a `twin`, the index of one of them.
    """

    rows: Rows
    fold: Ints
    counts: Floats
    weights: Floats
    twin: Ints

    @classmethod
    def of(cls, rows: Rows, spec: Spec, most: int) -> Self:
        """About `most` distinct rows at most, without those whose target is missing or a glitch."""
        index = np.flatnonzero(~np.isnan(rows.y))
        y = rows.y[index]
        fold = fold_numbers(y, bool(rows.labels))
        usable = np.arange(len(y))
        if not rows.labels:
            low, high = fences(y)
            usable = usable[(low <= y) & (y <= high)]
        room = _MOST_CELLS // (rows.X.shape[1] + 1)
        for limit in (min(room, 20 * most), min(room, most)):
            chosen, stands_for = _thin(y[usable], limit, bool(rows.labels))
            kept = usable[chosen]
            table = np.column_stack([rows.X[index[kept]], y[kept]])
            _, same = np.unique(_keys(table), return_inverse=True)
            if same.max() < most:
                break
        _, first, entry = np.unique(
            fold[kept] * len(kept) + same, return_index=True, return_inverse=True
        )
        distinct = rows.take(index[kept[first]])
        counts = weights = np.asarray(np.bincount(entry, stands_for), dtype=np.float64)
        if rows.labels:
            codes = distinct.y.astype(np.intp)
            weights = (
                counts * class_weights(np.bincount(codes, counts).astype(np.float64), spec)[codes]
            )
        _, leader = np.unique(same[first], return_index=True)
        return cls(distinct, fold[kept[first]], counts, weights, leader[same[first]])

    def merged(self, which: Bools) -> tuple[Rows, Floats]:
        """The distinct rows among `which`, across folds, and their weights."""
        weights = np.bincount(self.twin[which], self.weights[which])
        present = np.flatnonzero(weights)
        return self.rows.take(present), np.asarray(weights[present], dtype=np.float64)

    def pooled(self, which: Bools) -> tuple[Rows, Floats]:
        """As `merged`, but rows with equal features become one row with their mean target.

        An SVR follows the median, which leaps where a quantised input has two clusters of targets.
        """
        rows, weights = self.merged(which)
        if rows.labels:
            return rows, weights
        _, first, group = np.unique(_keys(rows.X), return_index=True, return_inverse=True)
        totals = np.bincount(group, weights).astype(np.float64)
        offsets = np.bincount(group, weights * (rows.y - rows.y[0])) / totals
        return Rows(rows.X[first], rows.y[0] + offsets), totals

    def moments(self, which: Bools | None = None) -> Moments:
        """The moments of the readings that the rows stand for."""
        repeats = np.ceil(self.counts).astype(np.intp) * (1 if which is None else which)
        return Moments.of(self.rows.take(np.repeat(np.arange(len(repeats)), repeats)))

    def losses(self, predicted: Floats, which: Bools | slice = slice(None)) -> Floats:
        """Each row's squared error, or 1 for a mistake, before any weights."""
        y = self.rows.y[which]
        return np.asarray(predicted != y if self.rows.labels else (predicted - y) ** 2, np.float64)


def _thin(y: Floats, most: int, classifies: bool) -> tuple[Ints, Floats]:
    """About `most` indices into `y`, and weights that keep the classes in proportion."""
    chosen = some_of(len(y), most)
    if not classifies or len(chosen) == len(y):
        return chosen, np.ones(len(chosen))
    codes = y.astype(np.intp)
    counts = np.bincount(codes)
    for rare in np.flatnonzero(
        np.bincount(codes[chosen], minlength=len(counts)) < _FEWEST_OF_A_CLASS
    ):
        members = np.flatnonzero(codes == rare)
        chosen = np.union1d(chosen, members[some_of(len(members), _FEWEST_OF_A_CLASS)])
    share = counts / np.maximum(np.bincount(codes[chosen]), 1)
    return chosen, share[codes[chosen]] / share.max()


def _keys(table: Floats) -> npt.NDArray[np.void]:
    """Each row as one value, which sorts many times faster than a row does."""
    return np.ascontiguousarray(table).view(f"V{table[0].nbytes}").ravel()
