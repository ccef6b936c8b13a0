import numpy as np
import pytest

from benchmarks import fleets
from benchmarks.reuse_scores import PAPERS_TEST, outcome, reuse
from fleetfit import ModelReuse
from fleetfit_core.errors import CannotFit, ConfigError, DataError
from fleetfit_core.learning.rows import Spec


def fleet(relations, rows=150, seed=0):
    rng = np.random.default_rng(seed)
    Xs = [rng.normal(size=(rows, 2)) for _ in relations]
    return Xs, [f(X) + rng.normal(0, 0.3, rows) for f, X in zip(relations, Xs, strict=True)]


def rising(X):
    return X[:, 0] + 0.5 * X[:, 1]


def falling(X):
    return -rising(X)


def donors(planner):
    return {int(n): int(d.donor) for n, d in planner.decisions_.items() if d.donor}


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_opposite_relations_on_the_same_inputs_stay_apart(kernel):
    Xs, ys = fleet([rising, falling] * 4)
    planner = ModelReuse(kernel=kernel).fit(Xs, ys)
    assert len(donors(planner)) >= 4
    assert all(node % 2 == donor % 2 for node, donor in donors(planner).items())
    assert np.std(planner.predict(7, Xs[7]) - falling(Xs[7])) < 0.2


def test_a_fleet_with_nothing_in_common_says_so():
    relations = [rising, falling, lambda X: X[:, 0] ** 2, lambda X: X[:, 0] * X[:, 1]]
    planner = ModelReuse().fit(*fleet(relations))
    assert all(decision.trained for decision in planner.decisions_.values())
    assert planner.summary_.startswith("Nothing was reused")


def test_a_node_of_ten_rows_receives_but_never_gives():
    Xs, ys = fleet([rising, falling, falling])
    Xs[1], ys[1] = Xs[1][:10], ys[1][:10]
    planner = ModelReuse(kernel="linear").fit(Xs, ys)
    assert 1 not in donors(planner).values()
    assert len(planner.models_) == 3


def test_a_node_too_small_to_fit_gets_the_model_that_suits_its_few_readings():
    Xs, ys = fleet([rising, falling, falling])
    Xs[2], ys[2] = Xs[2][:4], ys[2][:4]
    decision = ModelReuse().fit(Xs, ys).decisions_["2"]
    assert (decision.donor, decision.verified) == ("1", False)


def test_a_node_without_its_target_gets_the_nearest_model_unverified():
    Xs, ys = fleet([rising, falling, falling])
    Xs[1] += 10
    Xs[2] += 10
    decision = ModelReuse().fit(Xs, [*ys[:2], None]).decisions_["2"]
    assert (decision.donor, decision.verified) == ("1", False)
    assert "unverified" in decision.sentence()


def test_a_fleet_without_targets_gets_no_models_and_says_why():
    Xs, _ = fleet([rising, rising])
    with pytest.raises(CannotFit, match="no suitable donor"):
        ModelReuse().fit(Xs, [None, None]).predict(0, Xs[0])


def test_classes_come_back_as_they_were_given():
    Xs, ys = fleet([rising] * 3)
    classes = [np.digitize(y, [-0.7, 0.7]) * 10 for y in ys]
    planner = ModelReuse("logistic", "linear").fit(Xs, classes)
    assert np.mean(planner.predict(2, Xs[2]) == classes[2]) > 0.75


@pytest.mark.parametrize("similar", [(), ("0", "2")])
def test_the_published_rule_reuses_within_groups(similar):
    planner = ModelReuse(kernel="linear", rule="published", similar_nodes=similar)
    planner.fit(*fleet([rising, falling] * 2, rows=60))
    assert donors(planner)
    assert all(node % 2 == donor % 2 for node, donor in donors(planner).items())
    assert len(planner.models_) == 4


@pytest.mark.parametrize(
    ("Xs", "ys", "message"),
    [
        ([], [], "1 to 5,000 nodes"),
        ({"a": [[1]]}, {"b": [1]}, "only one of"),
        ([[[1]], [[1, 2]]], [[1], [1]], "has 2 features"),
        ([[1, 2]], [[1, 2]], "X must be"),
        ([[[1], [np.nan]]], [[1, 2]], "row 1 of X"),
        ([[[1]]], [["warm"]], "y must be numbers"),
        ([[[1]]], [[1, 2]], "one target for each"),
        ([[[np.inf]]], [[1]], "beyond"),
    ],
)
def test_bad_arrays_are_refused_by_name(Xs, ys, message):
    with pytest.raises(DataError, match=message):
        ModelReuse().fit(Xs, ys)


@pytest.mark.parametrize("option", [{"model": "tree"}, {"tolerance": -1}, {"rule": "best"}])
def test_bad_settings_are_refused_by_name(option):
    with pytest.raises(ConfigError, match=next(iter(option))):
        ModelReuse(**option)


def test_gnfuv_passes_the_papers_test_while_a_third_train_nothing(data):
    boats = [fleets.gnfuv(experiment, seed=0) for experiment in (1, 2, 3)]
    found = [outcome(boats, Spec("svr", kernel), **PAPERS_TEST) for kernel in ("linear", "rbf")]
    assert np.mean([each.reused for each in found]) >= 1 / 3
    assert all((each.score >= 0.8 * each.own_score)[each.reused].all() for each in found)


def test_the_room_with_the_broken_thermometer_is_no_donor(data):
    rooms = {name: train for name, (train, _) in fleets.keti().items()}
    for other in ("413", "415", "417"):
        # With more rows than the other room, it is the one that would be picked.
        pair = {"419": rooms["419"], other: rooms[other].take(slice(300))}
        assert not reuse(pair, Spec("svr", "linear")).decisions_[other].attempts
