"""Tune and fit a node's own model."""

import numpy as np
from sklearn.linear_model import Ridge

from fleetfit_core.errors import CannotFit
from fleetfit_core.learning.model import Model, rbf
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import deviation, divisor
from fleetfit_core.learning.validation import Candidate, judge, row_weights, validation_mask


def fit(rows: Rows, spec: Spec, jobs: int = 1) -> Candidate:
    """The best model of its kind for `rows`, or `CannotFit` with the reason."""
    rows = rows.labelled()
    if len(rows) < 8:
        raise CannotFit(f"{len(rows)} readings have a target, and a model needs 8")
    if spec.classifies and len(np.unique(rows.y)) < 2:
        raise CannotFit("every reading is of one class")
    losses = judge(_fit(rows.take(~validation_mask(rows)), spec), rows, spec).losses
    return Candidate(_fit(rows, spec), losses)


def _fit(rows: Rows, spec: Spec) -> Model:
    centre, scale = rows.X.mean(axis=0), divisor(deviation(rows.X))
    Z = (rows.X - centre) / scale
    d, k = Z.shape[1], len(rows.labels)
    basis = Z[:: len(Z) // 64 + 1] if spec.kernel == "rbf" else Z[:0]
    Y = (2 * (rows.y[:, None] == np.arange(k)) - 1.0)[:, int(k == 2) :] if k else rows.y[:, None]
    ridge = Ridge(0.1).fit(np.hstack([Z, rbf(Z, basis, 1 / d)]), Y, row_weights(rows, spec))
    W = np.atleast_2d(ridge.coef_).T
    return Model(centre, scale, W[:d], basis, W[d:], np.ravel(ridge.intercept_), 1 / d, rows.labels)
