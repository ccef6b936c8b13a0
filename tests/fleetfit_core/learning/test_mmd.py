import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from fleetfit_core.learning import mmd
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.svm.ocsvm import take_survey


def survey(seed, count=128, shift=0.0, slope=1.0):
    X = np.random.default_rng(seed).normal(shift, 1, size=(count, 2))
    return take_survey(Rows(X, slope * X[:, 0]), Spec(), 0)


def test_exact_is_the_u_statistic():
    A, B = np.split(np.random.default_rng(0).normal(size=(12, 2)), [5])
    within = [rbf_kernel(S, gamma=0.3)[~np.eye(len(S), dtype=bool)].mean() for S in (A, B)]
    assert mmd.exact(A, B, 0.3) == pytest.approx(sum(within) - 2 * rbf_kernel(A, B, 0.3).mean())


def test_random_features_follow_exact_mmd_for_samples_of_unequal_size():
    surveys = [survey(0), survey(1, 30, shift=1), survey(2, 60, slope=-1), survey(3, shift=3)]
    scale = fleet_scale(surveys)
    points = mmd.joint_points(surveys, scale)
    gamma = mmd.median_gamma(points, 0)
    exact = [np.sqrt(mmd.exact(points[0], other, gamma)) for other in points[1:]]
    np.testing.assert_allclose(mmd.distances(surveys, scale, 0)[0, 1:], exact, rtol=0.15)


def test_a_node_without_targets_is_matched_on_features():
    surveys = [survey(0), survey(1, slope=-1), survey(2, shift=3), survey(3, slope=np.nan)]
    found = mmd.distances(surveys, fleet_scale(surveys), 0)
    assert max(found[3, :2]) < found[0, 1] / 2 < found[3, 2]
    np.testing.assert_array_equal(found, found.T)
