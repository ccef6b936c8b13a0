"""State that an earlier release wrote opens whole."""

import json
import shutil
from pathlib import Path

import pytest

from fleetfit_core.state import FORMAT, Store
from tests.fixtures.write_state import NODES, SETTINGS
from tests.memory import line

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_fleet_resumes_from_state_of_each_format(memory_fleet, tmp_path, version):
    folder = shutil.copytree(FIXTURES / f"state-{version}", tmp_path / "state")
    fleet = memory_fleet(**SETTINGS)
    fleet.stores = {path.stem: Store(path) for path in folder.iterdir()}
    coordinator = fleet.start_coordinator()
    known = coordinator.view(fleet.now).nodes
    agents = {name: fleet.start_agent(name).assignment for name in NODES}

    assert {name: len(agent.window) for name, agent in agents.items()} == {"a": 203, "b": 40}
    assert agents["a"].models.previous and agents["a"].detectors.current
    assert set(coordinator.library.surveys) == set(NODES) and coordinator.library.donors
    for name in NODES:
        assert known[name].model == fleet.model(name).id
        assert known[name].model in coordinator.library.backups
        assert fleet.error(name, line(100, seed=9)) < 0.3

    fleet.settle()
    fleet.run(60)
    waiting = [json.loads(payload)["reading"] for payload in fleet.payloads("/a/main/prediction")]
    assert waiting[-3:] == [200, 201, 202]
    assert not fleet.jobs
    assert not any(store.problems for store in fleet.stores.values())
