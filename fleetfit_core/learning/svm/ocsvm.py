"""The one-class SVM that outlines a node's readings, and the survey that carries it."""

import numpy as np
from sklearn.svm import OneClassSVM

from fleetfit_core.errors import CannotFit, DataError
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.folds import count_rows
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import (
    SAMPLE_ROWS,
    Moments,
    Survey,
    divisor,
    mean_and_deviation,
    some_of,
)
from fleetfit_core.learning.svm.estimators import CACHE_MEGABYTES

SURVEY_NU = 0.1  # the paper's

_SURVEY_ROWS = 256
_MODEL_CELLS = 100_000
_TOLERANCE = 1e-3


def fit_ocsvm(X: Floats, nu: float, seed: int = 0, most_rows: int = 1000) -> Model:
    """A model that scores zero or more on all but about `nu` of the (n, d) readings.

    It is fitted on at most `most_rows` of them, and fewer if it would outgrow a message.
    """
    if not len(X):
        raise CannotFit("there are no readings yet")
    if not 0 < nu < 1:
        raise DataError(f"nu is the share of readings to flag, between 0 and 1, not {nu}")
    d = X.shape[1]
    X = X[some_of(len(X), min(most_rows, int(_MODEL_CELLS / (d * max(2 * nu, 0.5)))), seed)]
    centre, spread = mean_and_deviation(X)
    scale = divisor(spread)
    # Rows that are nearly equidistant all become support vectors, so the kernel is kept wide.
    gamma = 0.5 / max(1, int(np.count_nonzero(spread)))
    svm = OneClassSVM(nu=nu, gamma=gamma, tol=_TOLERANCE, cache_size=CACHE_MEGABYTES)
    svm.fit((X - centre) / scale)
    # Support vectors lie on the boundary to within the solver's tolerance. With a quantised or
    # constant sensor those are most of the readings, and they must count as inside.
    intercept = svm.intercept_ + 2 * _TOLERANCE
    dual = svm.dual_coef_.T
    total = dual.sum()
    return Model(
        centre,
        scale,
        np.zeros((d, 1)),
        svm.support_vectors_,
        dual / total,
        intercept / total,
        gamma,
    )


def take_survey(rows: Rows, spec: Spec, seed: int, size: int = SAMPLE_ROWS) -> Survey:
    """Summarise a window of one or more readings, with or without targets."""
    ocsvm = fit_ocsvm(rows.X, SURVEY_NU, seed, max(size, _SURVEY_ROWS))
    labelled, class_counts = count_rows(rows)
    # Readings with a target go first: a node that has few must not be taken to have none.
    missing = np.isnan(rows.y)
    known, unknown = np.flatnonzero(~missing), np.flatnonzero(missing)
    known = known[some_of(len(known), size, seed)]
    unknown = unknown[some_of(len(unknown), size - len(known), seed)]
    sample = rows.take(np.union1d(known, unknown))
    if labelled and spec.classifies != bool(rows.labels):
        raise DataError(f"the model {spec.model!r} does not suit this kind of target")
    return Survey(len(rows), labelled, sample, Moments.of(rows), class_counts, ocsvm)
