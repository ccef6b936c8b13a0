import tracemalloc

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVR

from fleetfit_core.errors import CannotFit
from fleetfit_core.learning.folds import Folds
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.svm import published_grid
from fleetfit_core.learning.svm.tuning import fit
from fleetfit_core.learning.validation import predictions, validation_mask


def quantised(seed, count=250):
    rng = np.random.default_rng(seed)
    X = rng.integers(20, 50, size=(count, 1)).astype(float)
    return Rows(X, np.round(60 - X[:, 0] + 4 * np.sin(X[:, 0] / 3) + rng.normal(size=count)))


def rmse(model, rows):
    return np.sqrt(np.mean((model.predict(rows.X) - rows.y) ** 2))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_it_scores_as_well_as_a_grid_search(kernel):
    train, test = quantised(0), quantised(1, 2000)
    grid = GridSearchCV(SVR(kernel=kernel), {"C": [0.1, 1, 10]}, cv=3).fit(train.X, train.y)
    ours = 1 - rmse(fit(train, Spec("svr", kernel)).model, test) ** 2 / test.y.var()
    assert ours >= grid.score(test.X, test.y) - 0.01


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_merged_rows_give_the_svr_of_the_repeated_ones(kernel):
    rows, spec = quantised(0), Spec("svr", kernel)
    model = published_grid.fit_point(Folds.of(rows, spec, 1000), spec, (1.0, 0.5))
    reference = SVR(kernel=kernel, C=1.0, epsilon=0.5).fit(rows.X, rows.y)
    np.testing.assert_allclose(model.predict(rows.X), reference.predict(rows.X), atol=0.05)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("model", ["svm", "logistic"])
def test_classifiers_learn_despite_an_absent_and_a_single_row_class(model, kernel, classes):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=200).astype(float)
    X = 1e5 + 100 * (rng.normal(size=(200, 3)) + 4 * np.eye(3)[y.astype(int)])
    y[0] = 4 if classes == 3 else y[0]
    rows = Rows(X, y, tuple("abcde"))
    candidate = fit(rows, Spec(model, kernel))
    assert np.mean(predictions(candidate.model, rows) == y) > 0.95
    assert len(candidate.losses) == validation_mask(rows).sum()


def test_losses_come_from_a_fit_that_had_not_seen_the_newest_rows():
    X = np.linspace(0, 4, 200)[:, None]
    rows = Rows(X, np.sin(3 * X[:, 0]) + 5 * validation_mask(Rows(X, X[:, 0])))
    candidate = fit(rows, Spec())
    assert candidate.losses.mean() > 4 * rmse(candidate.model, rows) ** 2


def test_a_glitch_in_either_column_does_not_spoil_the_model():
    rows = quantised(0)
    rows.y[10] = rows.X[20, 0] = -3276.7
    assert rmse(fit(rows, Spec()).model, quantised(1)) < 1.3


def test_a_flat_target_gives_a_constant():
    rows = Rows(quantised(0).X, np.full(250, 22.1))
    assert fit(rows, Spec()).model.predict(np.array([[0.0], [99.0]])).tolist() == [22.1, 22.1]


def test_too_few_rows_or_one_class_are_refused_with_the_reason():
    with pytest.raises(CannotFit, match="needs 8"):
        fit(quantised(0, 7), Spec())
    with pytest.raises(CannotFit, match="one class"):
        fit(Rows(quantised(0).X, np.zeros(250), ("a", "b")), Spec("svm"))


def test_threads_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    rows = Rows(X, np.sin(X[:, 0]) + rng.normal(0, 0.2, 400))
    whole = fit(rows, Spec()).model
    np.testing.assert_array_equal(fit(rows, Spec(), jobs=2).model.dual, whole.dual)


def test_a_model_does_not_grow_with_the_window():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    rows = Rows(X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.2, 6000))
    for size in (400, 4000):
        model = fit(rows.take(slice(size)), Spec()).model
        assert len(model.basis) <= 128
        assert rmse(model, rows.take(slice(4000, None))) < 0.23


def test_an_rbf_model_follows_the_trend_past_its_readings_but_not_up_a_spike():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 300)
    model = fit(Rows(x[:, None], 2 * x + np.sin(2 * x) + rng.normal(0, 0.1, 300)), Spec()).model
    beyond, spike = model.predict(np.array([[16.0], [1e6]]))
    assert beyond == pytest.approx(32, abs=4)
    assert spike < 45


def test_a_large_window_is_not_copied():
    X = np.random.default_rng(0).normal(size=(100_000, 128))
    rows = Rows(X, X[:, 0].copy())
    tracemalloc.start()
    candidate = fit(rows, Spec("svr", "linear"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * X.nbytes
    assert candidate.losses.mean() < 1e-4
