from dataclasses import replace

import numpy as np
import pytest

from fleetfit_core.errors import DataError
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import SAMPLE_ROWS
from fleetfit_core.learning.svm.ocsvm import fit_ocsvm, take_survey


def test_about_nu_of_new_readings_fall_outside():
    past, new = np.random.default_rng(0).normal([1e5, 20], [300, 0.5], size=(2, 3000, 2))
    assert np.mean(fit_ocsvm(past, 0.05).scores(new) < 0) == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("count", [1, 500])
def test_a_constant_sensor_is_inside_until_it_changes(count):
    model = fit_ocsvm(np.full((count, 2), 22.1), 0.1)
    assert (model.scores(np.array([[22.1, 22.1], [22.1, 30]]))[:, 0] >= 0).tolist() == [True, False]


def test_a_survey_is_bounded_and_keeps_scarce_targets():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    survey = take_survey(Rows(X, np.where(np.arange(20_000) < 5, 1.0, np.nan)), Spec(), 0)
    assert (survey.rows, survey.labelled, len(survey.sample)) == (20_000, 5, SAMPLE_ROWS)
    assert len(survey.sample.labelled()) == 5


@pytest.mark.parametrize(
    "change",
    [
        {"labelled": 9},
        {"class_counts": (1,)},
        {"sample": Rows(np.zeros((1, 3)), np.zeros(1))},
        {"sample": Rows(np.full((1, 2), 1e200), np.zeros(1))},
    ],
)
def test_an_inconsistent_survey_is_refused(change):
    with pytest.raises(DataError):
        replace(take_survey(Rows(np.zeros((1, 2)), np.zeros(1)), Spec(), 0), **change)
