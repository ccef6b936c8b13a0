"""Which nodes share strength with which."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fleetfit_core.errors import ConfigError
from fleetfit_core.learning.arrays import Bools, Floats, Ints
from fleetfit_core.learning.sharing.settings import SharingSettings

_WEISZFELD_STEPS = 50
_WEAKEST = 0.1  # of an edge to a neighbour, where the edge to the nearest weighs 1


@dataclass(frozen=True, eq=False)
class Graph:
    """Undirected `edges` (e, 2), each once and as indices of nodes, with `weights` (e,)."""

    nodes: int
    edges: Ints
    weights: Floats

    def degrees(self) -> Floats:
        """(nodes,) the total weight of each node's edges."""
        totals = np.bincount(self.edges.ravel(), np.repeat(self.weights, 2), self.nodes)
        return totals.astype(np.float64)

    def named(self, names: Sequence[str]) -> tuple[tuple[str, str, float], ...]:
        pairs = zip(self.edges.tolist(), self.weights.tolist(), strict=True)
        return tuple((names[j], names[k], weight) for (j, k), weight in pairs)


class Neighbourhood:
    """Who is near whom, among all the nodes of a run."""

    def __init__(
        self,
        names: Sequence[str],
        distances: Floats,
        positions: Mapping[str, tuple[float, float]],
        settings: SharingSettings,
    ) -> None:
        self._settings = settings
        self._distances = distances
        self._places = _places(names, positions) if settings.graph == "position" else None
        # An edge may name a node that is offline today, so unknown names are no error.
        index = {name: i for i, name in enumerate(names)}
        self._listed: list[dict[int, float]] = [{} for _ in names]
        for one, other, *weight in settings.edges:
            if one in index and other in index:
                j, k = index[one], index[other]
                self._listed[j][k] = self._listed[k][j] = float(math.prod(weight))

    def graph(self, members: Bools) -> Graph:
        """The graph over `members` (nodes,), who are numbered from 0 in their own order."""
        links: dict[tuple[int, int], float] = {}
        for j in np.flatnonzero(members).tolist():
            if self._settings.graph == "edges":
                near = self._listed_among(j, members)
            else:
                near = self.nearest(j, members)
            for k, weight in near.items():
                pair = (min(j, k), max(j, k))
                links[pair] = max(weight, links.get(pair, 0.0))
        number = np.cumsum(members) - 1
        edges = number[np.array(list(links), dtype=np.intp).reshape(-1, 2)]
        return Graph(int(members.sum()), edges, np.array(list(links.values()), dtype=np.float64))

    def nearest(self, node: int, among: Bools) -> dict[int, float]:
        """The node's neighbours in `among` (nodes,), strongest first, each with its weight.

        MMD stands in for a node that has no position, or no listed edge to any of them.
        """
        if listed := self._listed_among(node, among):
            return dict(sorted(listed.items(), key=lambda edge: -edge[1]))
        others = np.flatnonzero(among & (np.arange(len(among)) != node))
        apart = self._distances[node, others]
        if self._places is not None:
            chords = np.linalg.norm(self._places[others] - self._places[node], axis=1)
            if (known := np.isfinite(chords)).any():
                others, apart = others[known], chords[known]
        order = np.argsort(apart, kind="stable")[: self._settings.neighbours]
        # Every node gets its neighbours, even where only one or two are really like it.
        squares = apart[order] ** 2 + 1e-30
        weights = np.maximum(2 * squares[:1] / (squares[:1] + squares), _WEAKEST)
        return dict(zip(others[order].tolist(), weights.tolist(), strict=True))

    def _listed_among(self, node: int, among: Bools) -> dict[int, float]:
        return {k: weight for k, weight in self._listed[node].items() if among[k]}


def geometric_median(points: Floats, weights: Floats) -> Floats:
    """The x that minimises Σ weight·‖x − point‖, over the first axis, by Weiszfeld's iteration.

    It is what network lasso gives a node that has edges but no rows (Hallac et al., 2015).
    """
    flat = points.reshape(len(points), -1)
    pulls = weights
    for _ in range(_WEISZFELD_STEPS):
        median = pulls @ flat / pulls.sum()
        pulls = weights / np.maximum(np.linalg.norm(flat - median, axis=1), 1e-12)
    return np.asarray(median).reshape(points.shape[1:])


def _places(names: Sequence[str], positions: Mapping[str, tuple[float, float]]) -> Floats:
    """(nodes, 3) points on the unit sphere, whose chords rank as great circles do, or NaN."""
    if not any(name in positions for name in names):
        raise ConfigError(
            'graph = "position", but no node has a position; give positions or use graph = "mmd"'
        )
    lat, lon = np.radians([positions.get(name, (np.nan, np.nan)) for name in names]).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
