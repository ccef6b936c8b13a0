from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks import lasso_rounds
from benchmarks.lasso_problems import awkward, public
from benchmarks.lasso_rounds import wstep
from fleetfit_core.learning.lasso.admm import Consensus

PROBLEM = awkward(4, "hinge", lam=2.0)
NODES = len(PROBLEM.Xs)


@cache
def optimum(**changes):
    problem = replace(PROBLEM, **changes)
    return problem.objective(problem.solve())


def start(**settings):
    shape = NODES, PROBLEM.Xs[0].shape[1], 1
    consensus = Consensus(*shape, PROBLEM.edges, PROBLEM.weights, **settings)
    consensus.restart(PROBLEM.lam)
    return consensus


def finish(consensus, solver=None, link=lambda round, node, answer: answer):
    solver = solver or wstep(PROBLEM)
    while not consensus.done:
        answers = enumerate(solver.answer(consensus.steps()))
        consensus.absorb([link(consensus.rounds, node, answer) for node, answer in answers])
    return consensus


def excess(consensus, **changes):
    objective = replace(PROBLEM, **changes).objective(consensus.solution[..., 0])
    return objective / optimum(**changes) - 1


def test_the_residuals_bound_what_is_left_to_gain():
    consensus, solver = start(), wstep(PROBLEM)
    while not consensus.done:
        consensus.absorb(solver.answer(consensus.steps()))
        assert 1 - 1 / (1 + excess(consensus)) <= sum(consensus.residuals[-1]) + 1e-6
    assert consensus.converged
    assert len(consensus.residuals) == consensus.rounds < 25


def test_a_run_that_is_cut_short_says_so():
    consensus = finish(start(max_rounds=2))
    assert (consensus.rounds, consensus.converged) == (2, False)


def test_a_restart_is_warm_and_follows_a_new_lam_or_C():
    solver = wstep(PROBLEM)
    consensus = finish(start(), solver)
    cold = consensus.rounds
    consensus.restart(2.2)
    assert finish(consensus, solver).rounds < cold
    assert excess(consensus, lam=2.2) < 1e-3
    solver.C = 20.0
    consensus.restart(2.2)
    assert excess(finish(consensus, solver), lam=2.2, C=20.0) < 1e-3


def test_matrices_are_sent_ever_more_seldom():
    sent = []

    def link(round, node, answer):
        if node == 0 and answer.curvature is not None:
            sent.append(round + 1)
        return answer

    finish(start(tolerance=0.0, max_rounds=30), link=link)
    assert sent == [1, 3, 12]


@pytest.mark.parametrize("seed", range(3))
def test_lost_and_late_answers_cost_rounds_but_not_accuracy(seed):
    rng, earlier = np.random.default_rng(seed), {}

    def link(round, node, answer):
        late, earlier[node] = earlier.get(node), answer
        return rng.choice([answer, None, late], p=[0.8, 0.1, 0.1])

    consensus = finish(start(), link=link)
    assert consensus.converged
    assert excess(consensus) < 1e-3


def test_a_node_that_was_away_rejoins():
    consensus = finish(start(), link=lambda round, node, a: None if node == 1 and round < 5 else a)
    assert consensus.converged
    assert excess(consensus) < 1e-3


def test_the_run_ends_without_dead_nodes_and_the_rest_lose_little():
    consensus = finish(start(), link=lambda round, node, a: None if node < 2 and round > 2 else a)
    assert consensus.converged
    assert consensus.rounds < 30
    assert excess(consensus) < 0.03


def test_a_fleet_that_falls_silent_ends_the_run_unconverged():
    consensus = finish(start(), link=lambda *_: None)
    assert (consensus.rounds, consensus.converged) == (3, False)
    assert np.isfinite(consensus.residuals).all()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: replace(a, w=a.w[1:], gradient=a.gradient[1:], curvature=None),
        lambda a: replace(a, w=a.w + 1e300),
        lambda a: replace(a, w=a.w + 1e6),
        lambda a: replace(a, gradient=a.gradient + 1e300),
        lambda a: replace(a, cost=1e300),
        lambda a: replace(a, curvature=None),
        lambda a: replace(a, curvature=-a.curvature),
        lambda a: replace(a, curvature=a.curvature * 1e200),
    ],
)
def test_an_absurd_answer_counts_as_none(spoil):
    spoilt = finish(start(), link=lambda round, node, a: spoil(a) if node == 0 else a)
    silent = finish(start(), link=lambda round, node, a: None if node == 0 else a)
    np.testing.assert_array_equal(spoilt.solution, silent.solution)


@pytest.mark.parametrize("factor", [1e6, 1e12])
def test_a_broken_sensor_moves_other_nodes_no_more_than_its_edges_can(factor):
    sound = awkward(4, "epsilon_insensitive", lam=0.05)
    broken = replace(sound, Xs=[sound.Xs[0] * factor, *sound.Xs[1:]])
    broken = replace(broken, ys=[sound.ys[0][::-1] * factor, *sound.ys[1:]])
    consensus = start(max_rounds=25)
    consensus.restart(0.05)
    W = finish(consensus, wstep(broken)).solution[..., 0]
    np.testing.assert_allclose(W[1:-1], sound.solve()[1:-1], atol=0.2)


def test_it_needs_far_fewer_rounds_than_the_textbook(data):
    problem = replace(public("gas", seed=1), lam=10.0)
    goal = 1.001 * problem.objective(problem.solve())
    ours = lasso_rounds.rounds_to(goal, problem, lasso_rounds.ours(problem), 20)
    for rho, times in ((1.0, 10), (10.0, 2), (100.0, 2)):
        textbook = lasso_rounds.textbook(problem, rho)
        assert lasso_rounds.rounds_to(goal, problem, textbook, times * ours) == times * ours


def test_the_textbook_reaches_the_same_optimum():
    run = lasso_rounds.textbook(PROBLEM, 1.0)
    assert lasso_rounds.rounds_to(1.001 * optimum(), PROBLEM, run, 300) < 300
