"""The nodes' side of a round."""

from collections.abc import Sequence

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.lasso.losses import LossName, smoothed
from fleetfit_core.learning.lasso.rounds import Answer, Step


class WStep:
    """Answers steps for a batch of nodes. Xs: (n, d) each. Ys: (n, k). sample_weights: (n,).

    `C` may be assigned between runs.
    """

    def __init__(
        self,
        Xs: Sequence[Floats],
        Ys: Sequence[Floats],
        sample_weights: Sequence[Floats],
        loss: LossName,
        C: float,
        epsilon: float,
    ) -> None:
        self.C = C
        self._Xs = [np.column_stack([X, np.ones(len(X))]) for X in Xs]
        self._Ys, self._weights, self._loss, self._epsilon = Ys, sample_weights, loss, epsilon
        self._slopes = [np.zeros(Y.shape) for Y in Ys]

    def answer(self, steps: Sequence[Step]) -> list[Answer]:
        """One answer for each node's step."""
        return [
            Answer(s.round, np.column_stack([self._solve(t, s, j) for j in range(s.z.shape[1])]))
            for t, s in enumerate(steps)
        ]

    def _solve(self, node: int, step: Step, output: int) -> Floats:
        X, y, c = self._Xs[node], self._Ys[node][:, output], self.C * self._weights[node]
        slope = self._slopes[node][:, output]
        A = step.rho + np.append(np.ones(X.shape[1] - 1), 0.0)
        w = step.z[:, output].copy()
        q = step.rho * w - step.dual[:, output]
        for sigma in (1.0, 10.0, 100.0):
            for _ in range(30):
                new, bend = smoothed(self._loss, self._epsilon, X @ w, y, slope, sigma)
                gradient = A * w - q + (c * new) @ X
                d = -np.linalg.solve(np.diag(A) + (X.T * (c * bend)) @ X, gradient)
                if -gradient @ d < 1e-9:
                    break
                for _ in range(30):
                    there, _ = smoothed(self._loss, self._epsilon, X @ (w + d), y, slope, sigma)
                    if (A * (w + d) - q + (c * there) @ X) @ d < 1e-10:
                        break
                    d /= 2
                w += d
            slope[:] = new
        return w
