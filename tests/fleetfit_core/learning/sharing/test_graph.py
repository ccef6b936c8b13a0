import cvxpy as cp
import numpy as np
import pytest

from fleetfit_core.errors import ConfigError
from fleetfit_core.learning.sharing.graph import Neighbourhood, geometric_median
from fleetfit_core.learning.sharing.settings import SharingSettings

NAMES = list("abcde")
SPOTS = np.array([0.0, 0.1, 1.0, 1.1, 1.25])
DISTANCES = np.abs(SPOTS - SPOTS[:, None])
ALL = np.ones(5, dtype=bool)


def edges(positions=None, members=ALL, **settings):
    near = Neighbourhood(NAMES, DISTANCES, positions or {}, SharingSettings(**settings))
    named = near.graph(members).named(list(np.array(NAMES)[members]))
    assert len({frozenset(edge[:2]) for edge in named}) == len(named)
    return {one + other: weight for one, other, weight in named}


def test_each_node_is_linked_to_its_nearest_by_mmd():
    assert edges(neighbours=1) == {"ab": 1, "cd": 1, "de": 1}


def test_a_far_neighbour_pulls_less_than_a_near_one():
    weights = edges(neighbours=9)
    assert len(weights) == 10
    assert 0 < weights["bc"] < weights["ce"] < weights["cd"]


def test_positions_are_compared_on_the_globe():
    positions = {"a": (0, 179.9), "c": (0, -179.9), "b": (0, 170), "d": (1, 170), "e": (3, 170)}
    assert edges(positions, graph="position", neighbours=1).keys() == {"ac", "bd", "de"}


def test_a_node_without_a_position_is_linked_by_mmd():
    positions = {"a": (60, 25), "c": (60, 25), "b": (10, 25), "d": (11, 25)}
    assert edges(positions, graph="position", neighbours=1).keys() == {"ac", "bd", "de"}


def test_a_position_graph_without_positions_is_refused():
    with pytest.raises(ConfigError, match="no node has a position"):
        edges(graph="position")


def test_listed_edges_count_once_and_may_name_absent_nodes():
    listed = (("a", "c", 2.5), ("c", "a", 2.5), ("d", "e"), ("a", "offline"), ("a", "b"))
    members = np.array([True, False, True, True, True])
    assert edges(members=members, graph="edges", edges=listed) == {"ac": 2.5, "de": 1}


def test_the_geometric_median_is_cvxpys():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(5, 4, 1)), rng.uniform(0.5, 1, 5)
    x = cp.Variable((4, 1))
    cost = sum(a * cp.norm(x - point) for a, point in zip(weights, points, strict=True))
    cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)
    np.testing.assert_allclose(geometric_median(points, weights), x.value, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"neighbours": 0}, "neighbours"),
        ({"max_rounds": 1}, "max_rounds"),
        ({"lam": -1.0}, "lam"),
        ({"lam": float("nan")}, "lam"),
        ({"C": 0.0}, "C is"),
        ({"graph": "edges"}, "go together"),
        ({"edges": (("a", "b"),)}, "go together"),
        ({"graph": "edges", "edges": (("a", "a"),)}, "itself"),
        ({"graph": "edges", "edges": (("a", "b", -1.0),)}, "weighs"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        SharingSettings(**settings)
