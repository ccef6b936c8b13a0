import numpy as np

from fleetfit_core.learning.model import Model
from fleetfit_core.learning.svm.compact import compact


def test_a_model_that_no_projection_matches_is_still_cut_to_the_bound():
    rng = np.random.default_rng(0)
    X, dual = rng.normal(size=(1500, 2)), rng.normal(size=(1500, 1))
    whole = Model(np.zeros(2), np.ones(2), np.zeros((2, 1)), X, dual, np.zeros(1), 2.0)
    cut = compact(whole, X, error=0.0)
    assert len(cut.basis) == 1000
    assert np.std(cut.scores(X) - whole.scores(X)) < 0.05 * np.std(whole.scores(X))
