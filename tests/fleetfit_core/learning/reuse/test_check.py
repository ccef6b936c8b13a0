from dataclasses import replace

import numpy as np
import pytest

from fleetfit_core.learning.reuse.check import Terms, check_offer
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import Moments
from fleetfit_core.learning.svm.estimators import constant_model
from fleetfit_core.learning.svm.tuning import fit
from fleetfit_core.learning.validation import validation_mask

SPEC = Spec()


def wave(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(400, 1))
    return Rows(X, X[:, 0] + np.sin(2 * X[:, 0]) + rng.normal(0, 0.4, len(X)))


@pytest.fixture(scope="module")
def offer():
    return fit(wave(0), SPEC).model, Terms(Moments.of(wave(0)))


def test_a_like_node_accepts_and_its_yardstick_is_the_noise(offer):
    candidate, evidence = check_offer(offer[0], wave(1), SPEC, offer[1])
    assert evidence.accepted and evidence.verified
    assert evidence.reference == pytest.approx(0.4, rel=0.1)
    assert len(candidate.losses) == validation_mask(wave(1)).sum()


def test_a_node_in_other_units_takes_the_model_moved(offer):
    rows = Rows(wave(1).X * 100 + 1e5, wave(1).y * 1.8 + 32)
    candidate, evidence = check_offer(offer[0], rows, SPEC, replace(offer[1], tolerance=0.3))
    assert evidence.moved
    assert np.std(candidate.model.predict(rows.X) - rows.y) == pytest.approx(0.72, rel=0.25)


def test_one_glitch_does_not_hide_an_opposite_relation(offer):
    y = -wave(1).y
    y[50] = -3276.7
    candidate, evidence = check_offer(offer[0], Rows(wave(1).X, y), SPEC, offer[1])
    assert candidate is None
    assert evidence.sentence().startswith("Refused")


def test_tolerance_decides_a_near_miss(offer):
    rows = Rows(wave(1).X, wave(1).y + 0.5 * np.cos(5 * wave(1).X[:, 0]))
    verdicts = [
        check_offer(offer[0], rows, SPEC, replace(offer[1], tolerance=tolerance))[1].accepted
        for tolerance in (0.1, 0.8)
    ]
    assert verdicts == [False, True]


@pytest.mark.parametrize("measure", ["error", "score"])
def test_answering_the_majority_class_is_refused(measure):
    X = np.random.default_rng(0).normal(size=(300, 2))
    rows = Rows(X, (np.arange(300) % 20 == 19) * 1.0, ("no", "yes"))
    terms = Terms(Moments.of(rows), 0.2, measure)
    candidate, evidence = check_offer(constant_model(rows), rows, Spec("logistic"), terms)
    assert candidate is None
    assert evidence.fault == "one answer"


@pytest.mark.parametrize("targets", [0, 3])
def test_too_few_targets_leave_the_model_unverified(offer, targets):
    rows = Rows(wave(1).X, np.where(np.arange(400) < targets, wave(1).y, np.nan))
    candidate, evidence = check_offer(offer[0], rows, SPEC, offer[1])
    assert candidate.model is offer[0]
    assert not evidence.verified


def test_a_model_that_overflows_or_has_other_features_is_refused(offer):
    model, terms = offer
    wide = Rows(np.tile(wave(1).X, 2), wave(1).y)
    for bad, rows in ((replace(model, linear=np.full((1, 1), 1e300)), wave(1)), (model, wide)):
        assert check_offer(bad, rows, SPEC, terms)[1].fault == "unusable"
