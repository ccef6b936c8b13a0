"""The coordinator's side of a round."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fleetfit_core.learning.arrays import Floats, Ints
from fleetfit_core.learning.lasso.rounds import Answer, Step


class Consensus:
    """The z- and u-steps. Call `restart`, then `steps` and `absorb` in turn until `done`.

    `tolerance` is roughly the share of the objective that may be left to gain.
    """

    def __init__(
        self,
        nodes: int,
        columns: int,
        outputs: int,
        edges: Ints,
        weights: Floats,
        tolerance: float = 3e-4,
        max_rounds: int = 300,
    ) -> None:
        self.tolerance, self.max_rounds = tolerance, max_rounds
        self._edges, self._weights = edges, weights
        self.solution: Floats = np.zeros((nodes, columns + 1, outputs))
        self._w = self.solution.copy()
        self._z = np.zeros((len(edges), 2, columns + 1, outputs))
        self._u = self._z.copy()
        self._fused = np.zeros(len(edges), dtype=np.bool_)
        self._degree = np.bincount(edges.ravel(), minlength=nodes) + 1e-3
        self.restart(0.0)

    def restart(self, lam: float) -> None:
        """Begin a run at `lam`, warm from the current state."""
        self._lam, self._rho = lam, max(lam, 0.1)
        self.rounds = 0
        self.converged = self.done = False
        self.residuals: list[tuple[float, float]] = []

    def steps(self) -> list[Step]:
        """This round's step for each node."""
        total = 1e-3 * self._w
        np.add.at(total, self._edges, self._z - self._u)
        return [
            Step(self.rounds, z / degree, np.zeros_like(z), float(self._rho * degree))
            for z, degree in zip(total, self._degree, strict=True)
        ]

    def absorb(self, answers: Sequence[Answer | None]) -> None:
        """End the round. None stands for a node that is late or dead."""
        for node, answer in enumerate(answers):
            if answer is not None and answer.w.shape == self._w.shape[1:]:
                self._w[node] = answer.w
        ends = self._w[self._edges] + self._u
        gap = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=(1, 2)) + 1e-300
        theta = np.maximum(1 - self._lam * self._weights / (self._rho * gap), 0.5)
        self._fused = theta == 0.5
        theta = theta[:, None, None, None]
        z = theta * ends + (1 - theta) * ends[:, ::-1]
        size = float(np.linalg.norm(self._w[self._edges])) + 1e-12
        primal = float(np.linalg.norm(ends - z - self._u)) / size
        dual = float(np.linalg.norm(z - self._z)) / size
        self._z, self._u, self.solution = z, ends - z, self._w.copy()
        self.rounds += 1
        self.residuals.append((primal, dual))
        self.converged = max(primal, dual) <= self.tolerance
        self.done = self.converged or self.rounds >= self.max_rounds

    def clusters(self) -> Ints:
        """A label for each node, shared by nodes that the penalty has fused."""
        j, k = self._edges[self._fused].T
        graph = sparse.coo_array((np.ones(len(j)), (j, k)), shape=(len(self._w),) * 2)
        return np.asarray(connected_components(graph, directed=False)[1], dtype=np.intp)
