"""The synthetic test of Hallac, Leskovec and Boyd (2015), with lam chosen automatically.

python -m benchmarks.lasso_hallac [SEED ...]
"""

import sys
from time import process_time

import numpy as np

from fleetfit import NetworkLasso
from fleetfit_core.learning.arrays import Floats, Ints

NODES, GROUPS, FEATURES, ROWS, TEST_ROWS, C = 1000, 20, 50, 25, 100, 0.75


def generate(seed: int) -> tuple[Floats, Floats, Ints]:
    """Rows (nodes, training and test rows, features), their labels, and the edges."""
    rng = np.random.default_rng(seed)
    group = np.arange(NODES) * GROUPS // NODES
    truth = rng.normal(size=(GROUPS, FEATURES + 1))[group]
    X = rng.normal(size=(NODES, ROWS + TEST_ROWS, FEATURES))
    y = np.sign(np.matvec(X, truth[:, :-1]) + truth[:, -1:] + rng.normal(size=X.shape[:2]))
    joined = rng.random((NODES, NODES)) < np.where(group[:, None] == group, 0.5, 0.01)
    return X, y, np.argwhere(np.triu(joined, 1))


def main() -> None:
    print("seed | model | lam | accuracy | clusters | rounds | CPU, s")
    for seed in map(int, sys.argv[1:] or "0"):
        X, y, edges = generate(seed)
        for name, lam in (("auto", "auto"), ("local", 0.0), ("pooled", 1e3)):
            began = process_time()
            model = NetworkLasso("hinge", C, lam).fit(X[:, :ROWS], y[:, :ROWS], edges)
            seconds = process_time() - began
            right = np.mean([model.predict(t, X[t, ROWS:]) == y[t, ROWS:] for t in range(NODES)])
            figures = model.clusters_.max() + 1, model.n_rounds_, f"{seconds:.1f}"
            print(seed, name, f"{model.lam_:.3g}", f"{right:.1%}", *figures, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
