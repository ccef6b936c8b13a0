"""The default rule: train a few donors that cover the fleet, and offer each node the likeliest.

Each step, every waiting node is offered the best donor that it has not tried. Among the nodes with
nothing left to try, those expected to serve the most others train. Their number doubles each step,
so that even a large fleet with nothing in common is done in a few.
"""

from collections.abc import Sequence

import numpy as np

from fleetfit_core.learning.arrays import Bools, Floats, Ints
from fleetfit_core.learning.reuse.forecast import Forecast
from fleetfit_core.learning.reuse.rule import Progress, overlap
from fleetfit_core.learning.reuse.settings import ReuseSettings
from fleetfit_core.learning.rows import Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.survey import Survey

FEWEST_DONOR_ROWS = 20

_MOST_OFFERS = 6  # to one node; by then its checks have cost as much as training
_LONG_SHOTS = 3  # a node's first offers are made even against the forecast, which can be wrong
_LIKELY = 1.25  # the highest forecast excess at which an offer is not a long shot
_WILDER = 8.0  # a donor's channel that varies this much more than is usual is taken as broken
_MMD_WEIGHT = 0.1
_CANDIDATES = 64
_FIRST_SHARE = 1 / 16  # of the fleet may train in the first step
_MOST_STEPS = 16


class Cover:
    def __init__(
        self, surveys: Sequence[Survey], distances: Floats, spec: Spec, settings: ReuseSettings
    ) -> None:
        self._surveys, self._distances = surveys, distances
        self._forecast = Forecast(surveys, spec, settings)
        self._rows = np.array([survey.labelled for survey in surveys])
        scale = fleet_scale(surveys)
        self._deviations = np.array(
            [[*s.moments.deviation, s.moments.target_deviation or 0.0] for s in surveys]
        )
        usual = np.append(scale.scale, scale.target_scale)
        self._bearable = _WILDER * np.maximum(self._deviations, usual)
        self._wild = (self._deviations > _WILDER * usual).any(axis=1)
        self._known = np.full(distances.shape, np.nan, dtype=np.float32)
        self._quota = _FIRST_SHARE * len(surveys)
        self._steps = 0

    def choose(self, progress: Progress) -> tuple[list[int], dict[int, int]]:
        self._steps += 1
        able = np.array([n for n in progress.waiting if n not in progress.unfit], dtype=np.intp)
        if not len(able):
            return [], self._unverified_offers(progress)
        if self._steps >= _MOST_STEPS:
            return able.tolist(), {}
        offers = self._offers(able, progress)
        stranded = np.array([node for node in able if node not in offers], dtype=np.intp)
        return self._trainers(stranded, able, progress), offers

    def _offers(self, nodes: Ints, progress: Progress) -> dict[int, int]:
        donors = np.array(list(progress.donors), dtype=np.intp)
        if not len(donors):
            return {}
        excess = self._excess(donors, nodes)
        costs = np.log(excess + 1e-9) + _MMD_WEIGHT * self._distances[np.ix_(donors, nodes)]
        offers = {}
        for column, node in enumerate(nodes.tolist()):
            tried = progress.tried[node]
            if len(tried) >= _MOST_OFFERS:
                continue
            for row in np.argsort(costs[:, column])[: len(tried) + 1]:
                if donors[row] not in tried:
                    hope = excess[row, column]
                    if hope <= _LIKELY or (len(tried) < _LONG_SHOTS and np.isfinite(hope)):
                        offers[node] = int(donors[row])
                    break
        return offers

    def _trainers(self, stranded: Ints, waiting: Ints, progress: Progress) -> list[int]:
        """Greedy cover: each pick adds the most to the others' chances of accepting an offer."""
        spent = np.array([len(progress.tried[node]) >= _MOST_OFFERS for node in stranded], np.bool_)
        chosen: list[int] = stranded[spent].tolist()
        stranded = stranded[~spent]
        if not len(stranded):
            return chosen
        quota = max(1, int(self._quota))
        self._quota *= 2
        candidates = self._spread(stranded[self._rows[stranded] >= FEWEST_DONOR_ROWS], quota)
        if not len(candidates):
            # Too small to be donors, they wait for any that the others may yet turn out to be.
            hope = (self._rows[np.setdiff1d(waiting, stranded)] >= FEWEST_DONOR_ROWS).any()
            return chosen if hope else chosen + stranded.tolist()
        # The forecast sees samples of one size, but a model from more rows is a better model.
        quality = self._rows[candidates] / (self._rows[candidates] + FEWEST_DONOR_ROWS)
        chances = _chance(self._excess(candidates, stranded))
        chances[candidates[:, None] == stranded] = 1.0
        covered = np.zeros(len(stranded))
        position = np.searchsorted(stranded, candidates)
        for _ in range(quota):
            # A node that a chosen donor will probably serve waits for that offer.
            open_ = np.flatnonzero(covered[position] < _chance(np.array(_LIKELY)))
            if not len(open_):
                break
            gains = np.maximum(chances[open_] - covered, 0.0).sum(axis=1) * quality[open_]
            picks = open_[np.argsort(-gains, kind="stable")]
            if gains.max() < 1.5:  # none serves another, so the order no longer matters
                return [*chosen, *candidates[picks[: max(1, quota - len(chosen))]].tolist()]
            chosen.append(int(candidates[picks[0]]))
            covered = np.maximum(covered, chances[picks[0]])
        return chosen

    def _spread(self, nodes: Ints, quota: int) -> Ints:
        """Candidates for donor: half the nodes with most rows, the rest far from those by MMD."""
        count = max(_CANDIDATES, quota)
        if len(nodes) <= count:
            return nodes
        picks = np.argsort(-self._rows[nodes], kind="stable")[: count // 2].tolist()
        nearest = self._distances[np.ix_(nodes[picks], nodes)].min(axis=0)
        nearest[picks] = -1.0
        while len(picks) < count:
            picks.append(int(nearest.argmax()))
            nearest = np.minimum(nearest, self._distances[nodes[picks[-1]], nodes])
            nearest[picks[-1]] = -1.0
        return np.sort(nodes[picks])

    def _excess(self, donors: Ints, nodes: Ints) -> Floats:
        """The forecast, kept from step to step; infinite where the donor seems broken."""
        new = donors[np.isnan(self._known[np.ix_(donors, nodes)]).any(axis=1)]
        if len(new):
            excess = self._forecast.excess(new, nodes)
            self._known[np.ix_(new, nodes)] = np.where(
                self._sound(new, nodes), excess.clip(max=1e9), np.inf
            )
        return self._known[np.ix_(donors, nodes)].astype(np.float64)

    def _sound(self, donors: Ints, nodes: Ints) -> Bools:
        """(donors, nodes): no channel of the donor is far wilder than the node's and fleet's."""
        sound = np.ones((len(donors), len(nodes)), dtype=np.bool_)
        for row in np.flatnonzero(self._wild[donors]):
            sound[row] = (self._deviations[donors[row]] <= self._bearable[nodes]).all(axis=1)
        return sound

    def _unverified_offers(self, progress: Progress) -> dict[int, int]:
        """Nodes that can neither train nor check go last, to choose among all the donors."""
        offers = {}
        for node in progress.waiting:
            tried = progress.tried[node]
            donors = np.array([d for d in progress.donors if d not in tried], dtype=np.intp)
            this = np.array([node])
            donors = donors[self._sound(donors, this)[:, 0]]
            if not len(donors) or len(tried) >= _LONG_SHOTS:
                continue
            costs = self._distances[donors, node]
            if self._rows[node]:
                excess = self._forecast.excess(donors, this, may_move=False)[:, 0]
                costs = costs + np.log(excess + 1e-9)
            nearest = np.argsort(costs)[:_LONG_SHOTS]
            risks = [self._risk(d, node, progress.donors[d]) for d in donors[nearest].tolist()]
            offers[node] = int(donors[nearest[np.argmin(costs[nearest] + risks)]])
        return offers

    def _risk(self, donor: int, node: int, loss: float | None) -> float:
        """From 0 to 1: the node's readings that the donor never saw, and the donor's own error."""
        survey = self._surveys[donor]
        ceiling = (survey.moments.target_deviation or 1.0) ** 2
        unexplained = 0.5 if loss is None else min(loss, ceiling) / ceiling
        return (1 - overlap(survey.ocsvm, self._surveys[node].sample.X) + unexplained) / 2


def _chance(excess: Floats) -> Floats:
    """A rough probability that an offer with this forecast is accepted."""
    return np.asarray(1 / (1 + excess.clip(max=100.0) ** 6))
