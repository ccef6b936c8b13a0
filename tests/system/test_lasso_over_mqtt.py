"""The rounds that cross a real broker solve the problem that the Python API solves."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.lasso_problems import Problem
from fleetfit.simulation.fleet import SimulatedFleet
from fleetfit.simulation.scenario import Options, prepare
from fleetfit_core.config import Connection
from fleetfit_core.learning.sharing.settings import SharingSettings
from fleetfit_core.protocol.codec import decode
from fleetfit_core.protocol.work import Request
from tests.brokers import Subscriber

LAM, C = 3.0, 0.5


@pytest.mark.parametrize("model", ["svr", "svm", "logistic"])
def test_a_fleet_reaches_the_optimum_of_network_lasso_and_of_cvxpy(tmp_path, broker, model):
    rng, lines = np.random.default_rng(0), ["node,a,b,y"]
    for node in range(6):
        for a, b in rng.normal(size=(60, 2)):
            y = a + (node % 2 - 0.5) * b + rng.normal(0, 0.5)
            lines.append(f"{node},{a},{101_325 + 50 * b},{y if model == 'svr' else y > 0}")
    (data := tmp_path / "all.csv").write_text("\n".join(lines))
    scenario = prepare(Options(data, "y", ("a", "b"), "node", model, "linear", "lasso", holdout=0))
    settings = scenario.settings.model_copy(update={"lasso": SharingSettings(lam=LAM, C=C)})
    scenario, connection = replace(scenario, settings=settings), Connection(broker=broker.url)
    with Subscriber(broker.port) as subscriber, SimulatedFleet(scenario, connection) as fleet:
        fleet.start()
        fleet.cycle()
        edges = fleet.coordinator.library.ledger.progress.edges
        nodes = [agent.assignment for agent in fleet.agents.values()]

    asked = (decode(Request, payload).work for payload in subscriber.payloads("to/0/main/request"))
    setup = next(work.setup for work in asked if work.kind == "solve")
    designs = [setup.design(node.window.rows()) for node in nodes]
    problem = Problem(
        [X for X, _ in designs],
        [Y[:, 0] for _, Y in designs],
        np.array([(int(j), int(k)) for j, k, _ in edges]),
        np.array([weight for *_, weight in edges]),
        setup.loss,
        C=C,
        lam=LAM,
        epsilon=setup.epsilon,
    )
    models = [node.models.current.built.model for node in nodes]
    raw = [np.append(each.linear, each.intercept - setup.target_centre) for each in models]
    delivered = problem.objective(np.array(raw) / setup.target_scale)
    assert delivered == pytest.approx(problem.objective(problem.fit()[1]), rel=1e-3)
    assert delivered == pytest.approx(problem.objective(problem.solve()), rel=1e-3)
