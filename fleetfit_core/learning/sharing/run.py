"""The coordinator's side of a run: who takes part, when it ends, and what each node gets."""

from collections.abc import Collection, Mapping
from itertools import compress
from typing import Literal

import numpy as np

from fleetfit_core import limits
from fleetfit_core.errors import CannotFit
from fleetfit_core.learning.arrays import Bools, Floats
from fleetfit_core.learning.rows import Spec
from fleetfit_core.learning.sharing.graph import Neighbourhood, geometric_median
from fleetfit_core.learning.sharing.methods import LassoMethod, MochaMethod
from fleetfit_core.learning.sharing.pilot import pilot
from fleetfit_core.learning.sharing.progress import Progress
from fleetfit_core.learning.sharing.records import MOST_TRIALS, Result, Round, Score
from fleetfit_core.learning.sharing.search import Fit, Script, Search
from fleetfit_core.learning.sharing.settings import SharingSettings
from fleetfit_core.learning.sharing.verdict import FEWEST_CHECKS, Outcome, switchers
from fleetfit_core.learning.survey import Survey

_FEW_LABELS = 8


def start(
    method: Literal["lasso", "mocha"],
    surveys: Mapping[str, Survey],
    distances: Floats,
    spec: Spec,
    settings: SharingSettings,
    positions: Mapping[str, tuple[float, float]],
    seed: int,
    holders: Collection[str] = (),
) -> "Run":
    """Begin a run over the nodes of `surveys`, whose MMD `distances` are in the same order.

    `positions` are (latitude, longitude). `holders` are the nodes known to have an incumbent: nodes
    say so themselves, so this only protects the model of one that never answers.
    """
    if not any(survey.labelled for survey in surveys.values()):
        raise CannotFit("no node has a reading with a target yet")
    near = Neighbourhood(list(surveys), distances, positions, settings)
    return Run(method, surveys, near, spec, settings, np.random.default_rng(seed), holders)


class Run:
    """Send `setup` to every node, then send `rounds_due()` and `absorb` what comes back, in turn.

    Members take part in the fit. The other nodes, which have next to no labels, are guests: they
    take their models from the members nearest to them. `outcomes` fills when the run ends, and
    stays empty if no member ever answered.
    """

    def __init__(
        self,
        method: Literal["lasso", "mocha"],
        surveys: Mapping[str, Survey],
        near: Neighbourhood,
        spec: Spec,
        settings: SharingSettings,
        rng: np.random.Generator,
        holders: Collection[str],
    ) -> None:
        labels = _labels(surveys.values()) if spec.classifies else ()
        plan = pilot(list(surveys.values()), spec, labels, rng)
        self.setup = plan.setup
        self.outcomes: dict[str, Outcome] = {}

        labelled = np.array([survey.labelled for survey in surveys.values()])
        self._names, self._near, self._holders = list(surveys), near, set(holders)
        self._is_member = _members(labelled)
        self._members = list(compress(self._names, self._is_member))

        graph = near.graph(self._is_member)
        kind = LassoMethod if method == "lasso" else MochaMethod
        solver = kind(graph, plan, float(np.median(labelled[self._is_member])), settings)
        features = self.setup.features
        self.progress = Progress(
            method,
            graph.named(self._members),
            features.gamma if len(features.landmarks) else None,
            len(features.landmarks),
            None if labels else self.setup.epsilon * self.setup.target_scale,
            C=solver.C,
        )
        self._search = Search(solver, self._members, spec.classifies, settings, self.progress)
        self._script = self._play()
        self._due = next(self._script)

    def rounds_due(self) -> dict[str, Round]:
        """What each node is to answer now. Empty once the run has ended."""
        return dict(self._due)

    def absorb(self, results: Mapping[str, Result]) -> None:
        """End the round. A node that is missing from `results` is carried, and may rejoin."""
        fresh = {
            node: results[node]
            for node, round in self._due.items()
            if node in results
            and results[node].number == round.number
            and len(results[node].scores) in (0, len(round.trials))
        }
        self._holders |= {node for node, result in fresh.items() if result.has_incumbent}
        try:
            self._due = self._script.send(fresh)
        except StopIteration:
            self._due = {}

    def _play(self) -> Script[None]:
        search = self._search
        fit = yield from search.choose_lam()
        if self._is_wanted(fit.scores, self._members):
            fit = yield from search.choose_C(fit)
        if not search.heard:
            self.progress.stopped = "no node answered"
            return

        hosts = self._hosts(search.heard)
        scores, picks = yield from self._check(fit, hosts)
        if self._is_wanted(scores, self._names):
            fit = yield from search.refit(fit)
            stopped = "validation had stopped improving"
            if len(self.progress.path) == 1:
                stopped = "there were no other settings to try"
        else:
            stopped = "sharing gained nothing over the nodes' own models"
        self.progress.stopped = search.cut_short or stopped
        self.progress.clusters = len(np.unique(fit.clusters))
        self.outcomes = self._outcomes(fit, scores, hosts, picks)

    def _is_wanted(self, scores: Mapping[str, Score], nodes: Collection[str]) -> bool:
        return not self._holders.issuperset(nodes) or bool(switchers(scores)[0])

    def _hosts(self, heard: Collection[str]) -> dict[str, dict[int, float]]:
        """For each node that has had no part in the fit, its nearest members and their weights."""
        fitted = np.array([node in heard for node in self._names])
        member = (np.cumsum(self._is_member) - 1).tolist()
        return {
            node: {member[j]: weight for j, weight in self._near.nearest(i, fitted).items()}
            for i, node in enumerate(self._names)
            if not fitted[i]
        }

    def _check(
        self, fit: Fit, hosts: Mapping[str, dict[int, float]]
    ) -> Script[tuple[dict[str, Score], dict[str, int]]]:
        """Each node's score for `fit`, and which of its choices each guest did best with."""
        questions = {
            node: Round(0, trials=(weights,))
            for node, weights in zip(self._members, fit.weights, strict=True)
            if node in self._search.scorers and node not in fit.scores
        }
        for node, near in hosts.items():
            questions[node] = Round(0, trials=_choices(fit, near), guest=True)
        scores, picks = dict(fit.scores), {}
        for node, tried in (yield from self._search.ask_scores(questions)).items():
            if tried:
                losses = [score.loss for score in tried]
                picks[node] = int(np.argmin(losses)) if tried[0].rows >= FEWEST_CHECKS else 0
                scores[node] = tried[picks[node]]
        return scores, picks

    def _outcomes(
        self,
        fit: Fit,
        scores: Mapping[str, Score],
        hosts: Mapping[str, dict[int, float]],
        picks: Mapping[str, int],
    ) -> dict[str, Outcome]:
        gainers, fleet_gains = switchers(scores)
        member = {node: i for i, node in enumerate(self._members)}
        outcomes = {}
        for node in self._names:
            score = scores.get(node)
            sources: list[int] = []
            if node in hosts:
                pick = picks.get(node, 0)
                weights = _choices(fit, hosts[node])[pick]
                sources = list(hosts[node])[pick - 1 : pick] if pick else list(hosts[node])
                apart = [np.linalg.norm(fit.weights[j] - weights) for j in sources]
                like = sources[int(np.argmin(apart))]
            else:
                like = member[node]
                weights = fit.weights[like]
            # A member that could have checked the model and has not is safer with its own.
            follows_fleet = fleet_gains and score is None and node not in member
            outcomes[node] = Outcome(
                model=self.setup.model(weights),
                adopt=node not in self._holders or node in gainers or follows_fleet,
                verified=score is not None and score.rows >= FEWEST_CHECKS,
                loss=score.loss if score else None,
                cluster=int(fit.clusters[like]),
                rows=score.rows if score else 0,
                incumbent_loss=score.incumbent if score else None,
                neighbours=tuple(self._members[j] for j in sources),
            )
        return outcomes


def _choices(fit: Fit, hosts: dict[int, float]) -> tuple[Floats, ...]:
    """What a guest may take: the median of its hosts' weights, or those of one of the nearest."""
    points = fit.weights[list(hosts)]
    return geometric_median(points, np.array(list(hosts.values()))), *points[: MOST_TRIALS - 1]


def _members(labelled: Floats) -> Bools:
    """A node with few labels is a member all the same, if the others have few too."""
    return np.asarray(labelled >= min(_FEW_LABELS, np.median(labelled[labelled > 0]) / 2))


def _labels(surveys: Collection[Survey]) -> tuple[str, ...]:
    labels = {
        label for survey in surveys for label in compress(survey.sample.labels, survey.class_counts)
    }
    if not 2 <= len(labels) <= limits.CLASSES:
        raise CannotFit(
            f"the fleet's readings show {len(labels)} class{'es' * (len(labels) != 1)}, "
            f"and a classifier needs 2 to {limits.CLASSES}"
        )
    return tuple(sorted(labels))
