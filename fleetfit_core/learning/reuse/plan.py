"""Who trains, and who is offered whose model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.reuse.check import Evidence, Terms
from fleetfit_core.learning.rows import Spec
from fleetfit_core.learning.survey import Survey


@dataclass(frozen=True)
class ReuseSettings:
    tolerance: float = 0.1
    rule: Literal["auto", "published"] = "auto"


@dataclass(frozen=True)
class Step:
    train: tuple[str, ...]
    offers: dict[str, str]


@dataclass(frozen=True)
class Attempt:
    donor: str
    mmd: float
    overlap: float
    evidence: Evidence | None


@dataclass
class Decision:
    donor: str | None = None
    verified: bool = False
    trained: bool = False
    attempts: list[Attempt] = field(default_factory=list)

    def sentence(self) -> str:
        return f"Reuses the model of {self.donor}." if self.donor else "Trained its own model."


class ReusePlan:
    """`distances` is in the order of `surveys`."""

    def __init__(
        self,
        surveys: Mapping[str, Survey],
        distances: Floats,
        spec: Spec,
        settings: ReuseSettings,
        donors: Collection[str] = (),
        needy: Collection[str] | None = None,
    ) -> None:
        self._surveys, self._distances, self._settings = surveys, distances, settings
        self._index = {node: i for i, node in enumerate(surveys)}
        self._donors = list(donors)
        self._waiting = [n for n in surveys if (n not in donors if needy is None else n in needy)]
        self._offers: dict[str, str] = {}
        self.decisions = {node: Decision() for node in self._waiting}

    def next_step(self) -> Step | None:
        fresh = [n for n in self._waiting if not self.decisions[n].attempts]
        self._offers = {n: self._donors[0] for n in fresh if self._donors}
        train = [n for n in self._waiting if n not in self._offers]
        if not self._donors:
            train = sorted(train, key=lambda n: -self._surveys[n].labelled)[:1]
        return Step(tuple(train), self._offers) if self._waiting else None

    def terms(self, recipient: str, donor: str) -> Terms:
        return Terms(self._surveys[donor].moments, self._settings.tolerance)

    def trained(self, node: str, model: Model | None, loss: float | None) -> None:
        self._waiting.remove(node)
        if model is not None:
            self._donors.append(node)
            self.decisions[node].trained = self.decisions[node].verified = True

    def checked(self, node: str, evidence: Evidence | None) -> None:
        donor, decision = self._offers[node], self.decisions[node]
        mmd = float(self._distances[self._index[node], self._index[donor]])
        decision.attempts.append(Attempt(donor, mmd, 1.0, evidence))
        if evidence and evidence.accepted:
            decision.donor, decision.verified = donor, evidence.verified
            self._waiting.remove(node)
