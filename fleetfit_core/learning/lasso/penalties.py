"""ADMM's penalty: not one number rho, but a matrix for each node that follows its own curvature.

Where the penalty equals the curvature of a node's cost, a round is a Newton step, and the scale of
the features does not matter.
"""

import numpy as np

from fleetfit_core.learning.arrays import Bools, Floats
from fleetfit_core.learning.lasso.prox import mean_metric
from fleetfit_core.learning.lasso.rounds import metric

_RHO = 0.3  # a blurred kink overstates the curvature, and too stiff is worse than too soft
_FULL_PULL = 10.0  # lam times a node's degree, below which its penalty softens
_LOOSE = 1e-3  # the penalty of a node that nothing pulls, which so reaches its own optimum at once
_LEVEL = 0.01  # of the fleet's curvature in the intercept, for nodes that have none of their own
_TRUSTED = 3e-3  # the share of the curvature that a lower bound may rely on
_EAGERNESS = 0.35  # the power of the residuals' ratio by which rho changes
_MOST_CHANGE = 5.0  # of rho in one round
_SETTLING = 30  # rounds after which rho changes half as readily


class Penalties:
    """Each node's `matrix` (nodes, p, p), and the `anchor`, `rho`, `ridge` and `level` behind it.

    `wanted` marks the nodes whose curvature is to be asked for.
    """

    def __init__(self, shape: tuple[int, int, int], degrees: Floats) -> None:
        nodes, p, _ = shape
        self._degrees = degrees
        self._curvature = np.zeros((nodes, p, p))
        self._upper = np.tri(p, dtype=np.bool_).T
        self._gain = np.ones(nodes)
        self.known = np.zeros(nodes, dtype=np.bool_)
        self.wanted = ~self.known
        self.anchor = np.zeros(shape)
        self._first_strain: float | None = None
        self._strain = 1.0
        self.update(0.0)

    def describe(self, node: int, anchor: Floats, upper: Floats) -> bool:
        """Take the upper triangle of a node's curvature. False if no convex loss has it."""
        H = np.zeros(self._curvature.shape[1:])
        H[self._upper] = H.T[self._upper] = upper
        try:
            np.linalg.cholesky(H + np.diag(5e-13 * H.diagonal() + 1e-100))
        except np.linalg.LinAlgError:
            return False
        self._curvature[node], self.anchor[node] = H, anchor
        self.known[node], self.wanted[node] = True, False
        return True

    def note_strain(self, strain: float) -> None:
        """Rows that can all be fitted press far less on a model than their curvature suggests."""
        self._strain = min(1.0, 3 * strain + 1e-9)
        self._first_strain = self._first_strain or self._strain

    def balance(self, primal: Floats, dual: Floats, heard: Bools, rounds: int) -> None:
        """Stiffen where the primal residual (nodes,) is the larger, and soften elsewhere."""

        def steadied(own: Floats) -> Floats:
            typical = np.minimum(own, np.sort(own)[(len(own) - 1) * 9 // 10]).mean()
            return np.asarray(own + typical + 1e-15)

        ratio = steadied(primal[heard]) / steadied(dual[heard])
        change = (ratio ** (_EAGERNESS / (1 + rounds / _SETTLING))).clip(
            1 / _MOST_CHANGE, _MOST_CHANGE
        )
        self._gain[heard] = (self._gain[heard] * change).clip(1e-8, 1e8)

    def update(self, lam: float) -> None:
        """Work out the next round's penalties."""
        pull = lam * self._degrees * self.known
        softening = np.sqrt(pull / _FULL_PULL).clip(_LOOSE, 1.0)
        self.rho = (_RHO * (self._first_strain or 1.0) * softening * self._gain).clip(1e-12, 1e3)
        self.ridge = np.where(pull > 0, 1.0, _LOOSE)
        self.matrix, self.level = self._build(self.rho, self.ridge)

    def least(self, strains: Floats) -> Floats:
        """(nodes, p, p) the curvature that each cost is taken to have at the very least.

        The ridge is certain. The intercept has none, so a little of the loss's is added, as far
        as the node's rows press (`strains`): a one-class node's intercept is free to drift.
        """
        share = np.minimum(_TRUSTED * np.minimum(self._strain, strains), 0.03 * self.rho)
        return self._build(share, np.ones(len(share)))[0]

    def _build(self, rho: Floats, ridge: Floats) -> tuple[Floats, Floats]:
        tiny = np.full(len(rho), 1e-12)
        M = metric(self._curvature, rho, ridge, tiny)
        # The last pivot is the intercept's curvature once the weights are free to make up for it.
        level = _LEVEL * ridge * np.linalg.cholesky(mean_metric(M))[-1, -1] ** 2
        M[:, -1, -1] += level
        return M, level + tiny
