"""The rule that picks λ, or C, from the nodes' validation losses, in as few tries as it can."""

from collections.abc import Iterator

import numpy as np

from fleetfit_core.learning.arrays import Floats

_WORTH = 0.002  # the least gain that counts as one
_CLEARLY = 2.0  # standard errors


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
    """Walks a setting from `start` by steps of `factor`, for as long as validation allows.

    While `value` is not None, fit it from the last solution and `record` how that validates. `best`
    is then the choice. `factor` should lead to simpler models (a larger λ), as they win ties. The
    walk turns round if that way gains nothing, and halves its step once around a sharp peak. It
    bears with `patience` − 1 values in a row that are about level, and tries `most` in all.
    """

    def __init__(self, start: float, factor: float, most: int = 9, patience: int = 2) -> None:
        self.value: float | None = start
        self.best = start
        self._start, self._factor, self._most, self._patience = start, factor, most, patience
        self._losses: dict[float, Floats] = {}  # by the number of steps from the start
        self._at = self._best_at = 0.0
        self._fused = False
        self._walk = self._steps()

    def record(self, losses: Floats, fused: bool = False) -> bool:
        """Take each node's RMSE or error rate at `value`, or NaN. True if it is the best yet.

        `fused` says that every edge has fused, so that a larger λ would change nothing.
        """
        assert self.value is not None
        self._losses[self._at], self._fused = losses, fused
        mean, _ = self._gain(self._best_at, self._at)
        if improved := mean >= (0.0 if self._at >= self._best_at else _WORTH):
            self.best, self._best_at = self.value, self._at
        step = next(self._walk, None) if len(self._losses) < self._most else None
        self.value = None if step is None else self._start * self._factor**step
        self._at = step or 0.0
        return improved

    def _steps(self) -> Iterator[float]:
        yield from self._onward(1)
        if not self._is_worse(0.0, _CLEARLY):
            yield from self._onward(-1)
        peak = self._best_at
        sides = (peak - 1, peak + 1)
        if all(side in self._losses and self._is_worse(side, _CLEARLY) for side in sides):
            for side in sorted(sides, key=lambda side: self._gain(side, peak)[0]):
                if self._best_at == peak:
                    yield (peak + side) / 2

    def _onward(self, direction: int) -> Iterator[float]:
        at, level = 0.0, 0
        while level < self._patience and not (self._fused and direction > 0):
            before, at = self._best_at, at + direction
            yield at
            if self._is_worse(at, 1.0):
                return
            if self._gain(before, at)[0] >= _WORTH:
                level = 0
            elif not self._fused:
                level += 1

    def _is_worse(self, at: float, errors: float) -> bool:
        mean, error = self._gain(at, self._best_at)
        return mean > max(errors * error, _WORTH)

    def _gain(self, old: float, new: float) -> tuple[float, float]:
        return gain(self._losses[old], self._losses[new])
