"""The state of one round of reuse: who has a model, who still needs one, and why.

A driver asks for `next_step`, runs its training and its offers together, and reports every answer
through `trained` and `checked`. Whatever the answers, the plan ends: a node trains at most once,
and is offered each donor at most once.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.folds import why_unfit
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.reuse.check import Evidence, Terms
from fleetfit_core.learning.reuse.cover import FEWEST_DONOR_ROWS, Cover
from fleetfit_core.learning.reuse.decision import Attempt, Decision, summary
from fleetfit_core.learning.reuse.published import Published
from fleetfit_core.learning.reuse.rule import Chooser, Progress, overlap
from fleetfit_core.learning.reuse.settings import ReuseSettings
from fleetfit_core.learning.rows import Spec
from fleetfit_core.learning.survey import Survey

__all__ = ["Attempt", "Decision", "ReusePlan", "ReuseSettings", "Step"]


@dataclass(frozen=True)
class Step:
    """Nodes that train, and each recipient's donor, which already has its model."""

    train: tuple[str, ...]
    offers: dict[str, str]


class ReusePlan:
    """`distances` is in the order of `surveys`, which must all have the same features.

    `donors` already hold a model that they trained. `needy` need one: by default, all the others.
    """

    def __init__(
        self,
        surveys: Mapping[str, Survey],
        distances: Floats,
        spec: Spec,
        settings: ReuseSettings,
        donors: Collection[str] = (),
        needy: Collection[str] | None = None,
    ) -> None:
        self._names, self._surveys = list(surveys), list(surveys.values())
        self._index = {name: node for node, name in enumerate(surveys)}
        self._distances, self._spec, self._settings = distances, spec, settings
        needy = surveys.keys() - donors if needy is None else set(needy)
        self.decisions = {name: Decision() for name in surveys if name in needy}
        self._tried: dict[int, set[int]] = {self._index[name]: set() for name in self.decisions}
        self._waiting = set(self._tried)
        self._unfit = {
            node
            for node, survey in enumerate(self._surveys)
            if why_unfit(survey.labelled, survey.class_counts)
        }
        self._donors: dict[int, float | None] = {
            self._index[name]: None
            for name, survey in surveys.items()
            if name in donors and name not in needy and not self._why_barred(survey)
        }
        self._silent: set[int] = set()
        self._offers: dict[int, int] = {}
        self._chooser = self._rule() if self._waiting else None

    def next_step(self) -> Step | None:
        """What to do now, or None when every node that can have a model has one."""
        if self._chooser is None or not self._waiting:
            return None
        # More offers to a node that did not answer would hold up every later step.
        last_chance = sorted((self._waiting & self._silent) - self._unfit)
        waiting = sorted(self._waiting - self._silent)
        train, self._offers = self._chooser.choose(
            Progress(waiting, self._unfit, self._donors, self._tried)
        )
        names = self._names
        step = Step(
            tuple(names[node] for node in sorted(train + last_chance)),
            {names[node]: names[donor] for node, donor in self._offers.items()},
        )
        return step if step.train or step.offers else None

    def terms(self, recipient: str, donor: str) -> Terms:
        """What to send with the donor's model."""
        tolerance = None if self._settings.rule == "published" else self._settings.tolerance
        return Terms(self._surveys[self._index[donor]].moments, tolerance, self._settings.measure)

    def trained(self, node: str, model: Model | None, loss: float | None) -> None:
        """Record a node's own model and its mean validation loss; None if it gave none."""
        index, decision = self._index[node], self.decisions[node]
        survey = self._surveys[index]
        if model is None:
            self._unfit.add(index)
            return
        self._waiting.discard(index)
        decision.trained = decision.verified = True
        decision.barred = self._why_barred(survey) or self._why_useless(model, survey)
        if not decision.barred:
            self._donors[index] = loss if loss is not None and 0 <= loss < np.inf else None

    def checked(self, node: str, evidence: Evidence | None) -> None:
        """Record a recipient's verdict on the last step's offer; None if it gave none."""
        index, decision = self._index[node], self.decisions[node]
        donor = self._offers.pop(index)
        self._tried[index].add(donor)
        inside = overlap(self._surveys[donor].ocsvm, self._surveys[index].sample.X)
        mmd = float(self._distances[donor, index])
        decision.attempts.append(Attempt(self._names[donor], mmd, inside, evidence))
        if evidence is None:
            self._silent.add(index)
        elif evidence.accepted:
            decision.donor, decision.verified = self._names[donor], evidence.verified
            self._waiting.discard(index)

    def sentence(self) -> str:
        """The outcome for the whole fleet."""
        return summary(self.decisions)

    def _rule(self) -> Chooser:
        if self._settings.rule == "auto":
            return Cover(self._surveys, self._distances, self._spec, self._settings)
        similar = [self._index[n] for n in self._settings.similar_nodes if n in self._index]
        return Published(self._surveys, similar, self._settings)

    def _why_barred(self, survey: Survey) -> str | None:
        if survey.labelled < FEWEST_DONOR_ROWS:
            return f"it has {survey.labelled} readings with a target and needs {FEWEST_DONOR_ROWS}"
        return None

    def _why_useless(self, model: Model, survey: Survey) -> str | None:
        if len(model.centre) != survey.features or bool(model.labels) != self._spec.classifies:
            return "its model does not fit the task"
        with np.errstate(all="ignore"):
            scores, answers = model.scores(survey.sample.X), model.predict(survey.sample.X)
        if not np.isfinite(scores).all():
            return "its model overflows"
        if (answers == answers[0]).all():
            return "its model gives the same answer for every reading"
        return None
