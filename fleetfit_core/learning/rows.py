"""A node's readings as arrays, and what is to be learnt from them."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Bools, Floats, Ints, require_shape


@dataclass(frozen=True)
class Spec:
    """The kind of model that the fleet learns."""

    model: Literal["svr", "svm", "logistic"] = "svr"
    kernel: Literal["rbf", "linear"] = "rbf"
    class_weight: Literal["auto", "balanced", "none"] = "auto"

    @property
    def classifies(self) -> bool:
        return self.model != "svr"


@dataclass(frozen=True, eq=False)
class Rows:
    """Readings in raw units, oldest first.

    X is (n, d) and finite. y is (n,): the target, or an index into `labels` where the task
    classifies, and NaN where the reading has no target.
    """

    X: Floats
    y: Floats
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_shape("X", self.X, None, None)
        if self.y.shape != self.X.shape[:1] or np.isinf(self.y).any():
            raise DataError(f"y must hold one finite or missing value for each of {len(self)} rows")
        if self.labels:
            codes = self.y[~np.isnan(self.y)]
            if ((codes < 0) | (codes >= len(self.labels)) | (codes % 1 != 0)).any():
                raise DataError("y holds a class that has no label")

    def __len__(self) -> int:
        return len(self.X)

    def take(self, which: Ints | Bools | slice) -> Self:
        return type(self)(self.X[which], self.y[which], self.labels)

    def labelled(self) -> Self:
        """The rows that have a target."""
        return self.take(~np.isnan(self.y))

    def coded(self, labels: tuple[str, ...]) -> Self:
        """The same rows with y indexing `labels`. A class outside them becomes missing."""
        if labels == self.labels:
            return self
        return type(self)(self.X, recode(self.y, self.labels, labels), labels)


def recode(codes: Floats, old: tuple[str, ...], new: tuple[str, ...]) -> Floats:
    """Turn indices into `old` into indices into `new`; NaN where there is no such label."""
    table = np.array([new.index(label) if label in new else np.nan for label in old] + [np.nan])
    return table[np.nan_to_num(codes, nan=len(old)).astype(np.intp)]
