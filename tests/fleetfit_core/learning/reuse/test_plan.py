import numpy as np
import pytest

from fleetfit_core.learning.mmd import distances
from fleetfit_core.learning.reuse.check import Evidence
from fleetfit_core.learning.reuse.plan import ReusePlan, ReuseSettings, Step
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.svm.estimators import constant_model
from fleetfit_core.learning.svm.ocsvm import take_survey
from fleetfit_core.learning.svm.tuning import fit

SPEC = Spec("svr", "linear")
YES, NO = Evidence(True, True), Evidence(False, True, error=1.0)


def rows(node, count=60):
    rng = np.random.default_rng(node)
    X = rng.normal(size=(count, 2))
    return Rows(X, X[:, node % 2] + rng.normal(0, 0.3, count))


@pytest.fixture(scope="module")
def model():
    return fit(rows(0), SPEC).model


def plan_for(sizes, rule="auto", **known):
    surveys = {str(n): take_survey(rows(n, size), SPEC, 0) for n, size in enumerate(sizes)}
    listed = list(surveys.values())
    mmds = distances(listed, fleet_scale(listed), 0)
    return ReusePlan(surveys, mmds, SPEC, ReuseSettings(rule=rule), **known)


def drive(plan, train, check):
    steps, holders = [], set()
    while step := plan.next_step():
        assert set(step.offers.values()) <= holders
        assert not step.offers.keys() & step.train
        for node in step.train:
            if model := train():
                holders.add(node)
            plan.trained(node, model, 0.1)
        for node, donor in step.offers.items():
            plan.checked(node, check(node, donor))
        steps.append(step)
    return steps


def test_two_groups_take_two_donors(model):
    plan = plan_for([200] * 60)
    steps = drive(plan, lambda: model, lambda a, b: NO if (int(a) - int(b)) % 2 else YES)
    assert len(steps) == 2
    assert sum(len(step.train) for step in steps) <= 3


def test_a_fleet_that_refuses_everything_trains_in_few_steps(model):
    plan = plan_for([60] * 200)
    assert len(drive(plan, lambda: model, lambda *_: NO)) <= 16
    assert all(d.trained and len(d.attempts) <= 6 for d in plan.decisions.values())


@pytest.mark.parametrize("rule", ["auto", "published"])
@pytest.mark.parametrize("seed", range(8))
def test_any_answers_end_the_plan_with_no_work_repeated(model, rule, seed):
    rng = np.random.default_rng(seed)
    plan = plan_for(rng.choice([1, 5, 12, 60], rng.integers(1, 14)), rule)
    steps = drive(plan, lambda: rng.choice([model, None]), lambda *_: rng.choice([YES, NO, None]))
    work = [each for step in steps for each in (*step.train, *step.offers.items())]
    assert len(work) == len(set(work))
    assert all(decision.sentence().endswith(".") for decision in plan.decisions.values())


def test_a_joining_node_is_served_without_disturbing_the_rest():
    plan = plan_for([60] * 6, donors=["0", "1"], needy=["5"])
    assert plan.next_step() == Step((), {"5": "1"})
    plan.checked("5", YES)
    assert plan.next_step() is None
    assert list(plan.decisions) == ["5"]


def test_a_model_with_one_answer_is_never_offered():
    plan = plan_for([60] * 4)
    assert not any(step.offers for step in drive(plan, lambda: constant_model(rows(0)), None))
    assert "same answer" in plan.decisions["0"].sentence()
