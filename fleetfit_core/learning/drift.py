"""Noticing that a model no longer fits: a lasting shift, or a successor that is worse.

Everything here counts and ranks errors instead of averaging them, so that one wild reading
decides nothing.
"""

import math

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows
from fleetfit_core.learning.validation import predictions

_BLOCK = 50  # readings
_BLOCKS = 5  # bad ones in a row make a drift; a burst of outliers does not last so long
LENGTH = _BLOCK * (_BLOCKS - 1)  # readings that are surely from after a shift when it is noticed


class Streak:
    """Counts blocks in a row in which more than `share` of the readings were bad."""

    def __init__(self, share: float) -> None:
        self._most = share * _BLOCK
        self._bad_readings = self._filled = self._bad_blocks = self._start = 0

    def observe(self, bad: bool, reading: int) -> None:
        self._bad_readings += bad
        self._filled += 1
        if self._filled == _BLOCK:
            self._bad_blocks = self._bad_blocks + 1 if self._bad_readings > self._most else 0
            if self._bad_blocks == 1:
                self._start = reading + 1  # the first bad block may still hold the old world
            self._bad_readings = self._filled = 0

    @property
    def since(self) -> int | None:
        """The first reading that is surely from after the shift, if there is a shift."""
        return self._start if self._bad_blocks >= _BLOCKS else None


def tolerable(model: Model, rows: Rows, losses: Floats) -> float | None:
    """What a block may reach without being bad: its median error, or its share of mistakes.

    It is above what validation found (`losses`), and above every stretch of the window. Otherwise
    each hour of the day that is harder than the validation rows would count as drift.
    """
    if not len(losses):
        return None
    rows = rows.labelled()
    blocks = np.array_split(np.arange(len(rows)), max(1, len(rows) // _BLOCK))
    predicted = predictions(model, rows)
    if model.labels:
        usual, wrong = float(np.mean(losses > 0)), predicted != rows.y
        return max(usual + min(0.1 + usual / 2, 0.2), *(float(wrong[b].mean()) for b in blocks))
    errors = np.abs(predicted - rows.y)
    worst = max(float(np.median(errors[block])) for block in blocks)
    return max(math.sqrt(np.quantile(losses, 0.8)), 1.25 * worst) + 1e-9


def excess(losses: Floats, others: Floats) -> tuple[float, float]:
    """How far one model's mean loss is above another's on the same rows, and how far would be
    plain: a tenth, and three standard errors. Rows that are wild for both are left out."""
    least = np.minimum(losses, others)
    sane = (least <= 100 * np.quantile(least, 0.9)) | (losses == others)
    gaps = (losses - others)[sane]
    noise = float(np.std(gaps, ddof=1)) / math.sqrt(len(gaps)) if len(gaps) > 1 else math.inf
    return float(gaps.mean()), max(0.1 * float(others[sane].mean()), 3 * noise)


def clearly_worse(losses: Floats, others: Floats) -> bool:
    gap, plain = excess(losses, others)
    return gap > plain
