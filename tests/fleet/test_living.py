"""What happens between cycles, with the real logic of both sides joined in memory."""

import json

import numpy as np
import pytest

from fleetfit_core.errors import FleetfitError
from fleetfit_core.protocol.party import Publish
from fleetfit_core.state import Store
from tests.memory import TASK, TOPICS, line


@pytest.fixture
def fleet(memory_fleet):
    """Four alike nodes that have been through their first cycle."""
    fleet = memory_fleet()
    fleet.start_coordinator()
    for seed, name in enumerate("abcd"):
        fleet.start_agent(name, line(1500, seed=seed))
    fleet.settle()
    fleet.run(60)
    fleet.jobs.clear()
    fleet.sent.clear()
    return fleet


def stream(fleet, name, readings, batch=50):
    for start in range(0, len(readings), batch):
        fleet.feed(name, readings[start : start + batch])
        fleet.run(5)


def said(fleet, leaf, node="a"):
    return [json.loads(payload) for payload in fleet.payloads(f"/{node}/main/{leaf}")]


def alerts(fleet, kind):
    return [alert for alert in said(fleet, "alert") if alert["kind"] == kind]


def test_a_node_that_joins_is_served_without_disturbing_the_rest(fleet):
    fleet.start_agent("new", line(400, seed=9))
    node = fleet.settle().nodes["new"]
    assert (node.origin, node.verified, node.trained) == ("reused", True, False)
    assert {name for name, _ in fleet.jobs} == {"new"}


def test_donors_outlive_a_restart_of_the_coordinator(fleet):
    fleet.kill(fleet.coordinator)
    fleet.start_coordinator()
    fleet.start_agent("new", line(400, seed=9))
    assert fleet.settle().nodes["new"].origin == "reused"
    assert {name for name, _ in fleet.jobs} == {"new"}


def test_a_node_with_no_target_is_unverified_until_it_is_labelled(fleet):
    readings = line(300, seed=9)
    fleet.start_agent("new", [{"x": reading["x"]} for reading in readings])
    assert fleet.settle().nodes["new"].verified is False
    assert fleet.error("new", readings) < 0.5
    for number, reading in enumerate(readings[:60]):
        label = json.dumps({"value": reading["y"], "first": number})
        fleet.publish(Publish(TOPICS.to_node("new", "label"), label.encode()))
    fleet.run(1)
    assert fleet.settle().nodes["new"].verified is True


def test_a_label_covers_a_span_of_time_and_survives_a_restart(memory_fleet):
    fleet = memory_fleet(task=TASK | {"model": "svm"})
    fleet.start_coordinator()
    agent = fleet.start_agent("a")
    for second in range(100):
        fleet.feed("a", [{"x": float(second)}])
        fleet.run(1)
    label = b'{"value": "01", "seconds": 10, "ago": 20.5}'
    fleet.publish(Publish(TOPICS.to_node("a", "label"), label))
    fleet.run(1)
    assert json.loads(fleet.payloads("labelled")[0])["readings"] == 10
    fleet.kill(agent)
    rows = fleet.start_agent("a").assignment.window.rows().labelled()
    assert (rows.X[:, 0].tolist(), rows.labels) == (list(range(70, 80)), ("01",))


def test_a_shift_is_noticed_and_the_error_recovers(fleet):
    shifted = line(1200, slope=-1, offset=3, seed=7)
    stream(fleet, "a", shifted)
    assert len(alerts(fleet, "drift")) == 1
    assert fleet.error("a", shifted) < 0.12
    assert not said(fleet, "prediction")[-1]["anomaly"]
    assert {name for name, _ in fleet.jobs} == {"a"}


def test_a_world_that_never_settles_is_retrained_for_at_a_bounded_rate(fleet):
    started = fleet.now
    for turn in range(1, 20):
        stream(fleet, "a", line(500, offset=3 * turn, seed=turn))
    assert 2 <= len(alerts(fleet, "drift")) <= 1 + (fleet.now - started) / 600


def test_steady_data_gives_few_alarms_honest_intervals_and_no_retraining(fleet):
    stream(fleet, "a", line(10_000, seed=7), batch=500)
    predictions = said(fleet, "prediction")
    assert [p["reading"] for p in predictions] == list(range(1500, 11_500))
    assert np.mean([p["anomaly"] for p in predictions]) <= 2 * 0.01
    assert 0.85 <= np.mean([p["low"] <= p["actual"] <= p["high"] for p in predictions]) <= 0.95
    assert not fleet.jobs


@pytest.mark.parametrize(
    ("reading", "cause"),
    [({"x": 9.0, "y": 18.0}, "unlike its past"), ({"x": 0.0, "y": 2.0}, "far from its prediction")],
)
def test_odd_inputs_and_odd_targets_both_raise_an_alert(fleet, reading, cause):
    stream(fleet, "a", [reading, *line(5)])
    assert [alert["kind"] for alert in said(fleet, "alert")] == ["anomaly", "normal"]
    assert cause in alerts(fleet, "anomaly")[0]["text"]


def test_a_daily_cycle_is_learnt_whole_and_then_left_alone(memory_fleet):
    day, rng = 4000, np.random.default_rng(0)
    hour = np.arange(7 * day) * 2 * np.pi / day
    x, y = np.sin([hour, hour - 0.4]) + rng.normal(0, 0.03, (2, len(hour)))
    fleet = memory_fleet(nodes={"retrain_interval": 0})
    fleet.start_coordinator()
    fleet.start_agent("a", window=2000)
    stream(fleet, "a", [{"x": a, "y": b} for a, b in zip(x.tolist(), y.tolist(), strict=True)], 100)
    late = [p for p in said(fleet, "prediction") if p["reading"] > 4 * day]
    assert np.mean([p["anomaly"] for p in late]) <= 0.02
    assert 0.85 <= np.mean([p["low"] <= p["actual"] <= p["high"] for p in late]) <= 0.95
    assert sum(alert["reading"] > 4 * day for alert in alerts(fleet, "drift")) <= 1


def test_a_spike_in_the_window_does_not_hide_a_later_shift(memory_fleet):
    fleet = memory_fleet()
    fleet.start_coordinator()
    fleet.start_agent("a", [*line(990), {"x": 0.0, "y": -3276.0}, *line(9)])
    fleet.settle()
    stream(fleet, "a", shifted := line(600, offset=20, seed=1))
    assert fleet.error("a", shifted) < 0.15


def test_labels_that_come_late_reveal_a_shift_too(fleet):
    shifted = line(400, offset=5, seed=1)
    stream(fleet, "a", [{"x": reading["x"]} for reading in shifted])
    for number, reading in enumerate(shifted, 1500):
        label = json.dumps({"value": reading["y"], "first": number})
        fleet.publish(Publish(TOPICS.to_node("a", "label"), label.encode()))
    fleet.run(30)
    assert fleet.error("a", shifted) < 0.15


def test_a_sensor_that_goes_quiet_is_reported(fleet):
    stream(fleet, "a", [{"x": reading["x"]} for reading in line(1000)], batch=500)
    assert "stopped holding the target" in fleet.agents["a"].status().problems[0]
    fleet.run(700)
    assert "gone quiet" in fleet.coordinator.view(fleet.now).nodes["a"].problems[0]


def test_an_anomaly_is_closed_after_a_restart(fleet):
    stream(fleet, "a", [{"x": 0.0, "y": 50.0}])
    fleet.run(60)
    fleet.kill(fleet.agents["a"])
    fleet.start_agent("a")
    stream(fleet, "a", line(1))
    assert said(fleet, "alert")[-1]["kind"] == "normal"


def test_a_slow_link_is_not_swamped_with_repeats(fleet):
    clear_at = 0

    def crawl(message):  # node a's link carries 1,200 bytes a second
        nonlocal clear_at
        if "/a/" not in message.topic or message.payload in crawled:
            return message
        clear_at = max(clear_at, fleet.now) + 0.3 + len(message.payload) / 1200
        fleet.later(clear_at - fleet.now, fleet.coordinator, lambda _: arrive(message))
        entered.append(message)
        return None

    def arrive(message):
        crawled.append(message.payload)
        fleet.publish(message)
        crawled.clear()

    entered, crawled, fleet.tamper = [], [], crawl
    fleet.coordinator.retrain()
    assert fleet.settle().rounds
    payloads = [message.payload for message in entered]
    assert sum(map(len, payloads)) <= 1.3 * sum(map(len, set(payloads)))


def test_a_coarse_sensor_that_sticks_is_not_mistaken_for_drift(memory_fleet):
    slow = 20 + 6 * np.sin(np.arange(2000) / 150)
    readings = [{"x": x, "y": float(round(x))} for x in slow.tolist()]
    fleet = memory_fleet()
    fleet.start_coordinator()
    fleet.start_agent("a", readings)
    fleet.settle()
    stream(fleet, "a", [reading | {"y": 85.0} for reading in readings])
    assert (len(alerts(fleet, "stuck")), len(alerts(fleet, "drift"))) == (1, 0)
    assert fleet.error("a", readings) < 0.4


def test_a_missing_value_gives_no_prediction_and_is_counted(fleet):
    stream(fleet, "a", [{"x": float("nan"), "y": 1.0}, {"y": 1.0}, {"x": float("inf")}])
    assert not said(fleet, "prediction")
    assert fleet.agents["a"].status().skipped == 3


def test_a_stuck_sensor_is_reported_and_not_learnt(fleet):
    before = fleet.model("a")
    stream(fleet, "a", [reading | {"y": 5.0} for reading in line(1000)])
    assert len(alerts(fleet, "stuck")) == 1
    assert fleet.coordinator.view(fleet.now).nodes["a"].suspect
    stream(fleet, "a", line(500))
    assert not fleet.coordinator.view(fleet.now).nodes["a"].suspect
    assert (fleet.model("a"), fleet.jobs) == (before, [])


def mislead(fleet):
    """Have node a take a model from a short spell of odd readings. Returns the model before."""
    good = fleet.model("a")
    stream(fleet, "a", line(300, offset=4, seed=5), batch=300)
    fleet.settle()
    assert fleet.model("a").id != good.id
    return good


def test_a_model_that_proves_worse_in_service_is_rolled_back(fleet):
    good = mislead(fleet)
    stream(fleet, "a", line(200, seed=6))
    assert fleet.model("a").id == good.id
    assert len(alerts(fleet, "rollback")) == 1
    assert fleet.coordinator.detail("a", fleet.now).history[-1].rollback


def test_an_operators_rollback_holds_through_drift_and_restarts_until_released(fleet):
    good = mislead(fleet)
    fleet.kill(fleet.agents["a"])
    fleet.run(1)
    assert "when it is next online" in fleet.coordinator.hold("a", True, fleet.now)
    fleet.kill(fleet.coordinator)
    fleet.start_coordinator()
    for _ in range(2):
        fleet.start_agent("a")
        fleet.run(10)
        stream(fleet, "a", line(400, offset=4))
        assert fleet.model("a").id == good.id
        fleet.kill(fleet.agents["a"])
    fleet.start_agent("a")
    fleet.run(10)
    with pytest.raises(FleetfitError, match="held"):
        fleet.coordinator.retrain("a")
    fleet.coordinator.hold("a", False, fleet.now)
    stream(fleet, "a", line(500, offset=4))
    assert fleet.error("a", line(100, offset=4)) < 0.15


def test_a_change_of_task_reaches_every_node_and_uses_the_readings_it_has(fleet):
    fleet.kill(fleet.coordinator)
    fleet.start_coordinator(task={"features": ["y"], "target": "x"})
    assert all(node.origin and node.rows == 1500 for node in fleet.settle().nodes.values())
    fleet.feed("a", [{"y": 2.0}])
    assert said(fleet, "prediction")[-1]["prediction"] == pytest.approx(1.0, abs=0.1)


def test_a_second_rollback_with_no_model_left_is_refused(memory_fleet):
    fleet = memory_fleet(task=TASK | {"strategy": "local"})
    coordinator = fleet.start_coordinator()
    fleet.start_agent("a", line(20, slope=1))
    fleet.settle()
    fleet.feed("a", line(200, seed=1))
    fleet.settle()
    for held in (True, False):
        coordinator.hold("a", held, fleet.now)
        fleet.run(3)
    with pytest.raises(FleetfitError, match="no earlier model"):
        coordinator.hold("a", True, fleet.now)


def test_with_no_coordinator_a_node_trains_for_itself_and_rejoins_later(fleet):
    fleet.kill(fleet.coordinator)
    fleet.run(200)
    shifted = line(600, slope=-1, seed=7)
    stream(fleet, "a", shifted)
    assert fleet.error("a", shifted) < 0.15
    fleet.start_coordinator()
    assert fleet.settle().nodes["a"].origin == "own"
    fleet.run(30)
    assert fleet.coordinator.model("a").linear[0, 0] < 0


def test_a_node_that_lost_its_state_gets_its_model_back(fleet):
    before = fleet.model("a")
    fleet.kill(fleet.agents["a"])
    fleet.stores["a"].close()
    fleet.stores["a"] = Store()
    fleet.start_agent("a", line(3))
    fleet.settle()
    assert fleet.model("a").id == before.id


def test_a_kill_loses_no_more_than_the_flush_interval(fleet):
    for _ in range(150):
        fleet.feed("a", line(1))
        fleet.run(1)
    before = fleet.model("a")
    fleet.kill(fleet.agents["a"])
    assert fleet.start_agent("a").status().rows >= 1500 + 150 - 60
    assert fleet.model("a") == before


def test_a_silent_node_goes_offline_without_a_will(fleet):
    fleet.kill(fleet.agents["a"], will=False)
    fleet.run(185)
    online = {name: node.online for name, node in fleet.coordinator.view(fleet.now).nodes.items()}
    assert online == {"a": False, "b": True, "c": True, "d": True}


def test_two_agents_with_one_name_are_reported(fleet):
    fleet.stores["original"] = fleet.stores.pop("a")
    fleet.start_agent("a", line(100))
    fleet.run(300)
    assert "two agents" in fleet.coordinator.view(fleet.now).nodes["a"].problems[-1]


def test_a_second_coordinator_stands_by_and_takes_over_when_the_first_dies(fleet):
    first = fleet.coordinator
    second = fleet.start_coordinator("other", task={"features": ["y"], "target": "x"})
    fleet.run(400)
    assert "two coordinators" in first.view(fleet.now).warnings[0]
    assert fleet.agents["a"].assignment.revision == first.revision
    fleet.kill(first)
    fleet.settle()
    assert fleet.agents["a"].assignment.revision == second.revision


def test_a_node_that_cannot_learn_says_why_and_is_asked_ever_less_often(memory_fleet):
    fleet = memory_fleet(task=TASK | {"model": "svm"})
    fleet.start_coordinator()
    fleet.start_agent("a", [reading | {"y": "fine"} for reading in line(100)])
    fleet.run(3600)
    view = fleet.coordinator.view(fleet.now)
    assert "its readings show only one class so far" in view.nodes["a"].problems
    assert view.waiting == "waiting for enough readings from a"
    assert 3 <= view.cycles <= 12


@pytest.mark.parametrize(
    ("policy", "published"),
    [({}, 100), ({"publish_interval": 10}, 10), ({"deadband": 0.5}, 4), ({"alerts_only": True}, 0)],
)
def test_the_policy_bounds_everyday_traffic(fleet, policy, published):
    fleet.kill(fleet.coordinator)
    fleet.start_coordinator(nodes=policy)
    fleet.run(5)
    for step in range(100):
        fleet.feed("a", [{"x": step / 100, "y": step / 50}])
        fleet.run(1)
    assert len(said(fleet, "prediction")) == published
    fleet.feed("a", [{"x": 0.0, "y": 50.0}])
    assert alerts(fleet, "anomaly")


def test_a_donor_can_be_forgotten_in_the_middle_of_a_cycle(fleet):
    (donor,) = fleet.coordinator.library.donors
    fleet.start_agent("new", line(400, seed=9))
    fleet.run(until=lambda: fleet.coordinator.busy)
    fleet.kill(fleet.agents[donor])
    fleet.coordinator.forget(donor, fleet.now)
    view = fleet.settle()
    assert (view.nodes["new"].origin, view.warnings) == ("own", ())
    assert donor not in view.nodes
