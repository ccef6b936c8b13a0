import math

import numpy as np
import pytest

from fleetfit_core.learning.alarm import Flag, Gauge, Interval, calibrate, limit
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
    gauge = Gauge(0.005, np.abs(np.random.default_rng(0).normal(size=2000)))
    flag, raised = Flag(), []
    for error in errors:
        flag.observe(0.0, gauge.observe(error))
        raised.append(flag.raised)
    return raised


def test_one_marginal_reading_raises_nothing_but_a_gross_one_does():
    assert not any(flags([0, 3.3, 0, 0, 0, 3.3]))
    assert flags([0, 9, 0, 0, 0, 0]) == [False, True, True, True, False, False]


def test_a_fault_that_comes_and_goes_holds_the_flag_steady_and_teaches_nothing():
    raised = flags([12, 0.1] * 2000 + [0, 0, 0, 5])
    assert all(raised[:4000])
    assert raised[-2:] == [False, True]


def test_a_slow_wander_is_followed():
    errors = np.abs(np.random.default_rng(1).normal(size=6000)) * np.geomspace(1, 20, 6000)
    assert np.mean(flags(errors)) < 0.02


def test_an_interval_keeps_its_coverage_when_errors_swell_and_shrink():
    rng = np.random.default_rng(0)
    errors = np.abs(rng.normal(size=3000)) * np.repeat([1, 30, 0.2, 5, 1, 100], 500)
    interval, covered = Interval(np.zeros(0)), 0
    for error in errors:
        covered += error <= interval.half_width
        interval.observe(error)
    assert 0.88 < covered / len(errors) < 0.92
