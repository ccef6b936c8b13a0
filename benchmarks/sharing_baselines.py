"""What sharing must match: each node tuned alone, and a scikit-learn SVM tuned on all rows."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from benchmarks.fleets import Splits
from fleetfit_core.errors import CannotFit
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.scale import Scale
from fleetfit_core.learning.svm import tuning
from fleetfit_core.learning.validation import predictions, row_losses, validation_mask

# An exact RBF fit is quadratic in its rows, so the grid sees a sample. The last fit sees them all.
_GRID_ROWS = 6_000
_GRID_CHECKS = 10_000


@dataclass(frozen=True)
class Baseline:
    """Means over nodes of the error rate or RMSE, and the fleet's CPU seconds."""

    validation: float
    test: float
    seconds: float


def error(predicted: Floats, rows: Rows) -> float:
    if rows.labels:
        return float(np.mean(predicted != rows.y))
    return float(np.sqrt(np.mean((predicted - rows.y) ** 2)))


def mean_error(models: Mapping[str, Model], fleet: Splits) -> float:
    """The mean over the nodes of `models` of the error rate or RMSE on their test rows."""
    tests = ((model, fleet[node][1]) for node, model in models.items())
    return float(np.mean([error(predictions(model, rows), rows) for model, rows in tests]))


def figure(error: float, spec: Spec) -> str:
    """Accuracy in percent, or the RMSE."""
    return f"{100 * (1 - error):.1f}" if spec.classifies else f"{error:.3f}"


def local(fleet: Splits, spec: Spec) -> Baseline:
    """A node that cannot fit answers with its mean, or its commonest class."""
    began = time.process_time()
    validation, test = [], []
    for train, unseen in fleet.values():
        try:
            own = tuning.fit(train, spec)
            losses, predicted = own.losses, predictions(own.model, unseen)
        except CannotFit:
            held = validation_mask(train)
            predicted = _constant(train)
            losses = row_losses(_constant(train.take(~held)), train.take(held), spec)
        if len(losses):
            validation.append(losses.mean() if train.labels else np.sqrt(losses.mean()))
        test.append(error(predicted, unseen))
    return Baseline(float(np.mean(validation)), float(np.mean(test)), time.process_time() - began)


def _constant(rows: Rows) -> Floats:
    return np.array(np.bincount(rows.y.astype(int)).argmax() if rows.labels else rows.y.mean())


def pooled(fleet: Splits, spec: Spec, scale: Scale) -> Baseline:
    """It gets the fleet's robust scale, so that a broken sensor does not handicap it."""
    began = time.process_time()
    rng = np.random.default_rng(0)
    trains = [train for train, _ in fleet.values()]
    older = _joined([rows.take(~validation_mask(rows)) for rows in trains])
    if spec.kernel == "rbf":
        older = older.take(rng.permutation(len(older))[:_GRID_ROWS])
    held = [part for rows in trains if len(part := rows.take(validation_mask(rows)))]
    stride = 1 + sum(map(len, held)) // _GRID_CHECKS
    checks = [rows.take(slice(None, None, stride)) for rows in held]

    d = len(scale.centre)
    gammas = [factor / d for factor in (1 / 64, 1 / 8, 1, 8)] if spec.kernel == "rbf" else [None]
    grid = [(C, gamma) for C in (0.01, 0.1, 1, 10, 100, 1000) for gamma in gammas]
    # The sharpest kernels at the largest C take minutes each, and only ever overfit.
    grid = [(C, gamma) for C, gamma in grid if C * (gamma or 1 / d) * d <= 200]
    best = min(grid, key=lambda each: _mean_errors(older, *each, scale, checks))
    validation = _mean_errors(older, *best, scale, held)
    test = _mean_errors(_joined(trains), *best, scale, [unseen for _, unseen in fleet.values()])
    return Baseline(validation, test, time.process_time() - began)


def _mean_errors(
    train: Rows, C: float, gamma: float | None, scale: Scale, nodes: list[Rows]
) -> float:
    if gamma is None:
        svm = LinearSVC(C=C) if train.labels else LinearSVR(C=C, epsilon=0.1, random_state=0)
    else:
        svm = (SVC if train.labels else SVR)(C=C, gamma=gamma, cache_size=1000)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm.fit(
            (train.X - scale.centre) / scale.scale,
            (train.y - scale.target_centre) / scale.target_scale,
        )
    answers = (svm.predict((rows.X - scale.centre) / scale.scale) for rows in nodes)
    raw = (scale.target_centre + scale.target_scale * each for each in answers)
    return float(np.mean(list(map(error, raw, nodes))))


def _joined(parts: list[Rows]) -> Rows:
    return Rows(np.vstack([p.X for p in parts]), np.hstack([p.y for p in parts]), parts[0].labels)
