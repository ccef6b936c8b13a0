import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem

from fleetfit_core.errors import DataError
from fleetfit_core.learning.mocha.local import Subproblem
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.sharing.features import FeatureMap
from fleetfit_core.learning.sharing.learner import Learner
from fleetfit_core.learning.sharing.records import Round, Score, Setup
from fleetfit_core.learning.validation import Candidate, judge, validation_mask

RNG = np.random.default_rng(0)
MAP = FeatureMap(np.array([1e5, 0.0]), np.array([50.0, 2.0]), RNG.normal(size=(12, 2)), 0.7)
REGRESSION = Setup(Spec("svr"), MAP, (), 20.0, 3.0, 0.1)
CLASSES = Setup(Spec("svm"), MAP, ("a", "b", "c"))


def readings(count, labels=(), seed=0):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(count, 2))
    y = rng.integers(len(labels), size=count).astype(float) if labels else 20 + 3 * Z[:, 0]
    return Rows(MAP.centre + MAP.scale * Z, y, labels)


def fitting(setup, final=False):
    zeros = np.zeros(setup.shape)
    return Round(1, mocha=Subproblem(zeros, zeros, 1.0, 20.0), final=final)


def test_the_features_have_the_inner_products_of_scikit_learns_nystroem():
    X = readings(30).X
    theirs = Nystroem(gamma=MAP.gamma, n_components=12).fit(MAP.landmarks)
    A, B = MAP.transform(X), theirs.transform((X - MAP.centre) / MAP.scale)
    np.testing.assert_allclose(A @ A.T, B @ B.T, atol=1e-4)


@pytest.mark.parametrize(
    ("setup", "labels"), [(REGRESSION, ()), (CLASSES, ("c", "a")), (CLASSES, ("b", "new"))]
)
def test_a_score_is_that_of_the_delivered_model_on_the_validation_rows(setup, labels):
    rows = readings(200, labels)
    ours, theirs = np.random.default_rng(1).normal(size=(2, *setup.shape))
    incumbent = judge(setup.model(theirs), rows, setup.spec)
    [score] = Learner(setup, rows, incumbent).answer(Round(0, trials=(ours,))).scores
    losses = judge(setup.model(ours), rows, setup.spec).losses
    assert score.rows == len(losses)
    assert score.loss == pytest.approx(losses.mean())
    assert score.incumbent == pytest.approx(incumbent.losses.mean())
    assert score.error >= (losses - incumbent.losses).std() / len(losses) ** 0.5


def test_validation_rows_join_the_fit_only_at_the_end():
    rows = readings(80)
    changed = Rows(rows.X, np.where(validation_mask(rows), 0.0, rows.y))
    for final in (False, True):
        one, other = (
            Learner(REGRESSION, each, None).answer(fitting(REGRESSION, final)).mocha.v
            for each in (rows, changed)
        )
        assert np.array_equal(one, other) != final


def test_a_node_without_labels_answers_with_nothing():
    rows = Rows(readings(20).X, np.full(20, np.nan))
    learner = Learner(CLASSES, rows, None)
    assert learner.answer(fitting(CLASSES)).mocha is None
    assert learner.answer(Round(2, trials=(np.zeros(CLASSES.shape),), guest=True)).scores == ()


def test_a_full_window_in_the_widest_map_stays_small_and_stands_for_all_its_rows():
    wide = FeatureMap(MAP.centre, MAP.scale, RNG.normal(size=(256, 2)), 20.0)
    setup, rows = Setup(Spec("svr"), wide, (), 20.0, 3.0), readings(100_000)
    tracemalloc.start()
    result = Learner(setup, rows, None).answer(fitting(setup, final=True))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert result.mocha.loss == pytest.approx(np.abs(rows.y - 20).mean() / 3, rel=0.01)


def test_what_does_not_fit_the_rows_is_refused():
    rows = readings(40)
    with pytest.raises(DataError, match="shape"):
        Learner(REGRESSION, rows, None).answer(Round(0, trials=(np.zeros((3, 1)),)))
    with pytest.raises(DataError, match="shape"):
        Learner(REGRESSION, Rows(rows.X[:, :1], rows.y), None)
    with pytest.raises(DataError, match="is a class"):
        Learner(CLASSES, rows, None)
    with pytest.raises(DataError, match="other rows"):
        Learner(REGRESSION, rows, Candidate(REGRESSION.model(np.zeros((13, 1))), np.zeros(3)))
    with pytest.raises(DataError, match="negative"):
        Score(10, -1.0)


def test_a_node_imports_only_numpy():
    code = (
        "import sys, fleetfit_core.learning.sharing.learner;"
        "import fleetfit_core.learning.sharing.settings;"
        "sys.exit(bool({'scipy', 'sklearn', 'onnx'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
