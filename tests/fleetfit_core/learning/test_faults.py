import numpy as np

from fleetfit_core.learning.faults import Stillness, odd_ones_out, typical_steps
from fleetfit_core.learning.rows import Rows

rng = np.random.default_rng(0)


def is_stuck(series):
    stillness = Stillness()
    for value in series:
        stillness.observe(value)
    return stillness.stuck


def test_a_channel_that_stops_moving_is_stuck():
    moving = rng.normal(size=500)
    assert is_stuck(np.append(moving, np.full(200, 21.5)))
    assert not is_stuck(np.append(moving, np.full(100, 21.5)))


def test_slow_coarse_and_resting_sensors_are_not_stuck():
    assert not is_stuck(np.repeat(rng.integers(20, 24, 30), 300).astype(float)[:-1][:4000])
    assert not is_stuck(np.full(5000, 3.0))
    assert not is_stuck(np.append(np.maximum(rng.normal(size=500), 0), np.zeros(3000)))


def test_wild_and_flat_channels_stand_out_from_the_fleet():
    fleet = [rng.normal(size=(400, 3)).cumsum(axis=0) * rng.uniform(0.5, 2) for _ in range(8)]
    fleet[2][:, 0] = rng.normal(size=400) * 80
    fleet[5][:, 2] = 4.0
    fleet[6][100, 1] = 1e6  # one spike
    wild, flat = odd_ones_out([typical_steps(Rows(t[:, :2], t[:, 2])) for t in fleet])
    assert np.argwhere(wild).tolist() == [[2, 0]]
    assert np.argwhere(flat).tolist() == [[5, 2]]
