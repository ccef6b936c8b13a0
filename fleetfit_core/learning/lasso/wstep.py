"""The nodes' side of a round: the exact w-step, for one node or for a whole fleet at once."""

from collections.abc import Iterator, Sequence

import numpy as np

from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.lasso.losses import Loss, LossName, make_loss
from fleetfit_core.learning.lasso.rounds import Answer, Step, metric

_BLOCK_CELLS = 1 << 19  # 4 MB of rows are solved together, to stay within the processor's cache
_LARGEST = 1e60  # of a step's values, whose products must stay finite
_LARGEST_START = 1e7


class WStep:
    """Answers steps for a batch of nodes, each warm from its last answer.

    Xs: (n, d) each. Ys: (n, k), ±1 or real targets. sample_weights: (n,). A node may have no rows.
    `C` may be assigned between runs.
    """

    def __init__(
        self,
        Xs: Sequence[Floats],
        Ys: Sequence[Floats],
        sample_weights: Sequence[Floats],
        loss: LossName,
        C: float,
        epsilon: float,
    ) -> None:
        self.C = C
        self._nodes = len(Xs)
        self._shape = Xs[0].shape[1] + 1, Ys[0].shape[1]
        self._blocks = [
            (
                nodes,
                _Block(
                    [(Xs[t], Ys[t], sample_weights[t]) for t in nodes], make_loss(loss, epsilon)
                ),
            )
            for nodes in _alike([len(X) for X in Xs], self._shape[0])
        ]

    def answer(self, steps: Sequence[Step]) -> list[Answer]:
        """One answer for each node's step. It depends only on that step and the node's rows."""
        if len(steps) != self._nodes or any(step.z.shape != self._shape for step in steps):
            raise DataError(f"expected {self._nodes} steps with parameters of shape {self._shape}")
        answers: dict[int, Answer] = {}
        for nodes, block in self._blocks:
            answers.update(zip(nodes, block.answer([steps[t] for t in nodes], self.C), strict=True))
        return [answers[t] for t in range(self._nodes)]


def _alike(rows: list[int], width: int) -> Iterator[list[int]]:
    """Group nodes by their number of rows, so that padding them to one length wastes little."""
    group: list[int] = []
    for node in sorted(range(len(rows)), key=rows.__getitem__):
        cells = (len(group) + 1) * max(rows[node], width) * width
        if group and (rows[node] > 1.5 * rows[group[0]] + 50 or cells > _BLOCK_CELLS):
            yield group
            group = []
        group.append(node)
    yield group


class _Block:
    """Nodes padded to one length with rows that weigh nothing. Parameters are (nodes, p, k)."""

    def __init__(self, nodes: list[tuple[Floats, Floats, Floats]], loss: Loss) -> None:
        count, longest = len(nodes), max(len(nodes[-1][0]), 1)
        p, k = nodes[0][0].shape[1] + 1, nodes[0][1].shape[1]
        self._loss = loss
        self._X = np.zeros((count, longest, p))
        self._Y = np.ones((k, count, longest))
        self._weights = np.zeros((count, longest))
        for t, (X, Y, weights) in enumerate(nodes):
            self._X[t, : len(X), :-1], self._X[t, : len(X), -1] = X, 1.0
            self._Y[:, t, : len(X)], self._weights[t, : len(X)] = Y.T, weights
        self._ridge = np.diag(np.append(np.ones(p - 1), 0.0))
        self._w: Floats = np.zeros((count, p, k))
        self._duals = np.zeros(self._Y.shape)
        self._anchor = self._w
        self._anchored = self._curvature(self._anchor)

    def answer(self, steps: list[Step], C: float) -> list[Answer]:
        given = np.array([(s.z, s.dual, s.anchor) for s in steps])
        factors = np.array([(s.rho, s.ridge, s.level) for s in steps])
        if max(np.abs(given).max(), factors.max()) > _LARGEST:
            raise DataError(f"a step holds a value past {_LARGEST:g}")
        (z, dual, anchor), (rho, ridge, level) = given.swapaxes(0, 1), factors.T
        if (anchor != self._anchor).any():
            self._anchor, self._anchored = anchor, self._curvature(anchor)
        M = metric(self._anchored, C * rho, ridge, level)
        w = self._minimise(M, z, dual, C * self._weights)
        gradient = M @ (z - w) - dual

        sizes = np.abs(self._duals)
        forces = sizes * self._weights
        strain = np.vecdot(forces, sizes).sum(axis=0) / (forces.sum(axis=(0, 2)) + 1e-300)
        numbers = np.array([self._cost(w, C), self._cost(z, C), strain]).T.tolist()
        curvatures: list[Floats | None] = [None] * len(steps)
        if any(step.describe for step in steps):
            self._anchor, self._anchored = w.copy(), self._curvature(w)
            upper = C * self._anchored[:, np.tri(z.shape[1], dtype=np.bool_).T]
            curvatures = [H if s.describe else None for H, s in zip(upper, steps, strict=True)]
        return [
            Answer(steps[t].round, w[t], gradient[t], cost, cost_at_z, strain, curvatures[t])
            for t, (cost, cost_at_z, strain) in enumerate(numbers)
        ]

    def _minimise(self, M: Floats, z: Floats, dual: Floats, c: Floats) -> Floats:
        """Solve in the coordinates u = Lᵀw, in which the step's whole quadratic is ½‖u − v‖²."""
        L = np.linalg.cholesky(M + self._ridge)
        whiten = np.linalg.inv(L)
        v, u = whiten @ (M @ z - dual), L.mT @ self._w
        for j, y in enumerate(self._Y):
            u[..., j], self._duals[j] = self._loss.minimise(
                self._X @ whiten.mT, y, c, v[..., j], u[..., j], self._duals[j]
            )
        w = whiten.mT @ u
        # Starting from the answer to an absurd step would cost the next one its precision.
        self._w = np.where(np.abs(w) < _LARGEST_START, w, 0.0)
        return np.asarray(w)

    def _scores(self, w: Floats) -> Floats:
        return (self._X @ w).transpose(2, 0, 1)

    def _cost(self, w: Floats, C: float) -> Floats:
        loss = np.vecdot(self._loss.value(self._scores(w), self._Y), self._weights).sum(axis=0)
        return np.asarray(C * loss + 0.5 * (w[:, :-1] ** 2).sum(axis=(1, 2)))

    def _curvature(self, w: Floats) -> Floats:
        """(nodes, p, p) at C = 1. The outputs share their mean, so that it stays one matrix."""
        pairs = zip(self._scores(w), self._Y, strict=True)
        bend = np.mean([self._loss.bend(s, y, self._weights) for s, y in pairs], axis=0)
        rows = self._X * np.sqrt(self._weights * bend)[..., None]
        return np.asarray(rows.mT @ rows)
