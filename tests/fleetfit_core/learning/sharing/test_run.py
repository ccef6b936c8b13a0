from dataclasses import asdict, replace

import cvxpy as cp
import numpy as np
import pytest

from benchmarks.sharing_fleet import BadLink, Surveyed
from fleetfit_core.errors import CannotFit, ConfigError
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.sharing.learner import Learner
from fleetfit_core.learning.sharing.records import Score
from fleetfit_core.learning.sharing.settings import SharingSettings
from fleetfit_core.learning.svm import tuning
from fleetfit_core.learning.validation import judge, predictions
from fleetfit_core.protocol.codec import pack

LINEAR = Spec("svr", "linear")
SLOPES = np.array([[2.0, -1, 0.5, 0, 1, -2], [-2.0, 1, 0.5, 2, 0, 1]])
NOISE = 1.0
METHODS = ["lasso", "mocha"]


def readings(group, count, seed):
    """Two groups with opposite slopes, at a large offset. The second reads higher."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(count, 6))
    return Rows(
        1000 + 10 * (Z + 2 * group), 50 + Z @ SLOPES[group] + NOISE * rng.normal(size=count)
    )


def two_groups(nodes=12, count=20):
    return {f"n{t}": readings(t % 2, count, t) for t in range(nodes)}


def rmse(model, group):
    unseen = readings(group, 1000, seed=999)
    return np.sqrt(np.mean((model.predict(unseen.X) - unseen.y) ** 2))


def fleet_rmse(run, nodes):
    return np.mean([rmse(run.outcomes[node].model, int(node[1:]) % 2) for node in nodes])


def share(rows, method="lasso", spec=LINEAR, incumbents=None, link=None, **settings):
    surveyed = Surveyed.of(rows, spec)
    run = surveyed.start(method, SharingSettings(**settings), incumbents=incumbents)
    return surveyed.finish(run, incumbents, *filter(None, [link]))


def unlabelled(rows, keep=0):
    return Rows(rows.X, np.where(np.arange(len(rows)) < keep, rows.y, np.nan), rows.labels)


@pytest.mark.parametrize(
    ("method", "omega", "groups"),
    [("lasso", "fixed", 2), ("mocha", "fixed", 2), ("mocha", "learnt", 1)],
)
def test_sharing_beats_training_alone_where_rows_are_few(method, omega, groups):
    rows = dict(list(two_groups(24 // groups, count=14).items())[:: 2 // groups])
    alone = np.mean([rmse(tuning.fit(r, LINEAR).model, int(n[1:]) % 2) for n, r in rows.items()])
    run = share(rows, method, omega=omega)
    assert fleet_rmse(run, rows) < alone - 0.05
    assert all(outcome.adopt and outcome.verified for outcome in run.outcomes.values())


def test_the_clusters_that_form_are_the_groups():
    run = share(two_groups(count=60), lam=30.0, C=1.0)
    clusters = [outcome.cluster for outcome in run.outcomes.values()]
    assert clusters == clusters[:2] * 6 and clusters[0] != clusters[1]
    assert run.progress.clusters == 2


def test_given_settings_are_solved_to_cvxpys_optimum():
    rows = two_groups(nodes=6)
    run = share(rows, lam=2.0, C=0.5, max_rounds=400)
    setup, W = run.setup, {node: cp.Variable(7) for node in rows}
    objective = 2.0 * sum(a * cp.norm(W[j] - W[k]) for j, k, a in run.progress.edges)
    for node, w in W.items():
        X, Y = setup.design(rows[node])
        errors = cp.abs(X @ w[:-1] + w[-1] - Y[:, 0])
        objective += cp.sum_squares(w[:-1]) / 2 + 0.5 * cp.sum(cp.pos(errors - setup.epsilon))
    best = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    for node, w in W.items():
        model = run.outcomes[node].model
        w.value = (
            np.append(model.linear, model.intercept - setup.target_centre) / setup.target_scale
        )
    assert run.progress.converged
    assert objective.value == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", ["svm", "logistic"])
def test_an_rbf_fleet_learns_rings_although_no_node_has_every_class(method, model):
    def rings(labels, count, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(len(labels), size=count)
        angle = rng.uniform(0, 2 * np.pi, count)
        radius = np.array(["abc".index(label) for label in labels])[y] + rng.normal(0.3, 0.1, count)
        return Rows(radius[:, None] * np.c_[np.cos(angle), np.sin(angle)], y.astype(float), labels)

    seen = [("a", "b"), ("c", "b"), ("a", "c"), ("b",)]
    rows = {f"n{t}": rings(labels, 50, t) for t, labels in enumerate(seen)}
    run = share(rows, method, Spec(model))
    for node, labels in zip(rows, seen, strict=True):
        unseen = rings(labels, 300, seed=99)
        assert run.outcomes[node].model.labels == ("a", "b", "c")
        assert np.mean(predictions(run.outcomes[node].model, unseen) == unseen.y) > 0.9


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("nodes", [1, 2])
def test_the_smallest_fleets_work(method, nodes):
    rows = two_groups(nodes, count=150)
    assert fleet_rmse(share(rows, method), rows) < 1.1 * NOISE


def test_a_fleet_too_small_to_validate_gets_unverified_models():
    rows = {f"n{2 * t}": readings(0, 3, t) for t in range(30)}
    run = share(rows)
    assert fleet_rmse(run, rows) < 1.6 * NOISE
    assert not any(outcome.verified for outcome in run.outcomes.values())


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sensors_that_never_move_give_a_constant_model(kernel):
    rows = {node: Rows(np.full((30, 2), 7.0), np.full(30, 21.5)) for node in "abc"}
    for outcome in share(rows, spec=Spec("svr", kernel)).outcomes.values():
        assert outcome.model.predict(rows["a"].X) == pytest.approx(21.5, abs=0.01)


def test_isolated_nodes_and_separate_components_work():
    rows = two_groups(nodes=5, count=150)
    run = share(rows, graph="edges", edges=(("n0", "n2"), ("n1", "n3", 2.0)))
    assert max(fleet_rmse(run, [node]) for node in rows) < 1.1 * NOISE


@pytest.mark.parametrize("method", METHODS)
def test_nodes_with_few_or_no_labels_take_their_neighbours_models(method):
    rows = two_groups(nodes=6, count=100)
    rows["n0"], rows["n1"] = unlabelled(rows["n0"]), unlabelled(rows["n1"], keep=5)
    outcomes = share(rows, method).outcomes
    assert rmse(outcomes["n0"].model, 0) < 1.15 * NOISE > rmse(outcomes["n1"].model, 1)
    assert outcomes["n0"].adopt and not outcomes["n0"].verified and outcomes["n0"].loss is None
    assert outcomes["n1"].verified and outcomes["n1"].rows == 5
    assert int(outcomes["n0"].neighbours[0][1:]) % 2 == 0


def test_a_few_labels_pick_the_right_neighbour_where_the_features_mislead():
    rows = {
        f"n{t}": Rows(X, (-1.0) ** (t > 1) * X[:, 0])
        for t, X in enumerate(np.random.default_rng(0).normal(size=(5, 40, 1)))
    }
    rows["n0"] = unlabelled(rows["n0"], keep=4)
    star = tuple(("n0", node) for node in list(rows)[1:])
    assert share(rows, graph="edges", edges=star).outcomes["n0"].neighbours == ("n1",)


def test_a_fleet_without_usable_targets_cannot_fit():
    with pytest.raises(CannotFit, match="no node has a reading with a target"):
        share({node: unlabelled(rows) for node, rows in two_groups(2).items()})
    with pytest.raises(CannotFit, match="1 class,"):
        share({"a": Rows(np.eye(9), np.zeros(9), ("on", "off"))}, spec=Spec("svm"))
    with pytest.raises(ConfigError, match="lam above 0"):
        share(two_groups(2), "mocha", lam=0.0)


def true_model(group):
    none = np.zeros((0, 6))
    centre, scale = np.full(6, 1000.0 + 20 * group), np.full(6, 10.0)
    return Model(centre, scale, SLOPES[group][:, None], none, none[:, :1], np.array([50.0]))


def test_a_run_that_cannot_beat_the_incumbents_is_cut_short():
    # No two nodes are alike, and each already holds its true model.
    rng = np.random.default_rng(0)
    truths = {f"n{t}": replace(true_model(0), linear=rng.normal(size=(6, 1))) for t in range(6)}
    Xs = dict(zip(truths, 1000 + 10 * rng.normal(size=(6, 12, 6)), strict=True))
    rows = {n: Rows(X, truths[n].predict(X) + rng.normal(0, 0.3, 12)) for n, X in Xs.items()}
    held = {node: judge(truths[node], rows[node], LINEAR) for node in rows}
    run = share(rows, incumbents=held)
    assert not any(outcome.adopt for outcome in run.outcomes.values())
    assert "gained nothing" in run.progress.stopped
    assert run.progress.rounds < share(rows).progress.rounds


def test_only_the_node_with_a_poor_incumbent_switches():
    rows = two_groups()
    groups = {node: int(node[1:]) % 2 for node in rows} | {"n4": 1}
    held = {node: judge(true_model(groups[node]), rows[node], LINEAR) for node in rows}
    outcomes = share(rows, incumbents=held).outcomes
    assert outcomes["n4"].adopt
    assert sum(outcome.adopt for outcome in outcomes.values()) <= 2


@pytest.mark.parametrize("method", METHODS)
def test_survivors_of_deaths_and_losses_score_as_in_a_clean_run(method):
    rows = two_groups(nodes=10, count=60)
    killed = {"n3", "n8"}
    run = share(rows, method, link=BadLink(killed, 4, 0.1, np.random.default_rng(0)))
    survivors = rows.keys() - killed
    assert fleet_rmse(run, survivors) < 1.03 * fleet_rmse(share(rows, method), survivors)
    assert all(run.outcomes[node].verified for node in survivors)


@pytest.mark.parametrize("method", METHODS)
def test_a_node_that_restarts_rejoins_from_the_setup_alone(method):
    rows = two_groups(nodes=4, count=100)
    surveyed = Surveyed.of(rows, LINEAR)
    run = surveyed.start(method)

    restarted = Learner(run.setup, rows["n0"], None)

    def link(node, round, learner):
        if node != "n0" or round.number < 3:
            return learner.answer(round)
        return restarted.answer(round) if round.number >= 9 else None

    outcome = surveyed.finish(run, link=link).outcomes["n0"]
    assert outcome.verified and not outcome.neighbours
    assert rmse(outcome.model, 0) < 1.15 * NOISE


def test_a_node_that_never_answers_keeps_its_model_or_else_gets_its_neighbours():
    rows = two_groups(nodes=6, count=100)
    held = {"n0": judge(true_model(0), rows["n0"], LINEAR)}
    link = BadLink({"n0", "n1"}, 0, 0.0, np.random.default_rng(0))
    outcomes = share(rows, incumbents=held, link=link).outcomes
    assert not outcomes["n0"].adopt
    assert outcomes["n1"].adopt and not outcomes["n1"].verified
    assert rmse(outcomes["n1"].model, 1) < 1.15 * NOISE


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("at", [0, 1, 7])
def test_a_fleet_that_falls_silent_ends_the_run(method, at):
    rows = two_groups(4)
    run = share(rows, method, link=BadLink(rows, at, 0.0, np.random.default_rng(0)))
    assert "no node answered" in run.progress.stopped
    assert run.progress.rounds <= at + 4
    assert not run.progress.converged
    assert bool(run.outcomes) == bool(at)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("most", [4, 9])
def test_max_rounds_is_kept_and_reported(method, most):
    run = share(two_groups(4), method, max_rounds=most)
    assert run.progress.rounds <= most
    assert "max_rounds" in run.progress.stopped
    assert all(outcome.verified for outcome in run.outcomes.values())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fault", ["huge", "narrow", "stale", "readings", "targets"])
def test_one_faulty_node_does_not_ruin_the_others(method, fault):
    rows = two_groups(nodes=5, count=60)
    wild = np.random.default_rng(0).choice([-1e20, 3276.7], size=(60, 6))
    if fault == "readings":
        rows["n0"] = Rows(wild, rows["n0"].y)
    if fault == "targets":
        rows["n0"] = Rows(rows["n0"].X, wild[:, 0])
    other = Surveyed.of({"x": Rows(np.eye(20, 2), np.arange(20.0))}, LINEAR).start(method)
    narrow = Learner(other.setup, Rows(np.eye(20, 2), np.arange(20.0)), None)
    narrow = narrow.answer(other.rounds_due()["x"])

    def link(node, round, learner):
        result = learner.answer(round)
        if node == "n0" and fault == "narrow":
            return replace(narrow, number=round.number)
        if node == "n0" and fault == "stale":
            return replace(result, number=round.number - 1)
        if node == "n0" and fault == "huge":
            return replace(
                result,
                lasso=result.lasso and replace(result.lasso, w=result.lasso.w + 1e200),
                mocha=result.mocha and replace(result.mocha, v=result.mocha.v + 1e3, dual=1e20),
                scores=(Score(10, 1e100),) * len(round.trials),
            )
        return result

    run = share(rows, method, link=link, max_rounds=30)
    assert fleet_rmse(run, list(rows)[1:]) < 1.5 * NOISE  # a constant gives 3.3


def test_progress_is_plain_and_can_be_read_at_any_time():
    surveyed = Surveyed.of(two_groups(4), LINEAR)
    run = surveyed.start()
    assert run.progress.stopped is None and not run.outcomes
    progress = surveyed.finish(run).progress
    assert "array" not in repr(asdict(progress))
    assert len(progress.residuals) == progress.rounds <= 60
    assert (progress.lam, progress.C) in [(point.lam, point.C) for point in progress.path]
    run.absorb({})
    assert run.rounds_due() == {} and len(progress.residuals) == progress.rounds


def test_bytes_do_not_grow_with_the_window():
    def size(count):
        surveyed = Surveyed.of(two_groups(2, count), LINEAR)
        run = surveyed.start()
        round = run.rounds_due()["n0"]
        return len(pack(Learner(run.setup, surveyed.rows["n0"], None).answer(round)))

    assert size(5000) == size(20)
