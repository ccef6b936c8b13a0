"""The one form that every model takes, whoever trained it and however."""

from dataclasses import dataclass

import numpy as np

from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats, require_shape

REACH = 5.0  # in units of z

_KERNEL_CELLS = 1 << 18  # a 2 MB block of kernel values at a time, however many rows are scored


def rbf(A: Floats, B: Floats, gamma: float) -> Floats:
    """exp(−gamma·‖a − b‖²) for each row of A (n, d) and of B (m, d), as (n, m)."""
    K = A @ B.T
    K *= 2 * gamma
    K -= gamma * np.einsum("ij,ij->i", A, A)[:, None]
    K -= gamma * np.einsum("ij,ij->i", B, B)
    np.minimum(K, 0.0, out=K)
    np.exp(K, out=K)
    return K


def levelled(Z: Floats) -> Floats:
    """What the trend of an RBF model sees, so that one spike cannot throw its answer far out."""
    return np.clip(Z, -REACH, REACH)


@dataclass(frozen=True, eq=False)
class Model:
    """scores = z·linear + rbf(z, basis)·dual + intercept, where z = (x − centre) / scale.

    centre, scale: (d,). linear: (d, k). basis: (m, d) in the units of z, with m = 0 for a linear
    model. dual: (m, k). intercept: (k,). With a basis, the first term's z is `levelled`.

    With no `labels`, k = 1 and the score is the prediction in raw units. With two, k = 1 and a
    score above zero means the second. With more, there is one score a label and the highest wins.
    """

    centre: Floats
    scale: Floats
    linear: Floats
    basis: Floats
    dual: Floats
    intercept: Floats
    gamma: float = 1.0
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        k = len(self.labels) if len(self.labels) > 2 else 1
        require_shape("centre", self.centre, None)
        d = len(self.centre)
        require_shape("scale", self.scale, d)
        require_shape("linear", self.linear, d, k)
        require_shape("basis", self.basis, None, d)
        require_shape("dual", self.dual, len(self.basis), k)
        require_shape("intercept", self.intercept, k)
        if (self.scale <= 0).any() or not 0 < self.gamma < np.inf:
            raise DataError("a model's scale and gamma must be positive")
        if len(self.labels) == 1 or len(set(self.labels)) != len(self.labels):
            raise DataError("a classifier needs two or more distinct labels")
        if not len(self.basis):  # its file holds no gamma, and must give back this very model
            object.__setattr__(self, "gamma", 1.0)

    def scores(self, X: Floats) -> Floats:
        """(n, d) raw readings to (n, k) scores."""
        Z = (X - self.centre) / self.scale
        scores = (levelled(Z) if len(self.basis) else Z) @ self.linear + self.intercept
        if len(self.basis):
            step = max(1, _KERNEL_CELLS // len(self.basis))
            for start in range(0, len(Z), step):
                block = slice(start, start + step)
                scores[block] += rbf(Z[block], self.basis, self.gamma) @ self.dual
        return scores

    def predict(self, X: Floats) -> Floats:
        """(n,) predictions in raw units, or indices into `labels`."""
        return decide(self.scores(X), len(self.labels))


def decide(scores: Floats, classes: int) -> Floats:
    """(n, k) scores to (n,) predictions, by the rule in `Model`. Regression has 0 classes."""
    if not classes:
        return scores[:, 0]
    chosen = scores[:, 0] > 0 if classes == 2 else scores.argmax(axis=1)
    return np.asarray(chosen, dtype=np.float64)
