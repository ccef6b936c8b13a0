import cvxpy as cp
import numpy as np
import pytest

from fleetfit_core.errors import DataError
from fleetfit_core.learning.mocha.central import Mocha, graph_omega
from fleetfit_core.learning.mocha.local import DualAscent, Subproblem

NODES, D, EPSILON, LAM = 6, 4, 0.2, 0.02
EDGES = np.array([[0, 1], [1, 2], [3, 4], [4, 5], [2, 3]])
OMEGA = graph_omega(NODES, EDGES, np.array([1.0, 0.5, 1.0, 2.0, 0.1]))
LOSSES = ["hinge", "epsilon_insensitive", "logistic"]


def problem(loss, outputs=1, seed=0):
    """Two groups of three nodes. The last node of a classifier has one class only."""
    rng = np.random.default_rng(seed)
    truths = rng.normal(size=(2, D, outputs))
    nodes = []
    for t in range(NODES):
        X = rng.normal(size=(rng.integers(15, 40), D))
        Y = X @ truths[t // 3] + 0.5 * rng.normal(size=(len(X), outputs))
        if loss != "epsilon_insensitive":
            Y = np.sign(Y) if t < NODES - 1 else np.ones(Y.shape)
        nodes.append((X, Y, rng.uniform(0.5, 2, len(X))))
    return nodes


def mean_losses(nodes, loss, weights):
    total = 0
    for (X, Y, c), w in zip(nodes, weights, strict=True):
        scores = np.column_stack([X, np.ones(len(X))]) @ w
        each = {
            "hinge": cp.pos(1 - cp.multiply(Y, scores)),
            "logistic": cp.logistic(-cp.multiply(Y, scores)),
            "epsilon_insensitive": cp.pos(cp.abs(Y - scores) - EPSILON),
        }[loss]
        total += cp.sum(c @ each) / c.sum()
    return total


def excess(nodes, loss, solution):
    """How far the objective at `solution` is above CVXPY's optimum, as a share of it."""
    W = cp.Variable((NODES, solution[0].size))
    root = np.linalg.cholesky(OMEGA * np.trace(np.linalg.inv(OMEGA))).T
    weights = [cp.reshape(W[t], solution[0].shape, order="C") for t in range(NODES)]
    objective = mean_losses(nodes, loss, weights) + LAM / 2 * cp.sum_squares(root @ W)
    best = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL, canon_backend="SCIPY")
    W.value = solution.reshape(NODES, -1)
    return objective.value / best - 1


def solve(mocha, nodes, loss, answer=lambda round, t, solver, step: solver.answer(step), lam=LAM):
    solvers = [DualAscent(*node, loss, EPSILON) for node in nodes]
    mocha.restart(lam)
    for round in range(3000):
        steps = mocha.steps()
        mocha.absorb([answer(round, t, solvers[t], steps[t]) for t in range(NODES)])
        if mocha.converged:
            return mocha.solution
    pytest.fail(f"the gap is still {mocha.gap}")


@pytest.mark.parametrize(("loss", "outputs"), [*((loss, 1) for loss in LOSSES), ("hinge", 3)])
def test_a_fixed_omega_closes_the_gap_at_cvxpys_optimum(loss, outputs):
    nodes, mocha = problem(loss, outputs), Mocha(NODES, (D + 1, outputs), OMEGA)
    solution = solve(mocha, nodes, loss)
    assert np.abs(solution).max() > 0.3
    assert -1e-6 < excess(nodes, loss, solution) <= mocha.gap * 1.01 <= 1.01e-3


def test_partial_work_lost_answers_and_a_restart_reach_the_same_optimum():
    nodes, rng = problem("hinge"), np.random.default_rng(1)

    def unreliable(round, t, solver, step):
        if (round, t) == (15, 2):
            solver.__init__(*nodes[t], "hinge")
        tired = Subproblem(step.weights, step.held, step.stride, rng.uniform(0, 0.5))
        answer = solver.answer(tired)
        return answer if rng.random() > 0.3 else None

    solution = solve(Mocha(NODES, (D + 1, 1), OMEGA, tolerance=3e-4), nodes, "hinge", unreliable)
    assert excess(nodes, "hinge", solution) < 1e-3


def test_the_gap_stays_a_true_bound_after_a_warm_restart():
    nodes, mocha = problem("logistic"), Mocha(NODES, (D + 1, 1), OMEGA)
    solve(mocha, nodes, "logistic", lam=10 * LAM)
    solution = solve(mocha, nodes, "logistic")
    assert excess(nodes, "logistic", solution) <= mocha.gap * 1.01


def test_a_learnt_omega_minimises_the_squared_trace_norm():
    # The best Ω⁻¹ of trace 1 turns tr(W Ω Wᵀ) into the square of W's nuclear norm.
    nodes = problem("logistic")
    solution = solve(Mocha(NODES, (D + 1, 1)), nodes, "logistic")
    W = cp.Variable((NODES, D + 1))
    losses = mean_losses(nodes, "logistic", [W[t : t + 1].T for t in range(NODES)])
    objective = losses + LAM / 2 * cp.square(cp.normNuc(W))
    best = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    W.value = solution[..., 0]
    assert objective.value == pytest.approx(best, rel=0.01)


def test_a_subproblem_of_the_wrong_width_is_refused():
    solver = DualAscent(*problem("hinge")[0], "hinge")
    with pytest.raises(DataError, match="shape"):
        solver.answer(Subproblem(np.zeros((2, 1)), np.zeros((2, 1)), 1.0, 1.0))
