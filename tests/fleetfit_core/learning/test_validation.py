import numpy as np

from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.svm.estimators import constant_model
from fleetfit_core.learning.validation import fold_numbers, judge


def test_folds_are_runs_in_time_of_each_class():
    y = np.array([0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1.0])
    assert fold_numbers(y, True).tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 0, 1, 2, 3]
    assert fold_numbers(y, False).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]


def test_a_model_is_judged_on_the_newest_quarter_that_has_targets():
    rows = Rows(np.zeros((10, 1)), np.array([0, 1, 2, 3, 4, 5, 6, np.nan, 8, np.nan]))
    assert judge(constant_model(rows), rows, Spec()).losses.tolist() == [36, 64]
