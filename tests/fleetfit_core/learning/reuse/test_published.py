from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from fleetfit_core.learning.reuse import published

MMDS = np.array([[0, 1, 0.8, 9], [1, 0, 1.2, 8], [0.8, 1.2, 0, 9], [9, 8, 9, 0]])


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("rbf", lambda A, B: rbf_kernel(A, B, gamma=1 / 6)), ("linear", lambda A, B: 3 * A @ B.T)],
)
def test_mmd_keeps_the_diagonal_as_the_published_runs_do(name, kernel):
    A, B = np.random.default_rng(0).normal(size=(2, 10, 2))
    expected = (kernel(A, A).sum() + kernel(B, B).sum()) / 90 - 2 * kernel(A, B).mean()
    assert published.mmd_matrix([A, B], name, 3)[0, 1] == pytest.approx(expected)


def test_the_threshold_averages_the_pairs_that_join_it():
    assert published.asmmd(MMDS, [0, 1]) == pytest.approx(0.9)
    assert published.similar_pairs(MMDS, 0.96) == [(0, 1), (0, 2)]


def test_similar_nodes_are_found_below_the_widest_gap():
    assert sorted(published.find_similar(MMDS)) == [0, 1, 2]


def test_the_node_that_overlaps_more_is_the_donor():
    assert published.directed([(0, 1)], {(0, 1): 0.4, (1, 0): 0.9}) == [(1, 0)]


@pytest.mark.parametrize("seed", range(20))
def test_every_spared_node_has_a_donor_that_trains(seed):
    rng = np.random.default_rng(seed)
    pairs = [p[:: rng.choice([1, -1])] for p in combinations(range(7), 2) if rng.random() < 0.4]
    spared = published.replacements(pairs)
    assert spared
    for node, donors in spared.items():
        assert donors
        assert all((donor, node) in pairs and donor not in spared for donor in donors)
