"""CPU time of a warm w-step, beside a parameterised CVXPY problem on Clarabel.

Both solve the steps that nodes really get along a path of lam, bar the first, and must agree.

python -m benchmarks.lasso_wstep [LOSS]
"""

import sys
from time import process_time

import cvxpy as cp
import numpy as np

from benchmarks.lasso_problems import LAMS, Problem, losses
from benchmarks.lasso_rounds import wstep
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.lasso.admm import Consensus
from fleetfit_core.learning.lasso.losses import LossName
from fleetfit_core.learning.lasso.rounds import Step, metric

SIZES = ((200, 6), (1000, 12), (1400, 49))
NODES = 20


def ring(rows: int, d: int, loss: LossName) -> Problem:
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(NODES, rows, d))
    truth = (rng.normal(size=d) + 0.3 * rng.normal(size=(NODES, d))) * 2 / d**0.5
    y = np.matvec(X, truth) + rng.normal(size=(NODES, rows))
    edges = np.array([(j, (j + hop) % NODES) for j in range(NODES) for hop in (1, 2)])
    ys = y if loss == "epsilon_insensitive" else np.sign(y)
    return Problem(list(X), list(ys), edges, np.ones(len(edges)), loss)


def walk(problem: Problem) -> tuple[list[Step], list[Floats], float]:
    """Node 0's steps, the curvature that it gave before each, and the batch's seconds a step."""
    p = problem.Xs[0].shape[1] + 1
    solver, consensus = wstep(problem), Consensus(NODES, p - 1, 1, problem.edges, problem.weights)
    own, curvatures, seconds, H = [], [], [], np.zeros((p, p))
    for lam in LAMS:
        consensus.restart(lam)
        while not consensus.done:
            steps = consensus.steps()
            began = process_time()
            answers = solver.answer(steps)
            seconds.append((process_time() - began) / NODES)
            consensus.absorb(answers)
            own.append(steps[0])
            curvatures.append(H.copy())
            if answers[0].curvature is not None:
                H[np.triu_indices(p)] = H.T[np.triu_indices(p)] = answers[0].curvature
    return own, curvatures, float(np.mean(seconds[1:]))


def compare(problem: Problem) -> tuple[float, float, float, float]:
    """Seconds a step for CVXPY, for one node alone and in the batch; and the worst disagreement."""
    steps, curvatures, batched = walk(problem)
    X, y = problem.Xs[0], problem.ys[0]
    alone = wstep(Problem([X], [y], problem.edges, problem.weights, problem.loss))
    alone.answer(steps[:1])
    began = process_time()
    answers = [alone.answer([step])[0] for step in steps[1:]]
    ours = (process_time() - began) / len(answers)

    p = X.shape[1] + 1
    w, root, linear = cp.Variable(p), cp.Parameter((p, p)), cp.Parameter(p)
    loss = cp.sum(losses(problem.loss, X @ w[:-1] + w[-1], y, problem.epsilon))
    quadratic = (cp.sum_squares(w[:-1]) + cp.sum_squares(root @ w)) / 2
    peer = cp.Problem(cp.Minimize(problem.C * loss + quadratic + linear @ w))
    seconds, worst = [], 0.0
    for step, H, answer in zip(steps[1:], curvatures[1:], answers, strict=True):
        [M] = metric(H[None], *np.array([[step.rho], [step.ridge], [step.level]]))
        root.value, linear.value = np.linalg.cholesky(M).T, (step.dual - M @ step.z)[:, 0]
        began = process_time()
        peer.solve(cp.CLARABEL)
        seconds.append(process_time() - began)
        worst = max(worst, np.abs(w.value - answer.w[:, 0]).max())
    return float(np.mean(seconds[1:])), ours, batched, worst  # CVXPY's first solve compiles


def main() -> None:
    print(f"rows x features | CVXPY, ms | alone, ms | in a batch of {NODES}, ms | largest gap in w")
    for rows, d in SIZES:
        theirs, *ours, worst = compare(ring(rows, d, sys.argv[1] if sys.argv[1:] else "hinge"))
        times = (f"{1e3 * each:.2f} ({theirs / each:.0f}x)" for each in ours)
        print(f"{rows} x {d}", f"{1e3 * theirs:.1f}", *times, f"{worst:.0e}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
