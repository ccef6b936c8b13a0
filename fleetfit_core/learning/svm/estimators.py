"""One scikit-learn fit at one setting, returned as a `Model`."""

from dataclasses import dataclass

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model, levelled
from fleetfit_core.learning.ridge import signs
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import Moments, divisor

CACHE_MEGABYTES = 14  # libsvm's default is 200, for each thread

_NYSTROEM_LANDMARKS = 200
_STEPS_PER_ROW = 40  # bounds libsvm's time where a large C meets noisy rows
_INTERCEPT_SCALING = 10.0  # liblinear penalises the intercept; this makes that negligible

# linear (d, k), basis (m, d), dual (m, k) and intercept (k,)
_Parts = tuple[Floats, Floats, Floats, Floats]


@dataclass(frozen=True)
class Setting:
    """For standardised features and target. Not every model uses all but `C`.

    With a `trend`, an RBF SVR learns what a straight line leaves. Beyond its readings it then
    follows that line, where a plain one would fall back to its mean.
    """

    C: float
    gamma: float = 1.0
    epsilon: float = 0.0
    trend: bool = False


def fit_one(rows: Rows, weights: Floats, moments: Moments, spec: Spec, setting: Setting) -> Model:
    """Fit labelled `rows`, standardised by `moments`. A single target value gives a constant."""
    if (rows.y == rows.y[0]).all():
        return constant_model(rows)
    scale = divisor(moments.deviation)
    Z = (rows.X - moments.mean) / scale
    if rows.labels:
        rows = rows.coded(tuple(rows.labels[int(code)] for code in np.unique(rows.y)))
        targets, centre, unit = signs(rows), 0.0, 1.0
    else:
        centre, unit = moments.target_mean or 0.0, moments.target_deviation or 1.0
        targets = (rows.y[:, None] - centre) / unit
    if spec.kernel == "linear":
        coef, intercept = _linear(
            Z, rows.y if rows.labels else targets[:, 0], weights, spec, setting
        )
        parts = coef, Z[:0], coef[:0], intercept
    elif spec.model == "logistic":
        parts = _nystroem(Z, rows.y, weights, spec, setting)
    elif setting.trend:
        parts = _with_trend(Z, targets, weights, spec, setting)
    else:
        parts = _kernel_machines(Z, targets, weights, spec, setting)
    linear, basis, dual, intercept = parts
    return Model(
        centre=moments.mean,
        scale=scale,
        linear=linear * unit,
        basis=basis,
        dual=dual * unit,
        intercept=intercept * unit + centre,
        gamma=setting.gamma,
        labels=rows.labels,
    )


def constant_model(rows: Rows) -> Model:
    """Always answers the first row's target."""
    level = signs(rows)[0] if rows.labels else rows.y[:1]
    d = rows.X.shape[1]
    linear = np.zeros((d, len(level)))
    return Model(np.zeros(d), np.ones(d), linear, rows.X[:0], linear[:0], level, 1.0, rows.labels)


def _linear(
    Z: Floats, y: Floats, weights: Floats, spec: Spec, setting: Setting
) -> tuple[Floats, Floats]:
    """The (d, k) coefficients and (k,) intercept.

    liblinear's primal solvers take the squared losses. Its dual ones, and libsvm, crawl on a
    linear kernel when C is large.
    """
    primal = {
        "C": setting.C,
        "dual": False,
        "intercept_scaling": _INTERCEPT_SCALING,
        "max_iter": 50,
    }
    if spec.model == "svr":
        estimator = LinearSVR(
            loss="squared_epsilon_insensitive",
            epsilon=setting.epsilon,
            tol=1e-6,
            random_state=0,
            **primal,
        )
    elif spec.model == "svm":
        estimator = LinearSVC(random_state=0, **primal)
    else:
        estimator = LogisticRegression(C=setting.C, max_iter=200)
    estimator.fit(Z, y, sample_weight=weights)
    return np.atleast_2d(estimator.coef_).T, np.ravel(estimator.intercept_)


def _with_trend(
    Z: Floats, targets: Floats, weights: Floats, spec: Spec, setting: Setting
) -> _Parts:
    """The line is a ridge fit, penalised so that many features cannot fit the noise."""
    level, d = levelled(Z), Z.shape[1]
    weighted = (level - weights @ level / weights.sum()).T * weights
    slopes = np.linalg.solve(weighted @ level + d * np.eye(d), weighted @ targets)
    _, basis, dual, intercept = _kernel_machines(
        Z, targets - level @ slopes, weights, spec, setting
    )
    if not len(basis):  # the line left nothing, and a model with no basis is not levelled
        basis, dual = Z[:1], np.zeros((1, 1))
    return slopes.astype(np.float64), basis, dual, intercept


def _nystroem(Z: Floats, y: Floats, weights: Floats, spec: Spec, setting: Setting) -> _Parts:
    count = min(len(Z), _NYSTROEM_LANDMARKS)
    mapping = Nystroem(gamma=setting.gamma, n_components=count, random_state=0).fit(Z)
    coef, intercept = _linear(mapping.transform(Z), y, weights, spec, setting)
    linear = np.zeros((Z.shape[1], len(intercept)))
    return linear, mapping.components_, mapping.normalization_.T @ coef, intercept


def _kernel_machines(
    Z: Floats, targets: Floats, weights: Floats, spec: Spec, setting: Setting
) -> _Parts:
    """An SVR, or an SVC for each class against the rest."""
    options = {
        "C": setting.C,
        "gamma": setting.gamma,
        "cache_size": CACHE_MEGABYTES,
        "max_iter": _STEPS_PER_ROW * max(len(Z), 500),
        "tol": 0.01 if spec.classifies else min(0.01, setting.epsilon / 5),
    }
    dual, intercept = np.zeros(targets.shape), np.zeros(targets.shape[1])
    for column, target in enumerate(targets.T):
        machine = SVC(**options) if spec.classifies else SVR(epsilon=setting.epsilon, **options)
        machine.fit(Z, target, sample_weight=weights)
        dual[machine.support_, column] = machine.dual_coef_[0]
        intercept[column] = machine.intercept_[0]
    support = dual.any(axis=1)
    return np.zeros((Z.shape[1], len(intercept))), Z[support], dual[support], intercept
