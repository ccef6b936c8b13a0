"""The coordinator's side of a run: walk the path, refit at its best point, and judge the result."""

from collections.abc import Collection, Generator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Literal

import numpy as np

from fleetfit_core import limits
from fleetfit_core.errors import CannotFit
from fleetfit_core.learning.arrays import Bools, Floats
from fleetfit_core.learning.rows import Spec
from fleetfit_core.learning.sharing.graph import Neighbourhood
from fleetfit_core.learning.sharing.methods import LassoMethod, Method, MochaMethod
from fleetfit_core.learning.sharing.pilot import survey_settings
from fleetfit_core.learning.sharing.progress import PathPoint, Progress
from fleetfit_core.learning.sharing.records import Result, Round, Score
from fleetfit_core.learning.sharing.settings import SharingSettings
from fleetfit_core.learning.sharing.verdict import FEWEST_CHECKS, Outcome, expected_gains
from fleetfit_core.learning.survey import Survey

_FEW_LABELS = 8
_POINT_ROUNDS = 5
_FINAL_ROUNDS = 8

_Rounds = Generator[dict[str, Round], Mapping[str, Result], None]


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
    near = Neighbourhood(list(surveys), distances, positions, settings)
    return Run(method, surveys, near, spec, settings, np.random.default_rng(seed), holders)


class Run:
    """Send `setup` to every node, then `rounds_due()` and `absorb` what comes back, in turn."""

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
        self._names = list(surveys)
        self._near, self._settings, self._holders = near, settings, set(holders)
        labelled = np.array([survey.labelled for survey in surveys.values()])
        self._is_member = _members(labelled)
        self._members = [self._names[i] for i in np.flatnonzero(self._is_member)]
        labels = _labels(surveys.values()) if spec.classifies else ()
        pilot = survey_settings(list(surveys.values()), spec, labels, rng)
        graph = near.graph(self._is_member)
        rows = float(np.median(labelled[self._is_member]))
        kind = LassoMethod if method == "lasso" else MochaMethod
        self._method: Method = kind(graph, pilot, rows, settings)
        self._scores: dict[str, Score] = {}

        self.setup = pilot.setup
        self.outcomes: dict[str, Outcome] = {}
        features = self.setup.features
        self.progress = Progress(
            method,
            tuple(
                (self._members[j], self._members[k], weight)
                for (j, k), weight in zip(graph.edges.tolist(), graph.weights.tolist(), strict=True)
            ),
            features.gamma if len(features.landmarks) else None,
            len(features.landmarks),
            None if labels else self.setup.epsilon * self.setup.target_scale,
            C=self._method.C,
        )
        self._script = self._play()
        self._due = next(self._script)

    def rounds_due(self) -> dict[str, Round]:
        """What each node is to answer now. Empty once the run has ended."""
        return dict(self._due)

    def absorb(self, results: Mapping[str, Result]) -> None:
        """End the round. A node that is missing from `results` is carried, and may rejoin."""
        if not self._due:
            return
        fresh = {
            node: result
            for node, result in results.items()
            if node in self._due and result.number == self._due[node].number
        }
        self._holders |= {node for node, result in fresh.items() if result.has_incumbent}
        self.progress.rounds += 1
        try:
            self._due = self._script.send(fresh)
        except StopIteration:
            self._due = {}

    def _play(self) -> _Rounds:
        progress, path = self.progress, self._method.path()
        best = self._method
        spare = self._settings.max_rounds - min(_FINAL_ROUNDS, self._settings.max_rounds // 2)
        while path.lam is not None and progress.rounds < spare:
            scores: dict[str, Score] = {}
            began = progress.rounds
            yield from self._fit(path.lam, min(_POINT_ROUNDS, spare - began), scores)
            losses = self._losses(scores)
            score = float(np.nanmean(losses)) if scores else None
            progress.path.append(PathPoint(path.lam, progress.C, progress.rounds - began, score))
            if path.record(losses):
                best, self._scores = deepcopy(self._method), scores
        self._method = best
        yield from self._fit(path.best, min(_FINAL_ROUNDS, self._settings.max_rounds - spare), None)
        progress.stopped = "validation stopped improving"
        self._judge()

    def _fit(self, lam: float, most: int, scores: dict[str, Score] | None) -> _Rounds:
        self.progress.lam = lam
        self._method.restart(lam)
        for _ in range(most):
            rounds = self._method.rounds(Round(self.progress.rounds, final=scores is None))
            results = yield dict(zip(self._members, rounds, strict=True))
            residuals = self._method.absorb([results.get(node) for node in self._members])
            self.progress.residuals.append(residuals)
            self.progress.converged = self._method.converged
            if scores is not None:
                scores.update({node: r.scores[0] for node, r in results.items() if r.scores})

    def _losses(self, scores: Mapping[str, Score]) -> Floats:
        losses = np.array([scores[n].loss if n in scores else np.nan for n in self._members])
        return losses if self.setup.labels else np.sqrt(losses)

    def _judge(self) -> None:
        solution, clusters = self._method.solution, self._method.clusters()
        self.progress.clusters = len(np.unique(clusters))
        gains, fleet = expected_gains(self._scores)
        number = np.cumsum(self._is_member) - 1
        for i, node in enumerate(self._names):
            source = i if self._is_member[i] else next(iter(self._near.nearest(i, self._is_member)))
            score = self._scores.get(node)
            outcome = Outcome(
                self.setup.model(solution[number[source]]),
                node not in self._holders or gains.get(node, fleet) > 0,
                score is not None and score.rows >= FEWEST_CHECKS,
                score.loss if score else None,
                int(clusters[number[source]]),
                neighbours=() if source == i else (self._names[source],),
            )
            if score:
                outcome = replace(outcome, rows=score.rows, incumbent_loss=score.incumbent)
            self.outcomes[node] = outcome


def _members(labelled: Floats) -> Bools:
    """Which nodes take part in the fit. The others have too few labels, beside the rest."""
    if not labelled.any():
        raise CannotFit("no node has a reading with a target yet")
    return np.asarray(labelled >= min(_FEW_LABELS, np.median(labelled[labelled > 0]) / 2))


def _labels(surveys: Collection[Survey]) -> tuple[str, ...]:
    labels = {
        label
        for survey in surveys
        for label, count in zip(survey.sample.labels, survey.class_counts, strict=True)
        if count
    }
    if not 2 <= len(labels) <= limits.CLASSES:
        raise CannotFit(
            f"the fleet's readings show {len(labels)} class{'es' * (len(labels) != 1)}, "
            f"and a classifier needs 2 to {limits.CLASSES}"
        )
    return tuple(sorted(labels))
