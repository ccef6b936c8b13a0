"""The z-step: the proximal map of the graph's penalty, in a different metric at every node.

It is solved by Chambolle and Pock's primal-dual method, which costs no rounds, and time in
proportion to the edges. Two things keep it quick on unscaled features. It works in coordinates in
which the fleet's mean metric is the identity. And each edge's step is cut down to the curvature of
its own norm, so that an edge that has not fused does not hold its ends still.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fleetfit_core.learning.arrays import Floats, Ints

_RELAXATION = 1.7
_CHECK_EVERY = 5  # iterations
_BLOCK_CELLS = 1 << 14  # edges are taken in blocks that stay in the processor's cache
_OUTLIER = 1e3  # times the median node's metric, past which a node's share of the mean is capped


def mean_metric(M: Floats) -> Floats:
    """The mean of (nodes, p, p) metrics, which one broken sensor cannot swamp."""
    sizes = np.einsum("tii->t", M)
    shares = np.minimum(1.0, _OUTLIER * np.sort(sizes)[(len(M) - 1) // 2] / sizes)
    return np.tensordot(shares / len(M), M, axes=1)


class GraphProx:
    """Minimises Σ_t [½ z_tᵀM_t z_t − ⟨pull_t, z_t⟩] + lam Σ_(j,k) a_jk ‖z_j − z_k‖, warm.

    `z` is (nodes, p, k). Each edge has a force of norm at most lam·a, and `dual` (nodes, p, k) is
    their sum at each node. Nodes with one of the `labels` (nodes,) have fused. `solve` replaces
    arrays and never writes into them, so a shallow copy can go its own way.
    """

    def __init__(self, shape: tuple[int, int, int], edges: Ints, weights: Floats) -> None:
        nodes, p, k = shape
        self._edges, self._weights = edges, weights
        self._difference = sparse.csr_array(
            (np.tile([1.0, -1.0], len(edges)), edges.ravel(), 2 * np.arange(len(edges) + 1)),
            shape=(len(edges), nodes),
        )
        self._gather = self._difference.T.tocsr()
        self._touching = abs(self._gather)
        self.z: Floats = np.zeros(shape)
        self.dual: Floats = np.zeros(shape)
        self.labels: Ints = np.arange(nodes)
        self._forces: Floats = np.zeros((len(edges), p * k))
        self._stretch: Floats = np.zeros(len(edges))  # ‖z_j − z_k‖ / (lam·a), and 0 if fused
        self._slack = np.zeros(len(edges), dtype=np.bool_)  # the edges behind `labels`
        self._balance = 0.5  # of the edges' steps against the nodes'

    def lengths(self, z: Floats) -> float:
        """Σ a_jk ‖z_j − z_k‖."""
        apart = self._difference @ z.reshape(len(z), -1)
        return float(self._weights @ np.sqrt(np.vecdot(apart, apart)))

    def solve(self, M: Floats, pull: Floats, lam: float, tolerance: float, most: int) -> None:
        """Iterate until the duality gap is under `tolerance`, or about `most` times."""
        nodes, p, k = self.z.shape
        if not lam or not len(self._edges):
            self.z, self.dual = np.linalg.solve(M, pull).astype(np.float64), np.zeros(pull.shape)
            self._forces, self.labels = np.zeros(self._forces.shape), np.arange(nodes)
            self._slack = np.zeros_like(self._slack)
            return
        # An SVD of the factor keeps small eigenvalues that a direct decomposition would lose.
        axes, scales, _ = np.linalg.svd(np.linalg.cholesky(mean_metric(M)))
        shrink, grow = axes / scales, axes * scales
        z, forces = self._iterate(
            shrink.T @ M @ shrink,
            _turn(shrink.T, pull),
            _turn(grow.T, self.z),
            _turn(shrink.T, self._forces),
            np.repeat(scales**2, k),
            lam * self._weights,
            tolerance,
            most,
        )
        self.z, self._forces = _turn(shrink, z).reshape(nodes, p, k), _turn(grow, forces)
        self.dual = (self._gather @ self._forces).reshape(nodes, p, k)

    def _iterate(
        self,
        M: Floats,
        pull: Floats,
        z: Floats,
        forces: Floats,
        squares: Floats,
        radii: Floats,
        tolerance: float,
        most: int,
    ) -> tuple[Floats, Floats]:
        """The work of `solve`, in coordinates where a force's norm is √Σ squares·force²."""
        p = M.shape[1]
        inverse = np.asarray(np.linalg.inv(M), dtype=np.float64)
        sizes = np.abs(np.einsum("tii->t", M)) / p
        softer_end = 2 / (1 / sizes[self._edges]).sum(axis=1, keepdims=True)

        def gap(z: Floats, forces: Floats) -> float:
            apart, rest = self._difference @ z, _times(M, z) - pull + self._gather @ forces
            penalty = radii @ np.sqrt(apart**2 @ (1 / squares))
            return float(
                np.vdot(rest, _times(inverse, rest)) / 2 + penalty - np.vdot(apart, forces)
            )

        step = 1 + _BLOCK_CELLS // z.shape[1]
        parts = [slice(start, start + step) for start in range(0, len(forces), step)]
        spent, new_forces, self._stretch = 0, np.empty(forces.shape), self._stretch.copy()
        while True:
            # Step sizes change ever more seldom, so that the method still converges.
            sigma = 1 / (1 / (self._balance * softer_end) + self._stretch[:, None] * squares)
            tau, give = 2 * (self._touching @ sigma), sigma * squares
            solver = np.linalg.inv(M + tau[:, :: z.shape[1] // p, None] * np.eye(p))
            z_before, forces_before = z, forces.copy()
            # A change costs an inverse, which is worth p / 3 iterations or so.
            for _ in range(max(2, p // (3 * _CHECK_EVERY), spent // _CHECK_EVERY)):
                for _ in range(_CHECK_EVERY):
                    new_z = _times(solver, pull + tau * z - self._gather @ forces)
                    apart = self._difference @ (2 * new_z - z)
                    z = z + _RELAXATION * (new_z - z)
                    for part in parts:
                        wanted = forces[part] + sigma[part] * apart[part]
                        new_forces[part], self._stretch[part] = _limit(
                            wanted, self._stretch[part], radii[part], give[part], squares
                        )
                        forces[part] += _RELAXATION * (new_forces[part] - forces[part])
                spent += _CHECK_EVERY
                fused = self._fuse(new_z, sizes)
                left = gap(fused, new_forces)
                if left > tolerance and (unfused := gap(new_z, new_forces)) < left:
                    fused, left = new_z, unfused
                if left <= tolerance or spent >= most:
                    return fused, new_forces
            edges_moved = ((forces - forces_before) ** 2 / sigma).sum() + 1e-100
            nodes_moved = ((z - z_before) ** 2 * tau).sum() + 1e-100
            self._balance = np.clip(self._balance * (edges_moved / nodes_moved) ** 0.25, 1e-3, 1e2)

    def _fuse(self, z: Floats, sizes: Floats) -> Floats:
        """Label the clusters that slack edges join, and give each its mean of z."""
        if ((slack := self._stretch == 0) != self._slack).any():
            j, k = self._edges[slack].T
            joined = sparse.csr_array((np.ones(len(j)), (j, k)), shape=(len(z), len(z)))
            self.labels = connected_components(joined, directed=False)[1].astype(np.intp)
            self._slack = slack
        labels, means = self.labels, np.zeros(z.shape)
        np.add.at(means, labels, z * (sizes / np.bincount(labels, sizes)[labels])[:, None])
        return means[labels]


def _limit(
    wanted: Floats, stretch: Floats, radii: Floats, give: Floats, squares: Floats
) -> tuple[Floats, Floats]:
    """The nearest allowed forces, wanted / (1 + stretch·give), and the least stretch that serves.

    Newton's method finds it from the last one, as for a trust region.
    """
    for attempt in range(20):
        divisor = stretch[:, None] * give
        divisor += 1
        forces = wanted / divisor
        squared = forces * forces
        norms = np.sqrt(squared @ squares) + 1e-100
        excess = norms / radii - 1
        if attempt and np.where(stretch > 0, np.abs(excess), excess).max() < 0.01:
            break
        squared *= give
        squared /= divisor
        stretch = np.maximum(stretch + excess * norms**2 / (squared @ squares + 1e-200), 0.0)
    forces *= np.where((stretch > 0) | (excess > 0), radii / norms, 1.0)[:, None]
    return forces, stretch


def _times(matrices: Floats, x: Floats) -> Floats:
    """Each node's (p, p) matrix times its parameters, which lie flat as (nodes, p·k)."""
    return (matrices @ x.reshape(*matrices.shape[:2], -1)).reshape(x.shape)


def _turn(matrix: Floats, x: Floats) -> Floats:
    """One (p, p) matrix times each of many (p, k) parameters, as (many, p·k)."""
    turned = np.tensordot(x.reshape(len(x), len(matrix), -1), matrix, axes=(1, 1))
    return turned.mT.reshape(len(x), -1)
