"""Newton's method for a batch of problems with a twice differentiable loss."""

from typing import Protocol

import numpy as np

from fleetfit_core.learning.arrays import Floats

_TOLERANCE = 1e-10  # share of the objective that may be left to gain
_MOST_ITERATIONS = 100
_MOST_HALVINGS = 60


class SmoothLoss(Protocol):
    def value(self, scores: Floats, y: Floats) -> Floats:
        """Each row's loss."""

    def derivatives(self, scores: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Each row's first and second derivative in its score."""


def solve_plus_identity(gram: Floats, x: Floats) -> Floats:
    """(I + gram)⁻¹·x for (nodes, m, m) and (nodes, m). It overwrites `gram`."""
    diagonal = gram.reshape(len(gram), -1)[:, :: gram.shape[1] + 1]
    diagonal += 1 + 1e-14 * diagonal  # the identity alone can vanish in rounding
    return np.asarray(np.linalg.solve(gram, x[..., None])[..., 0], dtype=np.float64)


def minimise_smooth(
    loss: SmoothLoss, Z: Floats, y: Floats, c: Floats, v: Floats, u: Floats
) -> Floats:
    """argmin ½‖u − v‖² + Σ c·loss(Z·u, y) from the start u.

    Z is (nodes, rows, p). y and c are (nodes, rows). v and u are (nodes, p).
    """
    solved, left = u.copy(), np.arange(len(u))
    for _ in range(_MOST_ITERATIONS):
        scores = np.matvec(Z, u)
        slope, bend = loss.derivatives(scores, y)
        gradient = u - v + np.vecmat(c * slope, Z)
        rows = Z * np.sqrt(c * bend)[..., None]
        d = -solve_plus_identity(rows.mT @ rows, gradient)

        now = np.vecdot(c, loss.value(scores, y))
        promised, shift = -np.vecdot(gradient, d), np.matvec(Z, d)
        busy = promised > _TOLERANCE * (now + 0.5 * np.vecdot(u - v, u - v)) + 1e-18
        t = np.ones(len(u))
        for _ in range(_MOST_HALVINGS):
            gain = now - np.vecdot(c, loss.value(scores + t[:, None] * shift, y))
            gain -= t * np.vecdot(u - v + 0.5 * t[:, None] * d, d)
            too_far = busy & (gain < 0.1 * t * promised)
            if not too_far.any():
                break
            t[too_far] /= 2
        solved[left] = u = u + t[:, None] * d
        busy &= ~too_far
        if not busy.any():
            break
        if not busy.all():
            left, Z, y, c, v, u = (each[busy] for each in (left, Z, y, c, v, u))
    return solved
