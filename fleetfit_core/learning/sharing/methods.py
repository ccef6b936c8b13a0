"""Network lasso and Mocha, as the same few moves that a run makes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from fleetfit_core.errors import ConfigError
from fleetfit_core.learning.arrays import Floats, Ints
from fleetfit_core.learning.lasso.admm import Consensus
from fleetfit_core.learning.mocha.central import Mocha, graph_omega
from fleetfit_core.learning.sharing.graph import Graph
from fleetfit_core.learning.sharing.path import Path
from fleetfit_core.learning.sharing.pilot import Pilot
from fleetfit_core.learning.sharing.records import Result, Round
from fleetfit_core.learning.sharing.settings import SharingSettings

_ABSURD = 1e6  # no fit to scaled readings has such a weight
# Of the objective. Validation cannot tell finer fits apart, but a user's own λ is solved exactly.
_ROUGH, _EXACT = 1e-2, 3e-4


class Method(Protocol):
    """Nodes are those of the graph, in its order. `rows` is the typical node's labelled rows."""

    C: float | None
    may_lower_C: bool
    rounds_per_fit: int
    near: float  # the duality gap above which a level validation score is only a stall

    def __init__(
        self, graph: Graph, pilot: Pilot, rows: float, settings: SharingSettings
    ) -> None: ...

    def path(self) -> Path:
        """The walk over λ."""

    def restart(self, lam: float, final: bool) -> None:
        """Begin a fit, warm from the last. It is `final` if the validation rows now join in."""

    def rounds(self, blank: Round) -> list[Round]:
        """`blank` with each node's step."""

    def absorb(self, results: Sequence[Result | None]) -> tuple[float, float]:
        """End the round, and give its residuals."""

    @property
    def converged(self) -> bool: ...

    @property
    def solution(self) -> Floats:
        """(nodes, width + 1, outputs)"""

    @property
    def fused(self) -> bool:
        """Whether every edge lies within a cluster."""

    def clusters(self) -> Ints:
        """A label for each node, shared by nodes that have the same model."""


def _usable(weights: Floats, shape: tuple[int, ...]) -> bool:
    return weights.shape == shape and bool(np.abs(weights).max() < _ABSURD)


class LassoMethod:
    rounds_per_fit = 6
    near = np.inf

    def __init__(self, graph: Graph, pilot: Pilot, rows: float, settings: SharingSettings) -> None:
        columns, outputs = pilot.setup.shape
        tolerance = _ROUGH if settings.lam is None else _EXACT
        self._cold = partial(
            Consensus, graph.nodes, columns - 1, outputs, graph.edges, graph.weights, tolerance
        )
        self._consensus = self._cold()
        # Every node pays ½‖w‖² for itself, so nodes that fuse pay it many times over. Where they do
        # not fuse, the pull of their neighbours takes its place.
        self.C: float | None = settings.C or pilot.C * (graph.nodes if len(graph.edges) else 1)
        self._warm_C: float | None = self.C
        self.may_lower_C = not pilot.pooled and settings.C is None and settings.lam is None
        self._lam = settings.lam if len(graph.edges) else 0.0
        # At this λ, a node's edges pull about as hard as the noise in its own rows does.
        balanced = self.C * rows**0.5 / max(float(graph.degrees().mean()), 1e-9)
        self._start = balanced * (2.0 if pilot.pooled else 1 / 8)

    def path(self) -> Path:
        return Path(self._start, 4.0) if self._lam is None else Path(self._lam, 1.0, most=1)

    def restart(self, lam: float, final: bool) -> None:
        # Duals and curvatures from another C mislead for more rounds than a cold start takes.
        if self._warm_C != self.C:
            self._consensus, self._warm_C = self._cold(), self.C
        self._consensus.restart(lam)

    def rounds(self, blank: Round) -> list[Round]:
        return [replace(blank, lasso=step, C=self.C or 1.0) for step in self._consensus.steps()]

    def absorb(self, results: Sequence[Result | None]) -> tuple[float, float]:
        shape = self.solution.shape[1:]
        answers = [result.lasso if result else None for result in results]
        self._consensus.absorb([a if a and _usable(a.w, shape) else None for a in answers])
        return self._consensus.residuals[-1]

    @property
    def converged(self) -> bool:
        return self._consensus.converged

    @property
    def solution(self) -> Floats:
        return self._consensus.solution

    @property
    def fused(self) -> bool:
        return self._consensus.fused

    def clusters(self) -> Ints:
        return self._consensus.clusters()


class MochaMethod:
    C: float | None = None
    may_lower_C = False
    rounds_per_fit = 12
    near = 0.1
    fused = False  # Mocha draws models together, but never joins them

    def __init__(self, graph: Graph, pilot: Pilot, rows: float, settings: SharingSettings) -> None:
        if settings.lam == 0:
            raise ConfigError("Mocha needs a lam above 0; raise it or leave it out")
        fixed = settings.omega == "fixed"
        omega = graph_omega(graph.nodes, graph.edges, graph.weights) if fixed else None
        tolerance = _ROUGH if settings.lam is None else _EXACT
        self._mocha = Mocha(graph.nodes, pilot.setup.shape, omega, tolerance)
        self._lam = settings.lam
        # With Ω⁻¹ of trace 1, this λ gives the pilot's C whether nodes stand alone or as one. Five
        # times it converges in far fewer rounds, and usually validates as well.
        self._start = 5 / (pilot.C * graph.nodes * rows)

    def path(self) -> Path:
        return Path(self._start, 5.0, 5, 1) if self._lam is None else Path(self._lam, 1.0, most=1)

    def restart(self, lam: float, final: bool) -> None:
        self._mocha.restart(lam, new_rows=final)

    def rounds(self, blank: Round) -> list[Round]:
        return [replace(blank, mocha=step) for step in self._mocha.steps()]

    def absorb(self, results: Sequence[Result | None]) -> tuple[float, float]:
        shape = self.solution.shape[1:]
        answers = [result.mocha if result else None for result in results]
        self._mocha.absorb([a if a and _usable(a.v, shape) else None for a in answers])
        return self._mocha.gap, 0.0

    @property
    def converged(self) -> bool:
        return self._mocha.converged

    @property
    def solution(self) -> Floats:
        return self._mocha.solution

    def clusters(self) -> Ints:
        return np.arange(len(self.solution))
