"""Rounds to within 0.1% of the optimum from a cold start, beside textbook ADMM.

python -m benchmarks.lasso_rounds [--seed N] [--sets SET ...] [--lams LAM ...] [--cap N]
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.lasso_problems import Problem, options, public
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.lasso.admm import MAX_ROUNDS, TOLERANCE, Consensus
from fleetfit_core.learning.lasso.rounds import Step
from fleetfit_core.learning.lasso.wstep import WStep


def wstep(problem: Problem) -> WStep:
    Ys, weights = [y[:, None] for y in problem.ys], [np.ones(len(y)) for y in problem.ys]
    return WStep(problem.Xs, Ys, weights, problem.loss, problem.C, problem.epsilon)


def textbook(problem: Problem, rho: float) -> Iterator[Floats]:
    """Each round's W under Algorithm 2 of the paper, with a z and a u at each end of each edge."""
    nodes, solver = len(problem.Xs), wstep(problem)
    degrees = np.bincount(problem.edges.ravel(), minlength=nodes)
    zero = np.zeros((problem.Xs[0].shape[1] + 1, 1))
    z, u = np.zeros((2, len(problem.edges), 2, len(zero)))
    while True:
        totals = np.zeros((nodes, len(zero)))
        np.add.at(totals, problem.edges, z - u)
        # With no share of the curvature, a step's penalty is the textbook's (rho/2)·Σ‖w − z + u‖².
        steps = [
            Step(0, total[:, None] / degree, zero, zero, 1e-30, rho * degree, rho * degree, False)
            for total, degree in zip(totals, degrees, strict=True)
        ]
        W = np.array([answer.w[:, 0] for answer in solver.answer(steps)])
        yield W
        ends = W[problem.edges] + u
        apart = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) + 1e-300
        theta = np.maximum(1 - problem.lam * problem.weights / (rho * apart), 0.5)[:, None, None]
        z = theta * ends + (1 - theta) * ends[:, ::-1]
        u = ends - z


def ours(problem: Problem, tolerance: float = TOLERANCE) -> Iterator[Floats]:
    """Each round's W, until the run stops by itself."""
    solver = wstep(problem)
    consensus = Consensus(
        len(problem.Xs), problem.Xs[0].shape[1], 1, problem.edges, problem.weights, tolerance
    )
    consensus.restart(problem.lam)
    while not consensus.done:
        consensus.absorb(solver.answer(consensus.steps()))
        yield consensus.solution[..., 0]


def rounds_to(goal: float, problem: Problem, run: Iterator[Floats], cap: int) -> int:
    for rounds, W in enumerate(itertools.islice(run, cap), 1):
        if problem.objective(W) <= goal:
            return rounds
    return cap


def compare(problem: Problem, cap: int) -> tuple[list[int], float]:
    """Rounds for ours, its own stop, the textbook at rho = 1 and at its best; and that best rho."""
    # Clarabel needs minutes for UNSW-NB15. The duality gap vouches for this optimum instead.
    goal = 1.001 * min(map(problem.objective, ours(problem, 2e-5)))
    solutions = list(ours(problem))
    plain = rounds_to(goal, problem, textbook(problem, 1.0), cap)
    best, best_rho = plain, 1.0
    # The likeliest go first, as each run is stopped once it can no longer win.
    for rho in problem.lam * 10.0 ** np.array([0, -1, 1, -2, 2]):
        if rho != 1 and (rounds := rounds_to(goal, problem, textbook(problem, rho), best)) < best:
            best, best_rho = rounds, rho
    return [
        rounds_to(goal, problem, iter(solutions), MAX_ROUNDS),
        len(solutions),
        plain,
        best,
    ], best_rho


def main() -> None:
    parser = options()
    parser.add_argument("--cap", type=int, default=1000, help="most rounds of a textbook run")
    chosen = parser.parse_args()
    print("set | lam | ours | ours, to its own stop | textbook, rho = 1 | textbook, best rho")
    for name in chosen.sets:
        problem, totals = public(name, chosen.seed), np.zeros(4, dtype=int)
        for lam in chosen.lams:
            counts, rho = compare(replace(problem, lam=lam), chosen.cap)
            totals += counts
            print(name, lam, *counts[:3], f"{counts[3]} at {rho:g}", sep=" | ", flush=True)
        ratios = (f"{total} ({total / totals[0]:.1f}x)" for total in totals[2:])
        print(name, "sum", *totals[:2], *ratios, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
