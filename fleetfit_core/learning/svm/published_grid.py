"""Training as the reuse paper does it: the full grids of its Table 2, on readings as they are."""

from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVR

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.folds import Folds
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.svm import tuning
from fleetfit_core.learning.svm.estimators import CACHE_MEGABYTES, constant_model
from fleetfit_core.learning.validation import FOLDS, Candidate, judge

C_VALUES = (0.01, 0.1, 1.0, 10.0)
EPSILONS = (0.1, 0.5, 1.0, 2.0, 5.0)
SOLVERS = ("lbfgs", "liblinear", "saga", "sag")

# C, then epsilon for an SVR or the solver for logistic regression.
Point = tuple[float, float | str]

_MOST_ROWS = 1500
_MODEL_CELLS = 150_000
_MOST_STEPS = 200_000  # unscaled readings can keep libsvm busy for hours


def fit(rows: Rows, spec: Spec, jobs: int = 1) -> Candidate:
    """As `tuning.fit`, which also serves the kinds of model that Table 2 does not have."""
    if spec.model == "svm" or (spec.model, spec.kernel) == ("logistic", "rbf"):
        return tuning.fit(rows, spec, jobs)
    tuning.require_fit(rows)
    folds = Folds.of(rows, spec, min(_MOST_ROWS, _MODEL_CELLS // rows.X.shape[1]))
    point = best_point(folds, spec)
    model, blind = (fit_point(folds, spec, point, without) for without in (None, FOLDS - 1))
    return Candidate(model, judge(blind, rows, spec).losses)


def best_point(folds: Folds, spec: Spec) -> Point:
    def loss(point: Point) -> float:
        return sum(
            tuning.held_out_loss(fit_point(folds, spec, point, fold), folds, fold)
            for fold in range(FOLDS)
        )

    # liblinear takes two classes only.
    solvers = [name for name in SOLVERS if name != "liblinear" or len(folds.rows.labels) == 2]
    seconds: list[float | str] = [*solvers] if spec.classifies else [*EPSILONS]
    return min(product(C_VALUES, seconds), key=loss)


def fit_point(folds: Folds, spec: Spec, point: Point, without: int | None = None) -> Model:
    """The model at one point of the grid, fitted on every fold but `without`."""
    rows, weights = folds.merged(folds.fold != without)
    if (rows.y == rows.y[0]).all():
        return constant_model(rows)
    with tuning.unconverged_allowed():
        return (_logistic if spec.classifies else _svr)(rows, weights, spec, point)


def _logistic(rows: Rows, weights: Floats, spec: Spec, point: Point) -> Model:
    fitted = LogisticRegression(C=point[0], solver=point[1], random_state=0)
    fitted.fit(rows.X, rows.y, sample_weight=weights)
    coef, d = fitted.coef_.T, rows.X.shape[1]
    labels = tuple(rows.labels[int(code)] for code in fitted.classes_)
    return Model(
        np.zeros(d), np.ones(d), coef, rows.X[:0], coef[:0], fitted.intercept_, 1.0, labels
    )


def _svr(rows: Rows, weights: Floats, spec: Spec, point: Point) -> Model:
    d = rows.X.shape[1]
    # scikit-learn's default gamma, had each row been repeated in place of being weighted.
    repeated = np.broadcast_to(weights[:, None], rows.X.shape)
    variance = np.average((rows.X - np.average(rows.X, weights=repeated)) ** 2, weights=repeated)
    gamma = 1 / float(d * variance) if variance > 0 else 1.0
    centre = rows.X.mean(axis=0)  # changes neither kernel's model, and speeds the linear one
    fitted = SVR(
        kernel=spec.kernel,
        C=point[0],
        epsilon=point[1],
        gamma=gamma,
        max_iter=_MOST_STEPS,
        cache_size=CACHE_MEGABYTES,
    ).fit(rows.X - centre, rows.y, sample_weight=weights)
    basis, dual, linear = fitted.support_vectors_, fitted.dual_coef_.T, np.zeros((d, 1))
    if spec.kernel == "linear":
        basis, dual, linear = basis[:0], dual[:0], basis.T @ dual
    return Model(centre, np.ones(d), linear, basis, dual, fitted.intercept_, gamma)
