"""The coordinator's side of a round: the z- and u-steps, and the decision to stop.

The split is w_t = z_t. Nodes hold their costs f_t(w_t), and the coordinator holds the whole graph's
penalty on z, so one round carries news across the graph and not just along one edge.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np

from fleetfit_core.learning.arrays import Bools, Floats, Ints
from fleetfit_core.learning.lasso.penalties import Penalties
from fleetfit_core.learning.lasso.prox import GraphProx
from fleetfit_core.learning.lasso.rounds import Answer, Step

TOLERANCE = 5e-4
MAX_ROUNDS = 500

_RELAXATION = 1.6
_PATIENCE = 3  # rounds in a row that a node may miss before the run stops waiting for it
_ABSURD = 1e40
_OUTLIER = 30.0  # times the median node's worst cost, past which a cost does not loosen the stop
_Z_ITERATIONS = 100
_BOUND_ITERATIONS = 30


class Consensus:
    """Call `restart`, then `steps` and `absorb` in turn until `done`.

    `edges` (E, 2) are distinct pairs of nodes, with positive `weights` (E,). `solution` is
    (nodes, columns + 1, outputs). `residuals` has the primal and the dual residual of each round
    of this run, as shares of the objective. Their sum is the duality gap, and the run has
    `converged` once that is within `tolerance`.
    """

    def __init__(
        self,
        nodes: int,
        columns: int,
        outputs: int,
        edges: Ints,
        weights: Floats,
        tolerance: float = TOLERANCE,
        max_rounds: int = MAX_ROUNDS,
    ) -> None:
        self.tolerance, self.max_rounds = tolerance, max_rounds
        self._edges = edges
        shape = nodes, columns + 1, outputs
        degrees = np.bincount(edges.ravel(), np.repeat(weights, 2), nodes).astype(np.float64)
        self._prox, self._penalties = GraphProx(shape, edges, weights), Penalties(shape, degrees)
        self.solution: Floats = np.zeros(shape)
        self._labels = self._prox.labels
        self._w, self._gradient = np.zeros(shape), np.zeros(shape)
        self._cost, self._worst_cost, self._strain = np.zeros((3, nodes))
        self._missed = np.zeros(nodes, dtype=np.intp)
        self._number = 0  # of this round, counted over all runs so that no late answer fits
        self._next_description = 3
        self._scale = 0.0
        self.restart(0.0)

    def restart(self, lam: float) -> None:
        """Begin a run at `lam`, warm from the last. Call it too when C or the rows change."""
        self._lam = lam
        self.residuals: list[tuple[float, float]] = []
        self.done = self.converged = self._prepared = False
        self._heard = np.zeros(len(self._w), dtype=np.bool_)  # in this run
        self._in_step = self._heard.copy()  # the last answer was to the present z and penalty
        self._gap = self._scale

    @property
    def rounds(self) -> int:
        """Of this run."""
        return len(self.residuals)

    @property
    def fused(self) -> bool:
        """Whether every edge lies within a cluster, so that a larger lam would change nothing."""
        ends = self._labels[self._edges]
        return bool((ends[:, 0] == ends[:, 1]).all())

    @property
    def gone(self) -> Bools:
        """(nodes,) which nodes the run has stopped waiting for."""
        return self._missed >= _PATIENCE

    def clusters(self) -> Ints:
        """(nodes,) labels from 0. Nodes that have fused share one, and share their model."""
        return self._labels

    def steps(self) -> list[Step]:
        """This round's step for each node."""
        self._prepare()
        prox, own = self._prox, self._penalties
        factors = np.column_stack([own.rho, own.ridge, own.level]).tolist()
        return [
            Step(self._number, z, dual, anchor, rho, ridge, level, describe)
            for z, dual, anchor, (rho, ridge, level), describe in zip(
                prox.z, prox.dual, own.anchor.copy(), factors, own.wanted.tolist(), strict=True
            )
        ]

    def absorb(self, answers: Sequence[Answer | None]) -> None:
        """End the round. A node with no usable answer is carried on its last, and may rejoin."""
        self._prepare()
        penalties, described = self._penalties, self._penalties.known.copy()
        fresh, cost_at_z = self._take(answers)
        self._missed = np.where(fresh, 0, self._missed + 1)
        self._heard |= fresh
        self._in_step = fresh & described
        if fresh.any():
            penalties.note_strain(float(self._strain[self._heard].mean()))

        primal, dual = self._measure(fresh, cost_at_z)
        if self._in_step.any():
            penalties.balance(primal, dual, self._in_step, self.rounds)
        accounted = fresh.any() and (self._heard | self.gone).all()
        self.converged = bool(accounted and sum(self.residuals[-1]) <= self.tolerance)
        self.done = self.converged or self.rounds >= self.max_rounds or bool(self.gone.all())

        self._prepared = False
        self._number += 1
        if self._number + 1 == self._next_description:
            # A matrix costs as many bytes as several rounds, so it is asked for ever more seldom.
            penalties.wanted[:] = True
            self._next_description *= 4

    def _prepare(self) -> None:
        """The z- and u-steps, which wait until another round is known to be needed."""
        if self._prepared:
            return
        self._prepared = True
        self._penalties.update(self._lam)
        if not self._penalties.known.any():
            return
        prox, M = self._prox, self._penalties.matrix
        # Over-relaxed ADMM, in terms that stay true when M changes. At a share of 1, a node counts
        # as the quadratic through its last answer, which is how a silent one is carried.
        share = np.where(self._in_step, _RELAXATION / 2, 1.0)[:, None, None]
        pull = M @ (share * self._w + (1 - share) * prox.z)
        pull += (1 - share) * prox.dual - share * self._gradient
        prox.solve(M, pull, self._lam, 0.03 * min(self._gap, 0.1 * self._scale), _Z_ITERATIONS)

    def _take(self, answers: Sequence[Answer | None]) -> tuple[Bools, Floats]:
        """Keep the usable answers. Gives which nodes sent one, and each node's cost at z."""
        penalties, described = self._penalties, self._penalties.known.copy()
        fresh, reported = np.zeros(len(self._w), dtype=np.bool_), np.zeros(len(self._w))
        for node, answer in enumerate(answers):
            if answer is None or not self._accept(node, answer):
                continue
            fresh[node], reported[node] = True, answer.cost_at_z
            self._w[node], self._gradient[node] = answer.w, answer.gradient
            self._cost[node], self._strain[node] = answer.cost, min(answer.strain, 1.0)
            described[node] &= answer.curvature is None
        self._worst_cost = np.maximum(self._worst_cost, reported)

        apart = self._prox.z - self._w
        spring = penalties.matrix @ apart
        # A gradient that does not balance the step shows that the node's C or rows have changed.
        force = self._gradient + self._prox.dual
        allowed = 0.25 * _dot(spring, spring) + 1e-18 * _dot(self._gradient, self._gradient)
        penalties.wanted |= fresh & described & (_dot(force - spring, force - spring) > allowed)
        carried = self._cost + _dot(self._gradient + spring / 2, apart)
        return fresh, np.where(fresh, reported, carried)

    def _accept(self, node: int, answer: Answer) -> bool:
        if answer.round != self._number or answer.w.shape != self._w.shape[1:]:
            return False
        squares = [
            float(np.vdot(each, each)) for each in (answer.w[:-1], answer.w, answer.gradient)
        ]
        if max(answer.cost, answer.cost_at_z, *squares) > _ABSURD:
            return False
        if squares[0] > 2.001 * answer.cost + 1e-12:
            return False  # a cost includes ½‖w‖²
        if answer.curvature is None:
            return bool(self._penalties.known[node])
        return np.abs(answer.curvature).max() <= _ABSURD and self._penalties.describe(
            node, answer.w, answer.curvature
        )

    def _measure(self, fresh: Bools, cost_at_z: Floats) -> tuple[Floats, Floats]:
        """Set the solution and the residuals. Gives each node's part in both, as (nodes,)."""
        prox, w, gradient = self._prox, self._w, self._gradient
        objective = self._choose_solution(fresh, cost_at_z)
        worst = self._worst_cost[self._worst_cost > 0]
        ordinary = self._cost <= _OUTLIER * (np.median(worst) if len(worst) else 0.0)
        self._scale = min(abs(objective), 10 * float(self._cost[ordinary].sum())) + 1e-9

        # Each cost lies above its tangent at w plus its least curvature. The graph's prox over
        # those quadratics therefore bounds the optimum from below, however roughly it is solved.
        least = self._penalties.least(self._strain)
        least[self.gone] = self._penalties.matrix[self.gone]
        duals = [prox.dual]
        if self._in_step.any():
            bound = copy(prox)
            accuracy = 0.1 * max(self.tolerance * self._scale, min(self._gap, 0.1 * self._scale))
            bound.solve(least, least @ w - gradient, self._lam, accuracy, _BOUND_ITERATIONS)
            duals.append(bound.dual)
        forces = gradient + np.array(duals)
        moves = np.split(np.linalg.solve(least, np.concatenate(forces, axis=2)), len(duals), axis=2)
        unbalanced = [np.abs(_dot(f, move)) / 2 for f, move in zip(forces, moves, strict=True)]
        lower = max(
            float((self._cost + _dot(dual, w) - part).sum())
            for dual, part in zip(duals, unbalanced, strict=True)
        )
        self._gap = abs(objective - lower)

        # The primal residual is what it costs a node to stand at z and not at its own w.
        primal = np.maximum(cost_at_z - self._cost - _dot(gradient, prox.z - w), 0.0)
        primal_part = min(float(primal.sum()), self._gap)
        self.residuals.append((primal_part / self._scale, (self._gap - primal_part) / self._scale))
        return primal, unbalanced[-1]

    def _choose_solution(self, fresh: Bools, cost_at_z: Floats) -> float:
        """z, or z with each lone node's own w, which lies exactly on its kinks. Gives its value."""
        prox = self._prox
        alone = fresh & (np.bincount(prox.labels)[prox.labels] == 1)
        mixed = np.where(alone[:, None, None], self._w, prox.z)
        objective, self.solution = min(
            (np.where(alone, self._cost, cost_at_z).sum() + self._lam * prox.lengths(mixed), mixed),
            (cost_at_z.sum() + self._lam * prox.lengths(prox.z), prox.z),
            key=lambda choice: choice[0],
        )
        self._labels = prox.labels
        return float(objective)


def _dot(a: Floats, b: Floats) -> Floats:
    """(nodes,) inner products of (nodes, p, k) arrays."""
    return np.asarray(np.einsum("tpk,tpk->t", a, b))
