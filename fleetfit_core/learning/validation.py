"""Which of a node's rows judge a model, and what each mistake costs.

Own, reused and lasso models are all judged on the same rows by the same loss, so that they can be
compared row by row.
"""

from dataclasses import dataclass

import numpy as np

from fleetfit_core.learning.arrays import Bools, Floats, Ints
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec, recode

FOLDS = 4
VALIDATION_SHARE = 1 / FOLDS
_BLOCK_CELLS = 1 << 19  # readings are scored 4 MB at a time, so that a full window is not copied
_RAREST_SHARE = 0.2  # under "auto", no class weighs less than this share of the commonest


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model, with its loss on each validation row from a fit that had not seen that row."""

    model: Model
    losses: Floats


def fold_numbers(y: Floats, classifies: bool) -> Ints:
    """Cut rows with targets `y` into `FOLDS` runs in time, of each class if any; 0 is the oldest.

    Neighbouring readings are near copies, so random folds would reward a model for memorising.
    """
    folds = np.zeros(len(y), dtype=np.intp)
    groups = y if classifies else np.zeros(len(y))
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        for fold in range(1, FOLDS):
            folds[members[len(members) - len(members) * (FOLDS - fold) // FOLDS :]] = fold
    return folds


def validation_mask(rows: Rows) -> Bools:
    """The validation rows among labelled `rows`: the newest quarter, of each class if any."""
    return np.equal(fold_numbers(rows.y, bool(rows.labels)), FOLDS - 1)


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
    targets = Rows(rows.X[:, :0], rows.y, rows.labels)
    held = np.flatnonzero(~np.isnan(rows.y))[validation_mask(targets.labelled())]
    blocks = np.array_split(held, 1 + len(held) * rows.X.shape[1] // _BLOCK_CELLS)
    predicted = np.concatenate([predictions(model, rows.take(block)) for block in blocks])
    return Candidate(model, row_losses(predicted, targets.take(held), spec))
