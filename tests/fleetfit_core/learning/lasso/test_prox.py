import cvxpy as cp
import numpy as np
import pytest

from fleetfit_core.learning.lasso.prox import GraphProx

EDGES = np.array([(0, 1), (1, 2), (0, 2), (2, 3), (4, 5)])
WEIGHTS = np.array([1.0, 2.0, 0.5, 0.1, 1.0])


@pytest.mark.parametrize(("lam", "clusters"), [(0.0, 7), (0.3, 7), (1e5, 3)])
def test_the_prox_is_cvxpys_under_uneven_metrics(lam, clusters):
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(7, 6, 3)) * [0.3, 1, 30]
    M = roots.mT @ roots
    pull = M @ rng.normal(size=(7, 3, 2))
    prox = GraphProx((7, 3, 2), EDGES, WEIGHTS)
    prox.solve(M, pull, lam, 1e-8, 5000)

    z = [cp.Variable((3, 2)) for _ in M]
    total = sum(
        cp.sum_squares(roots[t] @ z[t]) / 2 - cp.sum(cp.multiply(pull[t], z[t])) for t in range(7)
    ) + lam * sum(a * cp.norm(z[j] - z[k], "fro") for (j, k), a in zip(EDGES, WEIGHTS, strict=True))
    cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)
    np.testing.assert_allclose(prox.z, [each.value for each in z], atol=5e-3)
    np.testing.assert_allclose(M @ prox.z + prox.dual, pull, atol=2e-2)
    assert len(set(prox.labels)) == clusters
