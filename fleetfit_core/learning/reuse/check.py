"""The recipient's check: is an offered model nearly as good here as training would be?

The offer is scored on the node's own readings, as it is and moved into the node's own scale. The
yardstick is the cross-validated error of `ridge.estimate` on the same rows.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.folds import Folds, count_rows, why_unfit
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.reuse.settings import Measure
from fleetfit_core.learning.ridge import estimate
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import Moments
from fleetfit_core.learning.validation import FOLDS, Candidate, judge, predictions

Fault = Literal["unusable", "one answer"]

_CHECK_ROWS = 2000
_CAUTION = 1.0  # standard errors by which an offer must clear the limit
_FAR_WORSE = 1.5  # times the error that training should reach
_EXACT = 0.01  # an RMSE below this share of the target's deviation is as good as any other


@dataclass(frozen=True, eq=False)
class Terms:
    """What comes with an offer: the donor's moments, and how strictly to judge it.

    With no `tolerance` the offer is taken on trust, as the published rule does.
    """

    donor: Moments
    tolerance: float | None = 0.1
    measure: Measure = "error"


@dataclass(frozen=True)
class Evidence:
    """What a recipient found on `rows` of its readings.

    `error` is the offer's, `reference` is what training should reach, and `limit` is the most that
    the node would accept, after allowing for chance. `unit` says what all three measure.
    """

    accepted: bool
    verified: bool
    moved: bool = False
    error: float | None = None
    reference: float | None = None
    limit: float | None = None
    rows: int = 0
    unit: Literal["RMSE", "balanced error", "error rate"] = "RMSE"
    fault: Fault | None = None

    @property
    def far_worse(self) -> bool:
        """Whether it was refused for an error well above what training should reach."""
        if self.accepted or self.error is None or self.reference is None:
            return False
        return self.error > _FAR_WORSE * self.reference

    def sentence(self) -> str:
        if self.fault == "unusable":
            return "Refused: the model does not fit this node's features or target."
        if self.fault == "one answer":
            return "Refused: the model gives the same class for every reading."
        if self.error is None:
            return "Accepted unverified: no reading has a target to check it against."
        found = f"{self.unit} {self.error:.3g} on {self.rows:,} readings"
        if self.reference is None or self.limit is None:
            return f"{'Accepted unverified' if self.accepted else 'Refused'}: {found}."
        verdict = "Accepted" if self.accepted else "Refused"
        form = "in this node's scale" if self.moved else "as it is"
        return (
            f"{verdict} {form}: {found}, where training should reach {self.reference:.3g} "
            f"and the limit is {self.limit:.3g}."
        )


def check_offer(
    model: Model, rows: Rows, spec: Spec, terms: Terms
) -> tuple[Candidate | None, Evidence]:
    """The model to adopt, as it is or moved into this node's scale, or None; and why."""
    unusable = None, Evidence(accepted=False, verified=False, fault="unusable")
    features = {len(model.centre), len(terms.donor.mean), rows.X.shape[1]}
    if len(features) > 1 or bool(model.labels) != spec.classifies:
        return unusable
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            return _check(model, rows, spec, terms)
    except (FloatingPointError, DataError):
        return unusable


def allowed_loss(
    reference: Floats, ceiling: Floats, tolerance: float, measure: Measure, squared: bool
) -> Floats:
    """The highest mean loss within `tolerance` of `reference`.

    The paper's score is 1 − loss / ceiling: R² if the ceiling is the target's variance, and
    accuracy if it is 1. A negative score has no meaningful share, so it must simply be matched.
    """
    if measure == "score":
        return reference + tolerance * np.maximum(ceiling - reference, 0.0)
    return reference * (1 + tolerance) ** (2 if squared else 1)


def move(model: Model, donor: Moments, own: Moments) -> Model:
    """The model that treats this node's means and deviations as it treated the donor's.

    Every stretch is positive, so moving can never turn a relation into its opposite.
    """
    stretch = _ratio(own.deviation, donor.deviation)
    centre = own.mean + (model.centre - donor.mean) * stretch
    moved = replace(model, centre=centre, scale=model.scale * stretch)
    if own.target_mean is None or donor.target_mean is None:
        return moved
    gain = _ratio(np.array(own.target_deviation), np.array(donor.target_deviation))
    intercept = own.target_mean + (model.intercept - donor.target_mean) * gain
    return replace(moved, linear=model.linear * gain, dual=model.dual * gain, intercept=intercept)


def _ratio(own: Floats, donor: Floats) -> Floats:
    return np.divide(own, donor, out=np.ones_like(own), where=(own > 0) & (donor > 0))


def _check(model: Model, rows: Rows, spec: Spec, terms: Terms) -> tuple[Candidate | None, Evidence]:
    labelled, class_counts = count_rows(rows)
    if not labelled:
        return Candidate(model, np.empty(0)), Evidence(accepted=True, verified=False)
    folds = Folds.of(rows, spec, _CHECK_ROWS)
    shares = _shares(folds, terms.measure)
    answers = predictions(model, folds.rows)
    losses = folds.losses(answers)

    def error(loss: float | Floats) -> float:
        return float(max(float(loss), 0.0) ** (1.0 if spec.classifies else 0.5))

    found = Evidence(True, False, error=error(shares @ losses), rows=round(folds.counts.sum()))
    if spec.classifies:
        found = replace(found, unit="balanced error" if terms.measure == "error" else "error rate")
    if terms.tolerance is None:
        return judge(model, rows, spec), found
    if why_unfit(labelled, class_counts):
        # Training is no alternative, so only a classifier that is mostly wrong is worse than none.
        if spec.classifies and shares @ losses > 0.5:
            return None, replace(found, accepted=False)
        return judge(model, rows, spec), found

    own = folds.moments()
    reference = folds.losses(estimate(folds, spec).predicted)
    variance = (own.target_deviation or 0.0) ** 2
    ceilings = (
        np.ones(len(shares)) if spec.classifies else (folds.rows.y - (own.target_mean or 0.0)) ** 2
    )
    limit = float(
        allowed_loss(
            np.maximum(shares @ reference, _EXACT**2 * variance),
            np.asarray(shares @ ceilings),
            terms.tolerance,
            terms.measure,
            squared=not spec.classifies,
        )
    )

    # Each fold is scored in the scale of the other three, as the yardstick was fitted on them.
    blind = [move(model, terms.donor, folds.moments(folds.fold != fold)) for fold in range(FOLDS)]
    moved_answers = np.empty(len(shares))
    for fold, moved_model in enumerate(blind):
        held = folds.fold == fold
        moved_answers[held] = predictions(moved_model, folds.rows.take(held))
    moved = bool(shares @ folds.losses(moved_answers) < shares @ losses)
    if moved:
        answers, losses = moved_answers, folds.losses(moved_answers)

    limit -= _CAUTION * _standard_error(losses - reference, shares, folds.counts)
    one_answer = spec.classifies and bool((answers == answers[0]).all())
    evidence = replace(
        found,
        accepted=bool(shares @ losses <= limit) and not one_answer,
        verified=True,
        moved=moved,
        error=error(shares @ losses),
        reference=error(shares @ reference),
        limit=error(limit),
        fault="one answer" if one_answer else None,
    )
    if not evidence.accepted:
        return None, evidence
    if not moved:
        return judge(model, rows, spec), evidence
    return Candidate(move(model, terms.donor, own), judge(blind[-1], rows, spec).losses), evidence


def _shares(folds: Folds, measure: Measure) -> Floats:
    """(n,) weights that sum to 1. Under "error" each class counts alike, however rare."""
    counts = folds.counts
    if folds.rows.labels and measure == "error":
        codes = folds.rows.y.astype(np.intp)
        counts = counts / np.bincount(codes, counts)[codes]
    return np.asarray(counts / counts.sum())


def _standard_error(values: Floats, shares: Floats, counts: Floats) -> float:
    """Of the mean `shares @ values`, where a row stands for `counts` readings."""
    return float(np.sqrt((shares**2 / counts) @ (values - shares @ values) ** 2))
