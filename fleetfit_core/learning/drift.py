"""Noticing that a model no longer fits: a lasting shift, or a successor that is worse."""

import math

import numpy as np

from fleetfit_core.learning.alarm import limit
from fleetfit_core.learning.arrays import Floats

_BLOCK = 50  # readings
_BLOCKS = 5  # bad ones in a row make a drift; a burst of outliers does not last so long
_NOVEL_RATE = 0.01


class Streak:
    """Counts blocks in a row whose mean is above a level."""

    def __init__(self, level: float) -> None:
        self._level = level
        self._total = 0.0
        self._filled = self._bad = self._start = 0

    def observe(self, value: float, reading: int) -> None:
        self._total += value
        self._filled += 1
        if self._filled == _BLOCK:
            self._bad = self._bad + 1 if self._total / _BLOCK > self._level else 0
            if self._bad == 1:
                self._start = reading + 1  # the first bad block may still hold the old world
            self._total, self._filled = 0.0, 0

    @property
    def since(self) -> int | None:
        """The first reading that is surely from after the shift, if there is a shift."""
        return self._start if self._bad >= _BLOCKS else None


class Drift:
    """Watches inputs and errors against what the node saw when it took its model."""

    def __init__(self, novelties: Floats, losses: Floats, classifies: bool) -> None:
        self._novel = limit(novelties, _NOVEL_RATE)
        self.inputs = Streak(0.5)
        usual = float(losses.mean()) if len(losses) else math.inf
        # For regression, an RMSE 1.6 times the usual; for classes, mistakes well above it.
        self.errors = Streak(
            usual + min(0.1 + usual / 2, 0.2) if classifies else 2.5 * usual + 1e-18
        )

    def observe(self, novelty: float, loss: float | None, reading: int) -> None:
        self.inputs.observe(novelty > self._novel, reading)
        if loss is not None:
            self.errors.observe(loss, reading)


def clearly_worse(losses: Floats, others: Floats) -> bool:
    """Whether losses are a tenth above others on the same rows, and by three standard errors."""
    if len(losses) < 2:
        return False
    excess = losses - others
    noise = float(np.std(excess, ddof=1)) / math.sqrt(len(excess))
    return bool(excess.mean() > max(0.1 * others.mean(), 3 * noise))
