"""The rule that picks λ from the nodes' validation losses, trying as few values as it can."""

import numpy as np

from fleetfit_core.learning.arrays import Floats

_PATIENCE = 2  # values in a row that may fail to beat the best
_CLEARLY = 3.0  # standard errors by which one failure is enough


def yardsticks(one: Floats, other: Floats) -> Floats:
    """(nodes,) what to divide each node's difference between two losses by.

    Ordinary nodes share one yardstick, so that their differences add up as they are. A node with a
    far larger loss gets its own, so that a broken sensor has one vote and no more.
    """
    worse = np.maximum(one, other)
    return np.maximum(worse, max(2 * float(np.median(worse)), 1e-300))


def gain(old: Floats, new: Floats) -> tuple[float, float]:
    """The fleet's mean gain from losses `old` to `new` (nodes,), from −1 to 1, and its error.

    Only nodes that have both count: NaN marks a node that gave no loss.
    """
    both = ~np.isnan(old + new)
    if not both.any():
        return 0.0, 0.0
    gains = (old[both] - new[both]) / yardsticks(old[both], new[both])
    error = gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else np.inf
    return float(gains.mean()), float(error)


class Path:
    """Walks λ from `start` by steps of `factor`, until validation stops improving.

    While `lam` is not None, fit it from the last solution and `record` how that validates. `best`
    is then the choice.
    """

    def __init__(self, start: float, factor: float, most: int) -> None:
        self.lam: float | None = start
        self.best = start
        self._factor = factor
        self._left = most
        self._best_losses: Floats | None = None
        self._failures = 0

    def record(self, losses: Floats, last: bool = False) -> bool:
        """Take each node's RMSE or error rate at `lam`, NaN if unknown. True if it is the best yet.

        Pass `last` when going further could change nothing, as once every edge has fused.
        """
        assert self.lam is not None
        mean, error = (1.0, 0.0) if self._best_losses is None else gain(self._best_losses, losses)
        if improved := mean >= 0:
            self.best, self._best_losses = self.lam, losses
        self._failures = 0 if improved else self._failures + 1
        self._left -= 1
        ended = last or not self._left or self._failures >= _PATIENCE or mean < -_CLEARLY * error
        self.lam = None if ended else self.lam * self._factor
        return improved
