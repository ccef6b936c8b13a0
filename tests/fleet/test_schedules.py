"""Seeded schedules that drop, repeat, delay and reorder messages, and restart both sides.

FLEETFIT_SCHEDULES sets how many run.
"""

import os
import random

import pytest

from agent.slot import Slot
from tests.memory import TASK, line


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLEETFIT_SCHEDULES", 25))))
def test_every_node_ends_on_a_checked_model_that_nothing_has_superseded(
    memory_fleet, monkeypatch, seed
):
    rng = random.Random(seed)
    strategy = rng.choice(["auto", "auto", "reuse", "lasso", "mocha"])
    fleet = memory_fleet(
        seed=seed,
        loss=rng.uniform(0, 0.3),
        repeat=rng.uniform(0, 0.3),
        delay=rng.choice([0.1, 3, 30]),
        task=TASK | {"strategy": strategy},
    )
    taken = {}  # by agent: the serial of the request behind each model that it installed
    install = Slot.install

    def spy(slot, built, info):
        for agent in fleet.agents.values():
            if agent.assignment and slot is agent.assignment.models:
                taken.setdefault(agent, []).append((agent._serial, info.id))
        install(slot, built, info)

    monkeypatch.setattr(Slot, "install", spy)
    slopes = {"a": 2, "b": 2, "c": 2, "d": -2}
    fleet.start_coordinator()
    for number, (name, slope) in enumerate(slopes.items()):
        fleet.start_agent(name, line(120, slope, seed=seed + number)).save(fleet.now)
        fleet.run(rng.uniform(0, 2))
    for _ in range(rng.randrange(3)):
        fleet.run(rng.uniform(0, 15))
        victim = rng.choice([*slopes, None])
        fleet.kill(fleet.agents[victim] if victim else fleet.coordinator, will=rng.random() < 0.5)
        fleet.run(rng.uniform(0, 5))
        fleet.start_agent(victim) if victim else fleet.start_coordinator()

    fleet.settle()
    fleet.run(2 * fleet.delay)  # for the stragglers among the messages
    view = fleet.settle()

    assert not view.warnings or "two coordinators" in view.warnings[0]
    for name, slope in slopes.items():
        assert view.nodes[name].verified
        assert fleet.error(name, line(200, slope, seed=9999)) < 0.2
        if installs := taken.get(fleet.agents[name]):
            serials = [serial for serial, _ in installs]
            assert serials == sorted(serials)
            assert view.nodes[name].model == installs[-1][1]
