from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from benchmarks.lasso_problems import LOSSES, awkward
from fleetfit import NetworkLasso
from fleetfit_core.errors import CannotFit, ConfigError, DataError

X = np.array([[0.0], [1.0], [2.0], [3.0]])
Y = np.array([0, 0, 1, 1])


def two_groups(rows, seed=0):
    """Twelve nodes in two cliques, with one edge between them. Gives rows, scores and edges."""
    rng = np.random.default_rng(seed)
    Xs, truth = rng.normal(size=(12, rows, 8)), np.repeat(rng.normal(size=(2, 8)), 6, axis=0)
    edges = [(j, k) for j in range(12) for k in range(j) if j // 6 == k // 6] + [(5, 6)]
    return Xs, np.matvec(Xs, truth) + rng.normal(scale=0.5, size=(12, rows)), edges


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("seed", "lam"), list(enumerate([0, 0.1, 1, 3, 10, 30, 1e4, 1e4])))
def test_the_defaults_come_within_a_thousandth_of_cvxpy(loss, seed, lam):
    problem = awkward(seed, loss, lam)
    model, W = problem.fit()
    assert model.converged_
    assert problem.objective(W) == pytest.approx(problem.objective(problem.solve()), rel=1e-3)


def test_a_one_class_node_far_from_zero_does_not_end_the_fit_early():
    problem = awkward(1015, "hinge", 0.01)
    assert problem.objective(problem.fit()[1]) < 1.001 * problem.objective(problem.solve())


def test_three_classes_come_within_a_thousandth_of_cvxpy():
    rng = np.random.default_rng(0)
    Xs, edges = rng.normal(size=(3, 30, 2)), [(0, 1), (1, 2)]
    names = np.array(["calm", "gale", "swell"])
    codes = (Xs @ rng.normal(size=(2, 3)) + rng.normal(scale=0.3, size=(3, 30, 3))).argmax(axis=2)
    model = NetworkLasso(lam=2.0).fit(Xs, names[codes], edges)
    assert (model.coef_.shape, model.intercept_.shape) == ((3, 3, 2), (3, 3))
    assert (model.predict(1, Xs[1]) == names[codes[1]]).mean() > 0.7

    W = [cp.Variable((3, 3)) for _ in Xs]
    signs = 2 * np.eye(3)[codes] - 1
    total = 2 * sum(cp.norm(W[j] - W[k], "fro") for j, k in edges) + sum(
        cp.sum_squares(w[:-1]) / 2 + cp.sum(cp.pos(1 - cp.multiply(y, np.c_[X, np.ones(30)] @ w)))
        for w, X, y in zip(W, Xs, signs, strict=True)
    )
    best = cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)
    for w, coef, intercept in zip(W, model.coef_, model.intercept_, strict=True):
        w.value = np.vstack([coef.T, intercept])
    assert total.value == pytest.approx(best, rel=1e-3)


def test_similar_nodes_fuse_and_a_node_with_no_rows_takes_their_model():
    Xs, scores, edges = two_groups(30)
    model = NetworkLasso("epsilon_insensitive", lam=5.0)
    model.fit([[], *Xs[1:]], [[], *scores[1:]], edges)
    assert model.clusters_.tolist() == [0] * 6 + [1] * 6
    np.testing.assert_array_equal(model.coef_[0], model.coef_[1])
    assert np.std(model.predict(0, Xs[0]) - scores[0]) < 0.8


@pytest.mark.parametrize("loss", LOSSES)
def test_the_automatic_lam_beats_both_local_and_pooled_models(loss):
    Xs, scores, edges = two_groups(216)
    ys = scores if loss == "epsilon_insensitive" else np.sign(scores)

    def error(lam):
        model = NetworkLasso(loss, lam=lam).fit(Xs[:, :16], ys[:, :16], edges)
        return np.mean([(model.predict(t, Xs[t, 16:]) - ys[t, 16:]) ** 2 for t in range(12)])

    assert error("auto") < 0.8 * min(error(0.0), error(1e4))


def test_an_edge_counts_once_however_it_is_listed():
    problem = awkward(0, "logistic", 1.0)
    _, once = problem.fit()
    edges = np.vstack([problem.edges, problem.edges[:, ::-1], [(1, 1)]])
    _, twice = replace(
        problem, edges=edges, weights=np.r_[problem.weights, problem.weights, 1]
    ).fit()
    np.testing.assert_array_equal(once, twice)


@pytest.mark.parametrize("labels", [(-1, 1), (False, True), ("dry", "wet"), (2.5, 7.0)])
@pytest.mark.parametrize("lam", [1.0, "auto"])
def test_any_two_labels_come_back_as_given_even_with_no_edges(labels, lam):
    y = [labels[code] for code in Y]
    model = NetworkLasso(C=10.0, lam=lam).fit([X.tolist()], [y], [])
    assert model.predict(0, X).tolist() == y
    assert (model.coef_.shape, model.intercept_.shape) == ((1, 1), (1,))
    assert model.coef_[0, 0] == pytest.approx(2.0, rel=1e-2)


def test_balanced_class_weights_find_a_rare_class():
    rng = np.random.default_rng(0)
    ys = rng.random((2, 300)) < 0.05
    Xs = rng.normal(size=(2, 300, 1)) + ys[..., None]

    def recall(class_weight):
        model = NetworkLasso(class_weight=class_weight).fit(Xs, ys, [(0, 1)])
        return model.predict(0, Xs[0][ys[0]]).mean()

    assert recall("none") < 0.1 < 0.5 < recall("balanced")


@pytest.mark.parametrize("target", [0.0, 22.0])
def test_a_flat_target_is_fitted(target):
    model = NetworkLasso("epsilon_insensitive").fit([X, X], np.full((2, 4), target), [(0, 1)])
    np.testing.assert_allclose(model.predict(1, X), target, atol=0.101)


def test_a_fit_that_did_not_converge_warns():
    with pytest.warns(RuntimeWarning, match="raise max_rounds"):
        model = NetworkLasso(max_rounds=1).fit([X, -X], [Y, Y], [(0, 1)])
    assert (model.converged_, model.n_rounds_) == (False, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Xs": [], "ys": []}, "no rows"),
        ({"Xs": [X]}, "Xs has 1 nodes but ys has 2"),
        ({"Xs": [X, X[:, 0]]}, r"Xs\[1\] has shape"),
        ({"Xs": [X, np.hstack([X, X])]}, r"Xs\[1\] has 2 features"),
        ({"Xs": [X, np.where(X == 2, np.nan, X)]}, r"Xs\[1\] holds NaN.* row 2"),
        ({"Xs": [X, [["a"]] * 4]}, r"Xs\[1\] must be an array of numbers"),
        ({"Xs": np.zeros((2, 4, 300))}, "give 1 to 256"),
        ({"Xs": [X, X * 1e28]}, "node 1's values are too large"),
        ({"ys": [Y, Y[:3]]}, r"ys\[1\] has shape"),
        ({"ys": [Y * 0, Y * 0]}, "2 to 64 classes"),
        ({"ys": [Y, [0, 1, np.nan, 1]]}, "NaN as a label"),
        ({"ys": [Y, [0, 1, None, 1]]}, "remove any None"),
        ({"ys": [Y, list("abab")]}, "mixes text and numbers"),
        ({"edges": [(0, 2)]}, r"\(0, 2\) must join nodes numbered from 0 to 1"),
        ({"edges": [(0, -1)]}, "must join"),
        ({"edges": [(0, 0.5)]}, "must join"),
        ({"edges": [(0, 1, 3.0)]}, r"give \(j, k\) pairs"),
        ({"weights": [1, 2]}, "each of 1 edges"),
        ({"weights": [-1]}, "from 0 up"),
        ({"edges": [(0, 1), (1, 0)], "weights": [1, 2]}, "different weights"),
    ],
)
def test_bad_arrays_are_named(change, message):
    with pytest.raises(DataError, match=message):
        NetworkLasso().fit(**{"Xs": [X, X], "ys": [Y, Y], "edges": [(0, 1)]} | change)


@pytest.mark.parametrize(
    ("name", "value"),
    [("loss", "l2"), ("C", 0), ("lam", -1), ("lam", "best"), ("lam", np.nan), ("epsilon", -1)],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ConfigError, match=f"^{name} "):
        NetworkLasso(**{name: value}).fit([X], [Y], [])


def test_predict_needs_a_fit_a_node_and_its_features():
    model = NetworkLasso()
    with pytest.raises(CannotFit):
        model.predict(0, X)
    model.fit([X], [Y], [])
    for node, rows in ((1, X), (-1, X), (0, X.T)):
        with pytest.raises(DataError):
            model.predict(node, rows)
