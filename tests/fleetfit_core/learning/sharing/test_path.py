import numpy as np
import pytest

from fleetfit_core.learning.sharing.path import Path, gain

OFFSETS = np.random.default_rng(0).uniform(1, 2, 40)


def walk(curve, fused_from=np.inf, **options):
    """The choice and the values tried, where each node's loss follows `curve` of log₄ λ."""
    path, tried = Path(1.0, 4.0, **options), []
    while path.value is not None:
        tried.append(round(float(np.log(path.value) / np.log(4)), 3))
        path.record(OFFSETS + curve(min(tried[-1], fused_from)), tried[-1] >= fused_from)
    return pytest.approx(np.log(path.best) / np.log(4)), tried


@pytest.mark.parametrize("peak", [-3, -1, 0, 2, 4])
def test_it_finds_a_peak_on_either_side_and_goes_one_step_past_it(peak):
    best, tried = walk(lambda at: 0.1 * abs(at - peak))
    assert best == peak
    assert min(peak, 0) - 1 <= min(tried) and max(tried) <= max(peak, 0) + 1


def test_a_sharp_peak_between_two_steps_is_refined():
    best, tried = walk(lambda at: 0.3 * abs(at - 1.4))
    assert best == 1.5
    assert tried == [0, 1, 2, 1.5]


def test_a_tie_goes_to_more_sharing_and_the_walk_soon_ends():
    best, tried = walk(lambda at: 0.0)
    assert best == 2
    assert len(tried) == 5


def test_it_goes_no_higher_once_fused_but_looks_below_the_plateau():
    best, tried = walk(lambda at: 0.1 * abs(at + 4), fused_from=-2)
    assert max(tried) == 0
    assert best == -4


def test_it_tries_no_more_than_it_may():
    assert walk(lambda at: -0.1 * at, most=3)[1] == [0, 1, 2]


def test_a_broken_node_has_one_vote():
    old, new = OFFSETS.copy(), 0.8 * OFFSETS
    new[0] = 1e50
    assert gain(old, new)[0] > 0.05


def test_only_nodes_with_both_losses_are_compared():
    old, new = np.array([1.0, 9.0, np.nan]), np.array([1.0, np.nan, 0.0])
    assert gain(old, new)[0] == 0
    assert gain(old[1:], new[1:]) == (0, 0)
