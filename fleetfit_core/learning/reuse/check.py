"""The recipient's check of an offer."""

from dataclasses import dataclass
from typing import Literal

from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import Moments
from fleetfit_core.learning.validation import Candidate, judge


@dataclass(frozen=True, eq=False)
class Terms:
    """What comes with an offer: the donor's moments, and how strictly to judge it."""

    donor: Moments
    tolerance: float = 0.1
    measure: Literal["error", "score"] = "error"


@dataclass(frozen=True)
class Evidence:
    """What a recipient found. Errors are RMSE in the target's units, or a share of mistakes."""

    accepted: bool
    verified: bool
    moved: bool = False
    error: float | None = None
    reference: float | None = None

    def sentence(self) -> str:
        return "Accepted." if self.accepted else "Refused."


def check_offer(
    model: Model, rows: Rows, spec: Spec, terms: Terms
) -> tuple[Candidate | None, Evidence]:
    """The model to adopt, as it is or moved into this node's scale, or None; and why."""
    candidate = judge(model, rows, spec)
    if len(candidate.losses) < 2:
        return candidate, Evidence(True, False)
    error = float(candidate.losses.mean() ** (1 if spec.classifies else 0.5))
    reference = 0.2 if spec.classifies else 0.5 * float(rows.labelled().y.std())
    accepted = error <= (1 + terms.tolerance) * reference
    return candidate if accepted else None, Evidence(accepted, True, False, error, reference)
