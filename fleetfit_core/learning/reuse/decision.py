"""What was decided for a node, with the evidence, so that a person can ask why."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleetfit_core.learning.reuse.check import Evidence


@dataclass(frozen=True)
class Attempt:
    """One offer. `overlap` is the share of the recipient's sample inside the donor's OCSVM."""

    donor: str
    mmd: float
    overlap: float
    evidence: Evidence | None

    def sentence(self) -> str:
        outcome = self.evidence.sentence() if self.evidence else "No answer."
        return (
            f"Offer from {self.donor} (MMD {self.mmd:.2f}, overlap {self.overlap:.0%}). {outcome}"
        )


@dataclass
class Decision:
    """`donor` is whose model the node took; `trained` says that it fitted its own instead.

    `barred` says why the node's own model may not be offered to others.
    """

    donor: str | None = None
    verified: bool = False
    trained: bool = False
    attempts: list[Attempt] = field(default_factory=list)
    barred: str | None = None

    def sentence(self) -> str:
        if self.donor is not None:
            return f"Reuses a model. {self.attempts[-1].sentence()}"
        outcome = "Trained its own model" if self.trained else "Has no new model"
        refused = [a.donor for a in self.attempts if a.evidence]
        if refused:
            outcome += f" after refusing that of {', '.join(refused)}"
        elif self.attempts:
            outcome += ": it did not answer an offer"
        else:
            outcome += ": no suitable donor had one" + (
                "" if self.trained else ", and it fitted none"
            )
        return f"{outcome}." + (f" It is no donor, as {self.barred}." if self.barred else "")


def summary(decisions: Mapping[str, Decision]) -> str:
    """One sentence about the whole fleet."""
    reused = [decision for decision in decisions.values() if decision.donor is not None]
    if not reused:
        refused = sum(bool(a.evidence) for d in decisions.values() for a in d.attempts)
        detail = f" (offers refused: {refused})" if refused else ""
        return f"Nothing was reused: no node's model suits another{detail}."
    donors = len({decision.donor for decision in reused})
    unverified = sum(not decision.verified for decision in reused)
    return (
        f"Reuse spared {len(reused)} of {len(decisions)} nodes from training, "
        f"with {donors} donor{'s' * (donors > 1)}"
        + (f"; unverified: {unverified}." if unverified else ".")
    )
