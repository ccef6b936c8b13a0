"""A closed-form stand-in for a node's own tuned model.

Cross-validated ridge regression costs a few small linear solves. It tells a recipient what error
training would reach, and tells the tuner where to start. It is never delivered as a model.
"""

from dataclasses import dataclass

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.folds import Folds
from fleetfit_core.learning.model import decide, levelled, rbf
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import divisor, some_of
from fleetfit_core.learning.validation import FOLDS

_WIDTHS = (0.1, 0.5, 2.5, 12.5)  # gamma times the number of features
_PENALTIES = np.array([1e-3, 0.03, 1.0, 30.0, 1e3])
_LANDMARKS_PER_FEATURE, _MOST_LANDMARKS = 20, 200
_HINGE_STEPS = 8


@dataclass(frozen=True, eq=False)
class Estimate:
    """The best ridge model's settings, and its (n,) answers from fits that left each fold out.

    `loss` is the mean squared error or squared hinge. `gamma` applies to standardised features.
    """

    predicted: Floats
    loss: float
    gamma: float
    penalty: float


def estimate(folds: Folds, spec: Spec) -> Estimate:
    """Minimise Σ weight·loss + penalty·‖f‖² for each setting, and keep the best."""
    moments = folds.moments()
    Z = (folds.rows.X - moments.mean) / divisor(moments.deviation)
    d = Z.shape[1]
    if spec.kernel == "linear":
        return _best_penalty(Z, np.eye(d), 1.0, folds)
    distinct = np.unique(folds.twin)
    count = min(
        _LANDMARKS_PER_FEATURE * d, _MOST_LANDMARKS, max(_LANDMARKS_PER_FEATURE, len(Z) // 3)
    )
    landmarks = Z[distinct[some_of(len(distinct), count)]]
    estimates = []
    for gamma in (width / d for width in _WIDTHS):
        # The kernel's linear term is given exactly: a few landmarks cannot span many features.
        # An SVR has a whole trend of its own.
        norm = np.eye(d + len(landmarks))
        norm[d:, d:] = rbf(landmarks, landmarks, gamma) + 1e-6 * norm[d:, d:]
        trend = levelled(Z) * np.sqrt(
            2 * gamma * np.exp(-2 * gamma * d) if spec.classifies else 1.0
        )
        features = np.hstack([trend, rbf(Z, landmarks, gamma)])
        estimates.append(_best_penalty(features, norm, gamma, folds))
    return min(estimates, key=lambda found: found.loss)


def signs(rows: Rows) -> Floats:
    """Classes as (n, k) targets of ±1, in the columns that `Model` gives to scores."""
    classes = np.arange(len(rows.labels))
    return np.where(rows.y[:, None] == classes[int(len(classes) == 2) :], 1.0, -1.0)


def _best_penalty(features: Floats, norm: Floats, gamma: float, folds: Folds) -> Estimate:
    rows, weights = folds.rows, folds.weights
    F = np.column_stack([features, np.ones(len(rows))])
    weighted = F * weights[:, None]
    held = [folds.fold == fold for fold in range(FOLDS)]
    grams = np.array([weighted[part].T @ F[part] for part in held])
    systems = np.repeat((grams.sum(axis=0) - grams)[:, None], len(_PENALTIES), axis=1)
    systems[..., :-1, :-1] += _PENALTIES[:, None, None] * norm
    diagonal = np.arange(F.shape[1])
    systems[..., diagonal, diagonal] *= 1 + 1e-12  # twin columns must not make one singular
    systems[..., -1, -1] += 1e-12
    targets = signs(rows) if rows.labels else rows.y[:, None]
    scores = np.empty((len(_PENALTIES), *targets.shape))
    solve = _squared_hinge if rows.labels else _least_squares
    for part, system in zip(held, systems, strict=True):
        scores[:, part] = F[part] @ solve(system, F[~part], weighted[~part], targets[~part])
    # Counting mistakes is too noisy to choose by: it would pick the luckiest setting.
    errors = np.maximum(1 - targets * scores, 0.0) if rows.labels else scores - targets
    losses = (errors**2).sum(axis=-1) @ weights / weights.sum()
    best = int(losses.argmin())
    predicted = decide(scores[best], len(rows.labels))
    return Estimate(predicted, float(losses[best]), gamma, float(_PENALTIES[best]))


def _least_squares(systems: Floats, F: Floats, weighted: Floats, targets: Floats) -> Floats:
    return np.asarray(np.linalg.solve(systems, weighted.T @ targets), dtype=np.float64)


def _squared_hinge(systems: Floats, F: Floats, weighted: Floats, targets: Floats) -> Floats:
    """Least squares again and again, each time excusing the rows that are beyond the margin.

    Plain least squares on ±1 all but ignores a rare class, and would flatter every offer.
    """
    inverses = np.linalg.inv(systems)
    solutions = inverses @ (weighted.T @ targets)
    for _ in range(_HINGE_STEPS):
        excused = targets * np.maximum(targets * (F @ solutions), 1.0)
        solutions = inverses @ (weighted.T @ excused)
    return np.asarray(solutions)
