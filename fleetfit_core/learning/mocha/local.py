"""A node's side of Mocha: the subproblem of equation 5, by dual coordinate ascent."""

import math
from dataclasses import dataclass

import numpy as np

from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats, require_shape
from fleetfit_core.learning.lasso.losses import LossName

_ABSURD = 1e30
_THETA = 0.1  # the share of its subproblem's gap that a node may leave
_MOST_UPDATES = 20_000  # in one answer, so that a large window cannot hold up a round


@dataclass(frozen=True, eq=False)
class Subproblem:
    """Maximise Σ c_i·h(α_i) − ⟨v, weights⟩ − (stride/2)·‖v − held‖², with h(α) = −loss*(−α).

    weights: (p, k), the node's w(α). held: (p, k), its v as the coordinator last accepted it, so
    that a lost answer does no harm. `stride` is σ′·M_t. The node stops after `passes` times as
    many coordinate updates as it has dual variables.
    """

    weights: Floats
    held: Floats
    stride: float
    passes: float

    def __post_init__(self) -> None:
        require_shape("weights", self.weights, None, None)
        require_shape("held", self.held, *self.weights.shape)
        if not (0 < self.stride < np.inf and 0 <= self.passes < np.inf):
            raise DataError("a subproblem's stride and passes must be positive")


@dataclass(frozen=True, eq=False)
class Ascent:
    """How far a node got: v (p, k), Σ c_i·h(α_i), and its loss at the subproblem's weights."""

    v: Floats
    dual: float
    loss: float

    def __post_init__(self) -> None:
        require_shape("v", self.v, None, None)
        if not (abs(self.dual) < _ABSURD and 0 <= self.loss < _ABSURD):
            raise DataError("an ascent's dual term and loss must be of a plausible size")


class DualAscent:
    """One node's rows and dual variables.

    X: (n, p − 1); a constant is appended, so the intercept is the last weight and is penalised.
    Y: (n, k), ±1 for a classifier. sample_weights: (n,).
    """

    def __init__(
        self,
        X: Floats,
        Y: Floats,
        sample_weights: Floats,
        loss: LossName,
        epsilon: float = 0.0,
    ) -> None:
        self._X = np.column_stack([X, np.ones(len(X))])
        self._Y = Y
        self._c = sample_weights / sample_weights.sum()
        self._norms = np.einsum("ij,ij->i", self._X, self._X)
        self._loss = loss
        self._epsilon = epsilon
        self._alpha = np.zeros(Y.shape)
        self._rng = np.random.default_rng(0)

    def answer(self, problem: Subproblem) -> Ascent:
        """Improve α until it is Θ-approximate or the passes run out. Any α is a valid answer."""
        require_shape("weights", problem.weights, self._X.shape[1], self._Y.shape[1])
        w = np.asfortranarray(problem.weights + problem.stride * (self._v() - problem.held))
        left = min(math.ceil(problem.passes * self._alpha.size), _MOST_UPDATES)
        gaps = self._gaps(w)
        enough = _THETA * gaps.sum()
        while left > 0 and gaps.sum() > max(enough, 1e-14):
            # Most rows of an SVM sit at a bound with no gap, and a visit would change nothing.
            visits = self._rng.permutation(np.argwhere(gaps >= 0.1 * gaps.mean()))[:left]
            self._sweep(visits.tolist(), w, problem.stride)
            left -= len(visits)
            gaps = self._gaps(w)
        loss = self._c @ self._losses(self._X @ problem.weights)
        return Ascent(self._v(), float((self._c @ self._duals()).sum()), float(loss.sum()))

    def _sweep(self, visits: list[list[int]], w: Floats, stride: float) -> None:
        """Update each (row, output) of α in turn, keeping `w` in step."""
        pulls = (stride * self._c).tolist()
        curvatures = (stride * self._c * self._norms).tolist()
        columns = list(w.T)
        for i, j in visits:
            x, old = self._X[i], self._alpha.item(i, j)
            new = self._update(old, self._Y.item(i, j), float(x.dot(columns[j])), curvatures[i])
            if new != old:
                self._alpha[i, j] = new
                columns[j] += (pulls[i] * (new - old)) * x

    def _update(self, alpha: float, y: float, score: float, curvature: float) -> float:
        if self._loss == "logistic":
            # No closed form: go toward −loss′ as far as the entropy's curvature of 4 makes safe.
            aim = y * (1 - math.tanh(y * score / 2)) / 2
            return alpha + (aim - alpha) * 4 / (4 + curvature)
        free = alpha + (y - score) / curvature
        if self._loss == "hinge":
            return y * min(max(y * free, 0.0), 1.0)
        return math.copysign(min(max(abs(free) - self._epsilon / curvature, 0.0), 1.0), free)

    def _v(self) -> Floats:
        return np.asarray(self._X.T @ (self._c[:, None] * self._alpha))

    def _gaps(self, w: Floats) -> Floats:
        """(n, k) each dual variable's share of the subproblem's duality gap."""
        scores = self._X @ w
        gaps = self._losses(scores) - self._duals() + self._alpha * scores
        return np.asarray(self._c[:, None] * gaps)

    def _losses(self, scores: Floats) -> Floats:
        if self._loss == "logistic":
            return np.logaddexp(0.0, -self._Y * scores)
        if self._loss == "hinge":
            return np.maximum(1 - self._Y * scores, 0.0)
        return np.maximum(np.abs(self._Y - scores) - self._epsilon, 0.0)

    def _duals(self) -> Floats:
        """(n, k) h(α)."""
        aligned = self._alpha * self._Y
        if self._loss == "logistic":
            p = np.clip(aligned, 1e-15, 1 - 1e-15)
            return -p * np.log(p) - (1 - p) * np.log1p(-p)
        return aligned if self._loss == "hinge" else aligned - self._epsilon * np.abs(self._alpha)
