"""A run of rounds outlives a fifth of its nodes and a tenth of its messages."""

import numpy as np
import pytest

from tests.memory import TASK, line


def survivors_error(fleet, dying):
    slopes = {f"n{number}": 2 + number % 2 for number in range(15)}
    fleet.start_coordinator()
    for seed, (name, slope) in enumerate(slopes.items()):
        fleet.start_agent(name, line(40, slope, noise=1, seed=seed))
    ledger = fleet.coordinator.library.ledger
    fleet.run(until=lambda: ledger.progress and ledger.progress.rounds >= 4)
    for name in dying:
        fleet.kill(fleet.agents[name], will=False)
    view = fleet.settle()
    survivors = list(slopes)[3:]
    assert {view.nodes[name].origin for name in survivors} == {view.task.strategy}
    return np.mean([fleet.error(n, line(500, slopes[n], noise=1, seed=99)) for n in survivors])


@pytest.mark.parametrize("strategy", ["lasso", "mocha"])
def test_the_survivors_score_as_in_a_clean_run(memory_fleet, strategy):
    task = TASK | {"strategy": strategy}
    clean = survivors_error(memory_fleet(task=task), [])
    assert survivors_error(memory_fleet(task=task, loss=0.1), ["n0", "n1", "n2"]) < 1.03 * clean


def test_a_node_that_missed_the_rounds_trains_rather_than_take_a_poor_model(memory_fleet):
    fleet = memory_fleet(task=TASK | {"strategy": "lasso"})
    fleet.start_coordinator()
    for seed, (name, slope) in enumerate({"a": 2, "b": 2, "c": 2, "odd": -2}.items()):
        fleet.start_agent(name, line(100, slope, seed=seed))
    conductor = fleet.coordinator.conductor

    def lose_its_rounds(message):
        solving = conductor.exchange and conductor.exchange.ask.setup
        return None if solving and message.topic.endswith("/odd/main/request") else message

    fleet.tamper = lose_its_rounds
    odd = fleet.settle().nodes["odd"]
    assert (odd.origin, odd.trained, odd.verified) == ("own", True, True)
    assert fleet.error("odd", line(200, -2, seed=9)) < 0.12
