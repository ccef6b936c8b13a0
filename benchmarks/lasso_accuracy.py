"""How far `NetworkLasso`'s defaults end from CVXPY's optimum, on awkward seeded problems.

python -m benchmarks.lasso_accuracy [PROBLEMS_FOR_EACH_LOSS]
"""

import sys

import numpy as np
from cvxpy import SolverError

from benchmarks.lasso_problems import LOSSES, awkward

LAMS = (0.0, 0.01, 0.1, 1.0, 10.0, 100.0, 1e4)
CS = (1.0, 0.1, 10.0)


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 28
    print(
        "loss | problems | converged | Clarabel failed | worst excess | median rounds | most rounds"
    )
    for loss in LOSSES:
        results = []
        for n in range(count):
            problem = awkward(1000 + n, loss, LAMS[n % len(LAMS)], CS[n % len(CS)])
            model, W = problem.fit()
            try:
                excess = problem.objective(W) / problem.objective(problem.solve()) - 1
            except SolverError:
                excess = np.nan
            results.append((model.converged_, excess, model.n_rounds_))
        converged, excesses, rounds = np.array(results).T
        figures = f"{np.nanmax(excesses):.3%} | {np.median(rounds):.0f} | {rounds.max():.0f}"
        print(loss, count, int(converged.sum()), np.isnan(excesses).sum(), figures, sep=" | ")


if __name__ == "__main__":
    main()
