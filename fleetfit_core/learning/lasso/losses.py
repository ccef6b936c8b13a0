"""The losses. A new one is a class here, with a line in `make_loss`.

Arrays run over (nodes, rows) for one output. Classes are ±1, and `c` is C times each row's weight.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.lasso.kinked import minimise_kinked
from fleetfit_core.learning.lasso.smooth import minimise_smooth

LossName = Literal["hinge", "epsilon_insensitive", "logistic"]

_BLUR = 0.3  # how far a kink is spread to give it a curvature, in margins or typical errors


class Loss(Protocol):
    def value(self, scores: Floats, y: Floats) -> Floats:
        """Each row's loss."""

    def bend(self, scores: Floats, y: Floats, c: Floats) -> Floats:
        """Each row's second derivative, averaged over nearby scores. It only affects speed."""

    def minimise(
        self, Z: Floats, y: Floats, c: Floats, v: Floats, u: Floats, duals: Floats
    ) -> tuple[Floats, Floats]:
        """argmin ½‖u − v‖² + Σ c·loss(Z·u, y), and each row's dual, of size 1 at most.

        Z is (nodes, rows, p), and may be overwritten. v and u are (nodes, p). u and `duals` are
        the last answer, to start from.
        """


class Hinge:
    def value(self, scores: Floats, y: Floats) -> Floats:
        return np.maximum(1 - y * scores, 0.0)

    def bend(self, scores: Floats, y: Floats, c: Floats) -> Floats:
        return _blurred_kink(scores - y, _BLUR)

    def minimise(
        self, Z: Floats, y: Floats, c: Floats, v: Floats, u: Floats, duals: Floats
    ) -> tuple[Floats, Floats]:
        Z *= y[..., None]
        return minimise_kinked(Z, np.ones(y.shape), c, v, u, duals)


@dataclass(frozen=True)
class EpsilonInsensitive:
    """Two hinges a row: one for a score that is too low, and one for a score that is too high."""

    epsilon: float

    def value(self, scores: Floats, y: Floats) -> Floats:
        return np.maximum(np.abs(scores - y) - self.epsilon, 0.0)

    def bend(self, scores: Floats, y: Floats, c: Floats) -> Floats:
        def mean(values: Floats) -> Floats:
            return np.asarray(np.vecdot(c, values) / (c.sum(axis=1) + 1e-300))[:, None]

        error = scores - y
        # The targets' own spread stands in for the error where few rows are fitted exactly.
        typical = mean(np.abs(error) + 0.1 * np.abs(y - mean(y)) + 1e-4 * np.abs(y))
        width = _BLUR * (typical + self.epsilon) + 1e-9
        return _blurred_kink(error - self.epsilon, width) + _blurred_kink(
            error + self.epsilon, width
        )

    def minimise(
        self, Z: Floats, y: Floats, c: Floats, v: Floats, u: Floats, duals: Floats
    ) -> tuple[Floats, Floats]:
        u, both = minimise_kinked(
            np.hstack([Z, -Z]),
            np.hstack([y, -y]) - self.epsilon,
            np.hstack([c, c]),
            v,
            u,
            np.maximum(np.hstack([duals, -duals]), 0.0),
        )
        low, high = np.hsplit(both, 2)
        return u, low - high


class Logistic:
    def value(self, scores: Floats, y: Floats) -> Floats:
        return np.logaddexp(0.0, -y * scores)

    def derivatives(self, scores: Floats, y: Floats) -> tuple[Floats, Floats]:
        wrong = np.exp(-np.logaddexp(0.0, y * scores))
        return -y * wrong, wrong * (1 - wrong)

    def bend(self, scores: Floats, y: Floats, c: Floats) -> Floats:
        return _blurred_kink(scores, 2.0)

    def minimise(
        self, Z: Floats, y: Floats, c: Floats, v: Floats, u: Floats, duals: Floats
    ) -> tuple[Floats, Floats]:
        u = minimise_smooth(self, Z, y, c, v, u)
        return u, self.derivatives(np.matvec(Z, u), y)[0]


def make_loss(name: LossName, epsilon: float) -> Loss:
    losses: dict[LossName, Loss] = {
        "hinge": Hinge(),
        "epsilon_insensitive": EpsilonInsensitive(epsilon),
        "logistic": Logistic(),
    }
    return losses[name]


def _blurred_kink(distance: Floats, width: Floats | float) -> Floats:
    """The second derivative of ½√(distance² + width²). Its long tails leave no row out."""
    spread = 1 + (distance / width) ** 2
    return np.asarray(0.5 / (width * spread * np.sqrt(spread)))
