"""Network-lasso problems, with an objective and an optimum that owe nothing to the solver."""

import argparse
import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from benchmarks import fleets
from fleetfit import NetworkLasso
from fleetfit_core.learning.arrays import Floats, Ints
from fleetfit_core.learning.lasso.losses import LossName

LOSSES: tuple[LossName, ...] = ("hinge", "epsilon_insensitive", "logistic")
PUBLIC = {"AReM": fleets.arem, "gas": fleets.gas, "UNSW-NB15": fleets.unsw}
LAMS = (0.1, 1.0, 10.0, 100.0)


def losses(loss: LossName, scores: cp.Expression, y: Floats, epsilon: float) -> cp.Expression:
    if loss == "hinge":
        return cp.pos(1 - cp.multiply(y, scores))
    if loss == "logistic":
        return cp.logistic(-cp.multiply(y, scores))
    return cp.pos(cp.abs(scores - y) - epsilon)


@dataclass(frozen=True)
class Problem:
    """ys are ±1 or real targets. Parameters W are (nodes, d + 1), intercept last."""

    Xs: list[Floats]
    ys: list[Floats]
    edges: Ints
    weights: Floats
    loss: LossName = "hinge"
    C: float = 1.0
    lam: float = 1.0
    epsilon: float = 0.1

    def fit(self) -> tuple[NetworkLasso, Floats]:
        model = NetworkLasso(self.loss, self.C, self.lam, epsilon=self.epsilon)
        model.fit(self.Xs, self.ys, self.edges, self.weights)
        return model, np.column_stack([model.coef_, model.intercept_])

    def objective(self, W: Floats) -> float:
        scores = np.concatenate([X @ w[:-1] + w[-1] for X, w in zip(self.Xs, W, strict=True)])
        return float(self._objective(cp.Constant(W), cp.Constant(scores)).value)

    def solve(self, **settings: float) -> Floats:
        """The pooled problem's W, by CVXPY with Clarabel."""
        W = cp.Variable((len(self.Xs), self.Xs[0].shape[1] + 1))
        rows = sparse.block_diag([np.column_stack([X, np.ones(len(X))]) for X in self.Xs], "csr")
        pooled = cp.Problem(cp.Minimize(self._objective(W, rows @ cp.vec(W, order="C"))))
        with warnings.catch_warnings(action="ignore"):  # callers judge W by its objective
            pooled.solve(cp.CLARABEL, **settings)
        return W.value

    def _objective(self, W: cp.Expression, scores: cp.Expression) -> cp.Expression:
        loss = cp.sum(losses(self.loss, scores, np.concatenate(self.ys), self.epsilon))
        apart = cp.norm(W[self.edges[:, 0]] - W[self.edges[:, 1]], axis=1)
        return cp.sum_squares(W[:, :-1]) / 2 + self.C * loss + self.lam * self.weights @ apart


def options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sets", nargs="+", choices=PUBLIC, default=PUBLIC)
    parser.add_argument("--lams", nargs="+", type=float, default=LAMS)
    return parser


def public(name: str, seed: int) -> Problem:
    """100 nodes' standardised training rows, each joined to its five nearest in a random layout."""
    train = [rows for rows, _ in PUBLIC[name](seed).values()]
    pooled = np.concatenate([rows.X for rows in train])
    centre, scale = pooled.mean(axis=0), pooled.std(axis=0)
    places = np.random.default_rng(seed).random((len(train), 2))
    near = KDTree(places).query(places, 6)[1]
    pairs = np.column_stack([np.repeat(near[:, 0], 5), near[:, 1:].ravel()])
    edges = np.unique(np.sort(pairs, axis=1), axis=0)
    Xs = [(rows.X - centre) / np.where(scale > 0, scale, 1.0) for rows in train]
    return Problem(Xs, [2 * rows.y - 1 for rows in train], edges, np.ones(len(edges)))


def awkward(seed: int, loss: LossName, lam: float, C: float = 1.0) -> Problem:
    """A small fleet in three groups, on a broken chain with a few chords.

    Features are standard, quantised, scaled from 0.01 to 1,000, or far from zero. The last node has
    no rows, and in classification the one before it has one class.
    """
    rng = np.random.default_rng(seed)
    nodes, d = int(rng.integers(6, 16)), int(rng.integers(2, 9))
    scale = 10 ** rng.uniform(-2, 3, d) if seed % 4 == 2 else np.ones(d)
    offset = rng.choice([0, 10, 100], d) if seed % 4 == 3 else np.zeros(d)
    groups = rng.normal(size=(3, d + 1))
    Xs, ys = [], []
    for node, n in enumerate([*rng.integers(10, 80, nodes - 1), 0]):
        X, w = rng.normal(size=(n, d)).round(0 if seed % 4 == 1 else 8), groups[3 * node // nodes]
        scores = X @ w[:-1] + w[-1] + rng.normal(scale=0.7, size=n)
        signs = np.where((scores > 0) | (node == nodes - 2), 1.0, -1.0)
        Xs.append(X * scale + offset)
        ys.append(20 + 3 * scores if loss == "epsilon_insensitive" else signs)
    chain = [(j, j + 1) for j in range(nodes - 1) if j != 2]
    chords = [rng.choice(nodes, 2, replace=False) for _ in range(nodes)]
    edges = np.unique(np.sort([*chain, *chords], axis=1), axis=0)
    return Problem(Xs, ys, edges, rng.uniform(0.5, 2, len(edges)), loss, C, lam)
