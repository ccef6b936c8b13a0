from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from benchmarks.lasso_problems import LOSSES, losses
from fleetfit_core.errors import DataError
from fleetfit_core.learning.lasso.rounds import Answer, Step, metric
from fleetfit_core.learning.lasso.wstep import WStep


def rows(rng, n, d, loss):
    X = rng.normal(size=(n, d)).round(1) * np.geomspace(0.1, 100, d)
    y = X[:, :1] * 10 + rng.normal(size=(n, 1))
    return X, y if loss == "epsilon_insensitive" else np.sign(y), rng.uniform(0.5, 3, n)


def solver(nodes, loss, C=2.0):
    return WStep(*zip(*nodes, strict=True), loss, C, 0.2)


def step(rng, d, **changes):
    z, dual, anchor = rng.normal(scale=0.02, size=(3, d + 1, 1))
    return replace(Step(7, z, 50 * dual, anchor, 0.1, 1.0, 0.5, False), **changes)


def unpacked(upper, p):
    H = np.zeros((p, p))
    H[np.triu_indices(p)] = H.T[np.triu_indices(p)] = upper
    return H


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("n", "d"), [(3, 8), (60, 3), (250, 20)])
def test_a_warm_answer_is_cvxpys_minimiser(loss, n, d):
    rng = np.random.default_rng(n)
    X, Y, weights = node = rows(rng, n, d, loss)
    wstep = solver([node], loss)
    [first] = wstep.answer([step(rng, d, describe=True)])
    asked = step(rng, d, anchor=first.w)
    [answer] = wstep.answer([asked])

    [M] = metric(unpacked(first.curvature, d + 1)[None], *np.array([[0.1], [1.0], [0.5]]))
    w, z = cp.Variable(d + 1), asked.z[:, 0]
    cost = cp.sum_squares(w[:-1]) / 2 + 2 * weights @ losses(loss, X @ w[:-1] + w[-1], Y[:, 0], 0.2)
    total = cost + asked.dual[:, 0] @ w + cp.quad_form(w - z, cp.psd_wrap(M)) / 2
    best = cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)
    w.value = answer.w[:, 0]
    assert total.value == pytest.approx(best, rel=1e-6, abs=1e-6)
    assert (answer.round, answer.curvature) == (7, None)
    assert answer.cost == pytest.approx(cost.value)
    w.value = z
    assert answer.cost_at_z == pytest.approx(cost.value)
    assert answer.cost_at_z >= answer.cost + np.vdot(answer.gradient, asked.z - answer.w)


@pytest.mark.parametrize("loss", LOSSES)
def test_an_answer_depends_only_on_the_step_and_the_nodes_rows(loss):
    rng = np.random.default_rng(1)
    nodes = [rows(rng, n, 4, loss) for n in (300, 0, 1, 40, 35, 310)]
    nodes[3][1][:] = 1.0
    seasoned = solver(nodes, loss, C=0.3)
    seasoned.answer([step(rng, 4, describe=True) for _ in nodes])
    seasoned.answer([step(rng, 4, z=np.full((5, 1), 1e30)) for _ in nodes])
    seasoned.C = 2.0
    steps = [step(rng, 4) for _ in nodes]
    for node, asked, warm in zip(nodes, steps, seasoned.answer(steps), strict=True):
        [restarted] = solver([node], loss).answer([asked])
        np.testing.assert_allclose(warm.w, restarted.w, atol=2e-3)


def test_rows_that_all_lie_on_the_margin_are_solved_exactly():
    # No line separates a rare class from the middle of a common one, so the best w is zero.
    common = np.random.default_rng(0).normal(size=(200, 3)).round()
    X, Y = np.vstack([common, common[:30]]), np.repeat([[-1.0], [1.0]], [200, 30], axis=0)
    zero = np.zeros((4, 1))
    wstep = solver([(X, Y, np.ones(230))], "hinge", C=1.0)
    [answer] = wstep.answer([Step(0, zero, zero, zero, 1e-6, 1e-6, 1e-6, False)])
    np.testing.assert_allclose(answer.w[:, 0], [0, 0, 0, -1], atol=1e-5)
    assert answer.cost == pytest.approx(60)


@pytest.mark.parametrize("z", [np.zeros((3, 1)), np.zeros((5, 2)), np.full((5, 1), 1e200)])
def test_a_step_that_does_not_fit_is_refused(z):
    rng = np.random.default_rng(0)
    with pytest.raises(DataError):
        solver([rows(rng, 9, 4, "hinge")], "hinge").answer([Step(0, z, z, z, 1, 1, 1, False)])


def test_malformed_records_cannot_be_made():
    w = np.zeros((3, 1))
    for make in (
        lambda: Step(0, w, w[:2], w, 1, 1, 1, False),
        lambda: Step(0, w, w, w, 0, 1, 1, False),
        lambda: Answer(0, w * np.nan, w, 1, 1, 1),
        lambda: Answer(0, w, w, -1, 1, 1),
        lambda: Answer(0, w, w, 1, 1, 1, np.zeros(9)),
    ):
        with pytest.raises(DataError):
            make()
