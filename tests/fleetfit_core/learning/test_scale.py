import numpy as np
import pytest

from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.svm.ocsvm import take_survey


def scale_of(*Xs):
    return fleet_scale([take_survey(Rows(X, X[:, 0]), Spec(), 0) for X in Xs])


def test_one_broken_sensor_does_not_distort_the_scale():
    rooms = np.random.default_rng(0).normal(22, 0.5, size=(5, 200, 1))
    rooms[0] *= 100
    scale = scale_of(*rooms)
    assert (scale.centre[0], scale.scale[0]) == pytest.approx((22, 0.5), rel=0.1)
    assert scale.target_scale == pytest.approx(0.5, rel=0.1)


def test_a_channel_that_is_still_takes_its_scale_from_where_it_moves():
    still = np.full((50, 2), 0.1)
    moving = still + np.column_stack([np.zeros(50), np.tile([-40, 40], 25)])
    assert scale_of(still, still, moving).scale == pytest.approx([1, 40])
