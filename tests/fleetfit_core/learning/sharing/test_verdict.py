import numpy as np

from fleetfit_core.learning.model import Model
from fleetfit_core.learning.sharing.records import Score
from fleetfit_core.learning.sharing.verdict import Outcome, switchers


def scores(true_gains, rows, seed=0):
    """Nodes whose incumbents have a loss of 2, and whose rows each differ by unit noise."""
    rng = np.random.default_rng(seed)
    gains = np.array(true_gains)[:, None] + rng.normal(size=(len(true_gains), rows))
    return {
        str(node): Score(rows, max(2 - each.mean(), 0.0), 2.0, each.std(ddof=1) / rows**0.5)
        for node, each in enumerate(gains)
    }


def lucky(fleet):
    return {node for node, score in fleet.items() if score.loss < score.incumbent}


def test_nodes_with_few_rows_follow_a_fleet_that_gains():
    fleet = scores([0.15] * 200, rows=6)
    assert len(lucky(fleet)) < 140
    assert len(switchers(fleet)[0]) > 190
    assert switchers(fleet)[1]


def test_nodes_with_few_rows_do_not_chase_their_luck_in_a_fleet_that_loses():
    fleet = scores([-0.15] * 200, rows=6)
    assert len(lucky(fleet)) > 60
    assert len(switchers(fleet)[0]) < 10
    assert not switchers(fleet)[1]


def test_nodes_with_many_rows_decide_for_themselves():
    gainers, _ = switchers(scores([0.4] * 15 + [-0.3] * 5, rows=400))
    assert gainers == {str(node) for node in range(15)}


def test_equal_models_are_not_swapped():
    assert switchers({"a": Score(50, 0.0, 0.0), "b": Score(50, 0.1, 0.1)}) == (set(), False)


def test_one_absurd_score_does_not_sway_the_rest():
    fleet = scores([0.4] * 20, rows=100) | {"broken": Score(100, 1e100, 1.0, 1e99)}
    assert switchers(fleet)[0] == fleet.keys() - {"broken"}


def test_the_sentence_gives_the_evidence():
    one, none = np.ones(1), np.zeros((0, 1))
    model = Model(one, one, np.ones((1, 1)), none, none, one)
    assert Outcome(model, True, True, 4.0, 0, 75, 9.0).sentence() == (
        "Takes the shared model: RMSE 2 against its model's 3 on 75 validation rows."
    )
    assert "the fleet's result" in Outcome(model, False, True, 4.0, 0, 5, 4.1).sentence()
    guest = Outcome(model, True, False, None, 0, neighbours=("pi2", "pi3")).sentence()
    assert "(pi2, pi3)" in guest and "unverified" in guest
