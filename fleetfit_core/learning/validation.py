"""Which of a node's rows judge a model, and what each mistake costs.

Own, reused and lasso models are all judged on the same rows by the same loss, so that they can be
compared row by row.
"""

from dataclasses import dataclass

import numpy as np

from fleetfit_core.learning.arrays import Bools, Floats
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec, recode

VALIDATION_SHARE = 0.25
_RAREST_SHARE = 0.2  # under "auto", no class weighs less than this share of the commonest


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model, with its loss on each validation row from a fit that had not seen that row."""

    model: Model
    losses: Floats


def validation_mask(rows: Rows) -> Bools:
    """The validation rows among labelled `rows`: the newest quarter, of each class if any."""
    mask = np.zeros(len(rows), dtype=np.bool_)
    groups = rows.y if rows.labels else np.zeros(len(rows))
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        mask[members[len(members) - int(len(members) * VALIDATION_SHARE) :]] = True
    return mask


def class_weights(counts: Floats, spec: Spec) -> Floats:
    """The weight of one row of each class, given the rows in each; they average 1 over rows."""
    floor = {"none": 0.0, "auto": _RAREST_SHARE, "balanced": 1.0}[spec.class_weight]
    weights = np.maximum(1.0, floor * counts.max() / np.maximum(counts, 1))
    return np.asarray(weights * max(counts.sum(), 1) / max(weights @ counts, 1))


def row_weights(rows: Rows, spec: Spec) -> Floats:
    """(n,) weights of labelled `rows`: their class's weight, or 1 in regression."""
    if not rows.labels:
        return np.ones(len(rows))
    codes = rows.y.astype(np.intp)
    counts = np.bincount(codes, minlength=len(rows.labels)).astype(np.float64)
    return class_weights(counts, spec)[codes]


def row_losses(predicted: Floats, rows: Rows, spec: Spec) -> Floats:
    """Squared errors, or class-weighted mistakes, of `predicted` in the coding of `rows`."""
    if rows.labels:
        return np.asarray(row_weights(rows, spec) * (predicted != rows.y))
    return (predicted - rows.y) ** 2


def predictions(model: Model, rows: Rows) -> Floats:
    """The model's answers in the coding of `rows`; NaN for a class that they do not know."""
    predicted = model.predict(rows.X)
    return recode(predicted, model.labels, rows.labels) if model.labels else predicted


def judge(model: Model, rows: Rows, spec: Spec) -> Candidate:
    """Score a model that was fitted elsewhere on the validation rows among `rows`."""
    labelled = rows.labelled()
    held = labelled.take(validation_mask(labelled))
    return Candidate(model, row_losses(predictions(model, held), held, spec))
