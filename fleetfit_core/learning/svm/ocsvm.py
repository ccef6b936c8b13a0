"""The one-class SVM that outlines a node's readings, and the survey that carries it."""

import numpy as np
from sklearn.svm import OneClassSVM

from fleetfit_core.errors import CannotFit
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import SAMPLE_ROWS, Moments, Survey, deviation, divisor


def fit_ocsvm(X: Floats, nu: float, seed: int = 0, most_rows: int = 1000) -> Model:
    """A model that scores zero or more on all but about `nu` of the (n, d) readings."""
    centre, scale = X.mean(axis=0), divisor(deviation(X))
    Z = (X[np.random.default_rng(seed).permutation(len(X))[:most_rows]] - centre) / scale
    d = X.shape[1]
    svm = OneClassSVM(nu=nu, gamma=1 / d).fit(np.vstack([Z, Z]) if len(Z) == 1 else Z)
    return Model(
        centre,
        scale,
        np.zeros((d, 1)),
        svm.support_vectors_,
        svm.dual_coef_.T.copy(),
        svm.intercept_ + 1e-3,
        1 / d,
    )


def take_survey(rows: Rows, spec: Spec, seed: int) -> Survey:
    """Summarise a window of one or more readings, with or without targets."""
    if not len(rows):
        raise CannotFit("there are no readings to survey yet")
    sample = rows.take(np.sort(np.random.default_rng(seed).permutation(len(rows))[:SAMPLE_ROWS]))
    y = rows.y[~np.isnan(rows.y)]
    counts = np.bincount(y.astype(np.intp), minlength=len(rows.labels)) if rows.labels else ()
    return Survey(
        len(rows),
        len(y),
        sample,
        Moments.of(rows),
        tuple(map(int, counts)),
        fit_ocsvm(rows.X, 0.1, seed, 256),
    )
