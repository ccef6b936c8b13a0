"""CPU time of `NetworkLasso.fit`, beside CVXPY with Clarabel on the pooled problem.

python -m benchmarks.lasso_speed [--seed N] [--sets SET ...] [--lams LAM ...]
"""

from dataclasses import replace
from time import process_time

import numpy as np

from benchmarks.lasso_problems import options, public


def main() -> None:
    chosen = options().parse_args()
    print("set | lam | ours, s | Clarabel to 0.1%, s | ratio | our objective over Clarabel's")
    for name in chosen.sets:
        fleet, totals = public(name, chosen.seed), np.zeros(2)
        for lam in chosen.lams:
            problem = replace(fleet, lam=lam)
            began = process_time()
            _, W = problem.fit()
            between = process_time()
            # Clarabel may stop as soon as its own gap is 0.1%, whatever its residuals.
            peer = problem.solve(tol_gap_rel=1e-3, tol_feas=1e-3, tol_ktratio=1e-3)
            ours, theirs = between - began, process_time() - between
            totals += ours, theirs
            over = problem.objective(W) / problem.objective(peer) - 1
            times = f"{ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}x"
            print(f"{name} | {lam} | {times} | {over:+.3%}", flush=True)
        print(f"{name} | sum | {totals[0]:.2f} | {totals[1]:.2f} | {totals[1] / totals[0]:.1f}x |")


if __name__ == "__main__":
    main()
