import math

import numpy as np
import pytest

from fleetfit_core.learning.alarm import Alarm, calibrate, limit
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.svm.ocsvm import take_survey


@pytest.mark.parametrize("seen", [25, 200, 2000])
@pytest.mark.parametrize("rate", [0.1, 0.005])
def test_a_limit_is_exceeded_at_about_its_rate(seen, rate):
    rng = np.random.default_rng(0)
    limits = [limit(np.abs(rng.normal(size=seen)), rate) for _ in range(300)]
    exceeded = np.mean([math.erfc(value / math.sqrt(2)) for value in limits])
    assert rate / 2 < exceeded < 2 * rate


def test_too_few_scores_give_no_limit():
    assert limit([1.0, 2.0], 0.1) == math.inf


def detector(X, rate=0.01):
    survey = take_survey(Rows(X, np.full(len(X), np.nan)), Spec(), 0)
    return calibrate(survey.ocsvm, X, rate)[0]


def test_a_detector_flags_its_stated_share_and_all_that_is_far_away():
    rng = np.random.default_rng(0)
    model = detector(rng.normal(size=(2000, 3)))
    assert 0.004 < model.predict(rng.normal(size=(20_000, 3))).mean() < 0.02
    assert model.predict(rng.normal(size=(100, 3)) + 8).all()


def test_a_constant_sensor_is_not_an_anomaly():
    flat = np.full((300, 2), 21.5)
    assert not detector(flat).predict(flat).any()


def flags(errors):
    usual = np.abs(np.random.default_rng(0).normal(size=1000))
    alarm, raised = Alarm(0.01, usual, usual), []
    for error in errors:
        alarm.observe(0.0, error)
        raised.append(alarm.raised)
    return raised


def test_one_marginal_reading_raises_nothing_but_a_gross_one_does():
    assert not any(flags([0, 3.3, 0, 0, 0, 3.3]))
    assert flags([0, 9, 0, 0, 0, 0]) == [False, True, True, True, False, False]


def test_a_fault_that_comes_and_goes_holds_the_flag_steady():
    assert all(flags([3.3, 0.1] * 2000)[2:])
