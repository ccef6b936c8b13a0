"""A closed-form stand-in for a whole run, on the surveys' samples.

Ridge regression is fitted to each sample's older rows, pooled and node by node, and validated on
the newest. Those two are the ends of the path that the real run will walk.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fleetfit_core.learning.arrays import Bools, Floats
from fleetfit_core.learning.rows import Rows
from fleetfit_core.learning.sharing.records import Setup
from fleetfit_core.learning.validation import row_weights, validation_mask

WORTH = 0.005  # the share of the loss that a more flexible model must save
FAR = 10.0  # scaled units, beyond which a reading must not steer a least-squares fit

_RIDGES = 10.0 ** np.arange(3, -4.6, -0.5)  # strongest first


@dataclass(frozen=True, eq=False)
class Sample:
    """One node's labelled `rows`, their `weights`, and which are `held` for validation."""

    rows: Rows
    weights: Floats
    held: Bools

    @classmethod
    def of(cls, rows: Rows, setup: Setup) -> "Sample":
        return cls(rows, row_weights(rows, setup.spec), validation_mask(rows))


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """The best ridge fit under `setup`: whether it is `pooled`, and each sample's `weights`.

    `loss` is the mean, and `typical` the median, over samples of the RMSE or Brier score.
    """

    setup: Setup
    ridge: float
    pooled: bool
    weights: Sequence[Floats]
    loss: float
    typical: float


def rehearse(setup: Setup, samples: Sequence[Sample]) -> Rehearsal:
    """At least one of `samples` must hold rows for validation."""
    older, newer = [], []
    for sample in samples:
        X, Y = (np.clip(part, -FAR, FAR) for part in setup.design(sample.rows))
        older.append((X[~sample.held], Y[~sample.held], sample.weights[~sample.held]))
        newer.append((X[sample.held], Y[sample.held], sample.weights[sample.held]))
    together = _ridge(*map(np.concatenate, zip(*older, strict=True)))
    fits = [[together] * len(samples), [_ridge(*node) for node in older]]
    judged = [i for i, sample in enumerate(samples) if sample.held.any()]
    losses = np.array([[_losses(fit[i], *newer[i], setup) for i in judged] for fit in fits])
    means = losses.mean(axis=1)
    good = means <= (1 + WORTH) * means.min()
    local = int(not good[0].any())
    ridge = int(good[local].argmax())
    if setup.labels:  # a hinge that is held back gives up a rare class, which this score hides
        ridge = int(np.where(good[local], np.abs(np.log(_RIDGES)), np.inf).argmin())
    return Rehearsal(
        setup,
        float(_RIDGES[ridge]),
        not local,
        [weights[ridge] for weights in fits[local]],
        float(means.min()),
        float(np.median(losses[local, :, ridge])),
    )


def _ridge(X: Floats, Y: Floats, weights: Floats) -> Floats:
    """(ridges, width + 1, outputs), all from one eigendecomposition on the smaller side of X."""
    x_mean, y_mean = weights @ X / weights.sum(), weights @ Y / weights.sum()
    root = np.sqrt(weights)[:, None]
    A, B = root * (X - x_mean), root * (Y - y_mean)
    if len(A) < A.shape[1]:
        values, vectors = np.linalg.eigh(A @ A.T)
        left, right = A.T @ vectors, vectors.T @ B
    else:
        values, left = np.linalg.eigh(A.T @ A)
        right = left.T @ (A.T @ B)
    coef = left @ (right / (values + _RIDGES[:, None])[:, :, None])
    return np.concatenate([coef, (y_mean - x_mean @ coef)[:, None]], axis=1)


def _losses(fits: Floats, X: Floats, Y: Floats, weights: Floats, setup: Setup) -> Floats:
    """(ridges,) RMSE; for classes the Brier score, which is far less noisy than an error rate."""
    scores = X @ fits[:, :-1] + fits[:, -1:]
    if setup.labels:
        scores = np.clip(scores, -1, 1)
    means = ((scores - Y) ** 2).sum(axis=2) @ weights / weights.sum()
    return np.asarray(means if setup.labels else np.sqrt(means))
