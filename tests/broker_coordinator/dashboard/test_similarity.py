import base64
import itertools

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from broker_coordinator.dashboard.similarity import arrange, embed


def shades(similarity):
    return np.frombuffer(base64.b64decode(similarity.shades), np.uint8).reshape(similarity.side, -1)


@pytest.mark.parametrize("nodes", [2, 3, 40, 300])
def test_distances_that_fit_in_a_plane_are_kept(nodes):
    distances = pdist(np.random.default_rng(0).normal(size=(nodes, 2)) * [3, 1])
    points = embed(squareform(distances))
    assert pdist(points) / pdist(points).max() == pytest.approx(distances / distances.max())
    assert (points.min(), points.max()) == pytest.approx((0, 1))


@pytest.mark.parametrize("nodes", [1, 5])
def test_nodes_that_are_all_alike_meet_in_the_middle(nodes):
    similarity = arrange("abcde"[:nodes], np.zeros((nodes, nodes)), {})
    assert set(similarity.points) == {(0.5, 0.5)}
    assert not shades(similarity).any()


def test_the_heat_map_keeps_each_cluster_together_and_shows_the_true_values():
    rng = np.random.default_rng(0)
    mmd = squareform(pdist(rng.normal(size=(30, 4))))
    clusters = {str(node): int(rng.integers(4)) for node in range(30)}
    similarity = arrange(list(clusters), mmd, clusters)
    assert len(list(itertools.groupby(similarity.names, clusters.get))) == 4
    order = [int(name) for name in similarity.names]
    drawn = shades(similarity) / 255 * similarity.farthest
    assert drawn == pytest.approx(mmd[np.ix_(order, order)], abs=mmd.max() / 255)


def test_a_large_fleet_with_no_clusters_shows_its_groups_in_a_small_picture():
    rng = np.random.default_rng(0)
    group = rng.permutation(1000) % 2
    mmd = squareform(pdist(rng.normal(size=(1000, 2)) + 30 * group[:, None]))
    similarity = arrange([str(node) for node in range(1000)], mmd, {})
    assert len(list(itertools.groupby(group[int(name)] for name in similarity.names))) == 2
    picture = shades(similarity)
    assert picture.size < 30_000
    assert picture[:50, :50].max() < 50 < 200 < picture[:50, -50:].min()
