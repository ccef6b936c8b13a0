"""Network lasso and Mocha, as the same few moves that a run makes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from fleetfit_core.learning.arrays import Floats, Ints
from fleetfit_core.learning.lasso.admm import Consensus
from fleetfit_core.learning.mocha.central import Mocha, graph_omega
from fleetfit_core.learning.sharing.graph import Graph
from fleetfit_core.learning.sharing.path import Path
from fleetfit_core.learning.sharing.pilot import Pilot
from fleetfit_core.learning.sharing.records import Result, Round
from fleetfit_core.learning.sharing.settings import SharingSettings

_ABSURD = 1e6  # no fit to scaled readings has such a weight


class Method(Protocol):
    """Nodes are those of the graph, in its order."""

    C: float | None

    def path(self) -> Path:
        """The values of λ to try."""

    def restart(self, lam: float) -> None: ...

    def rounds(self, blank: Round) -> list[Round]:
        """`blank` with each node's step."""

    def absorb(self, results: Sequence[Result | None]) -> tuple[float, float]:
        """End the round, and give its residuals."""

    @property
    def converged(self) -> bool: ...

    @property
    def solution(self) -> Floats: ...

    def clusters(self) -> Ints: ...


def _usable(weights: Floats, shape: tuple[int, ...]) -> bool:
    return weights.shape == shape and bool(np.abs(weights).max() < _ABSURD)


class LassoMethod:
    def __init__(self, graph: Graph, pilot: Pilot, rows: float, settings: SharingSettings) -> None:
        columns, outputs = pilot.setup.shape
        self._consensus = Consensus(graph.nodes, columns - 1, outputs, graph.edges, graph.weights)
        # Every node pays ½‖w‖² for itself, so nodes that fuse pay it many times over.
        self.C: float | None = settings.C or pilot.C * graph.nodes
        self._lam = settings.lam if len(graph.edges) else 0.0
        self._unit = self.C * rows**0.5 / max(float(graph.degrees().mean()), 1e-9)

    def path(self) -> Path:
        if self._lam is not None:
            return Path(self._lam, 1.0, 1)
        return Path(self._unit / 30, 4.0, 7)

    def restart(self, lam: float) -> None:
        self._consensus.restart(lam)

    def rounds(self, blank: Round) -> list[Round]:
        return [replace(blank, lasso=step, C=self.C or 1.0) for step in self._consensus.steps()]

    def absorb(self, results: Sequence[Result | None]) -> tuple[float, float]:
        shape = self.solution.shape[1:]
        answers = [result and result.lasso for result in results]
        self._consensus.absorb([a if a and _usable(a.w, shape) else None for a in answers])
        return self._consensus.residuals[-1]

    @property
    def converged(self) -> bool:
        return self._consensus.converged

    @property
    def solution(self) -> Floats:
        return self._consensus.solution

    def clusters(self) -> Ints:
        return self._consensus.clusters()


class MochaMethod:
    C: float | None = None

    def __init__(self, graph: Graph, pilot: Pilot, rows: float, settings: SharingSettings) -> None:
        fixed = settings.omega == "fixed"
        omega = graph_omega(graph.nodes, graph.edges, graph.weights) if fixed else None
        self._mocha = Mocha(graph.nodes, pilot.setup.shape, omega)
        self._lam = settings.lam
        # With Ω⁻¹ of trace 1, this λ gives the pilot's C whether nodes stand alone or as one.
        self._unit = 1 / (pilot.C * graph.nodes * rows)

    def path(self) -> Path:
        if self._lam is not None:
            return Path(self._lam, 1.0, 1)
        return Path(self._unit * 64, 0.25, 6)

    def restart(self, lam: float) -> None:
        self._mocha.restart(lam)

    def rounds(self, blank: Round) -> list[Round]:
        return [replace(blank, mocha=step) for step in self._mocha.steps()]

    def absorb(self, results: Sequence[Result | None]) -> tuple[float, float]:
        shape = self.solution.shape[1:]
        answers = [result and result.mocha for result in results]
        self._mocha.absorb([a if a and _usable(a.v, shape) else None for a in answers])
        return self._mocha.gap, 0.0

    @property
    def converged(self) -> bool:
        return self._mocha.converged

    @property
    def solution(self) -> Floats:
        return self._mocha.solution

    def clusters(self) -> Ints:
        """Mocha draws weights together but never fuses them."""
        return np.arange(len(self.solution))
