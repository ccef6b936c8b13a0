"""A whole cycle in one process: the product's own planner, run and learners, with no broker."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fleetfit_core.errors import CannotFit
from fleetfit_core.learning import mmd
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.reuse.check import check_offer
from fleetfit_core.learning.reuse.plan import ReusePlan
from fleetfit_core.learning.reuse.settings import ReuseSettings
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.sharing.learner import Learner
from fleetfit_core.learning.sharing.records import Result, Round
from fleetfit_core.learning.sharing.run import Run, start
from fleetfit_core.learning.sharing.settings import SharingSettings
from fleetfit_core.learning.survey import Survey
from fleetfit_core.learning.svm import tuning
from fleetfit_core.learning.svm.ocsvm import take_survey
from fleetfit_core.learning.validation import Candidate
from fleetfit_core.protocol.codec import pack

# Carries a round to the named node's learner, and its result back, or loses either.
Link = Callable[[str, Round, Learner], Result | None]


def perfect_link(node: str, round: Round, learner: Learner) -> Result:
    return learner.answer(round)


@dataclass(frozen=True, eq=False)
class Surveyed:
    rows: Mapping[str, Rows]
    spec: Spec
    surveys: dict[str, Survey]
    distances: Floats
    seed: int

    @classmethod
    def of(cls, rows: Mapping[str, Rows], spec: Spec, seed: int = 0) -> Self:
        surveys = {node: take_survey(own, spec, seed) for node, own in rows.items()}
        listed = list(surveys.values())
        return cls(rows, spec, surveys, mmd.distances(listed, fleet_scale(listed), seed), seed)

    def reuse(self) -> dict[str, Candidate]:
        """Each node's own or reused model, as `auto` has them before it shares."""
        plan = ReusePlan(self.surveys, self.distances, self.spec, ReuseSettings())
        held: dict[str, Candidate] = {}
        while step := plan.next_step():
            for node in step.train:
                try:
                    own = held[node] = tuning.fit(self.rows[node], self.spec)
                except CannotFit:
                    plan.trained(node, None, None)
                else:
                    loss = float(own.losses.mean()) if len(own.losses) else None
                    plan.trained(node, own.model, loss)
            for node, donor in step.offers.items():
                terms = plan.terms(node, donor)
                taken, evidence = check_offer(held[donor].model, self.rows[node], self.spec, terms)
                plan.checked(node, evidence)
                if taken:
                    held[node] = taken
        return held

    def start(
        self,
        method: Literal["lasso", "mocha"] = "lasso",
        settings: SharingSettings | None = None,
        positions: Mapping[str, tuple[float, float]] | None = None,
        incumbents: Mapping[str, Candidate] | None = None,
    ) -> Run:
        return start(
            method,
            self.surveys,
            self.distances,
            self.spec,
            settings or SharingSettings(),
            positions or {},
            self.seed,
            list(incumbents or {}),
        )

    def finish(
        self, run: Run, incumbents: Mapping[str, Candidate] | None = None, link: Link = perfect_link
    ) -> Run:
        learners = {
            node: Learner(run.setup, rows, (incumbents or {}).get(node))
            for node, rows in self.rows.items()
        }
        while due := run.rounds_due():
            results = {node: link(node, round, learners[node]) for node, round in due.items()}
            run.absorb({node: result for node, result in results.items() if result})
        return run


class Meter:
    """A perfect link that counts the bytes of its rounds and results, packed but not compressed."""

    def __init__(self) -> None:
        self.bytes = 0

    def __call__(self, node: str, round: Round, learner: Learner) -> Result:
        result = learner.answer(round)
        self.bytes += len(pack(round)) + len(pack(result))
        return result


@dataclass(frozen=True)
class BadLink:
    """Loses each message with probability `loss`, and all those of the `killed` from round `at`."""

    killed: Collection[str]
    at: int
    loss: float
    rng: np.random.Generator

    def __call__(self, node: str, round: Round, learner: Learner) -> Result | None:
        if (node in self.killed and round.number >= self.at) or self.rng.random() < self.loss:
            return None
        result = learner.answer(round)
        return None if self.rng.random() < self.loss else result
