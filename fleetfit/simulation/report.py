"""report.html: the dashboard's page, with a finished simulation inside it."""

import math
import time

import numpy as np

from agent.window import Window
from broker_coordinator.dashboard import page
from broker_coordinator.dashboard.snapshot import Camera
from fleetfit.simulation.fleet import SimulatedFleet
from fleetfit.simulation.results import Results
from fleetfit.simulation.scenario import Scenario
from fleetfit_core.learning import alarm
from fleetfit_core.learning.inference import Session

_ROWS_A_NODE = 120
_ROWS_IN_ALL = 30_000  # which keeps the file to a few megabytes


def title(scenario: Scenario) -> str:
    """It names no folders, as a report gets passed around."""
    data = scenario.options.data
    return "A synthetic fleet" if data is None else f"A simulation of {data.resolve().name}"


def render(fleet: SimulatedFleet, results: Results) -> str:
    now, camera = time.monotonic(), Camera(fleet.coordinator)
    rows = min(_ROWS_A_NODE, _ROWS_IN_ALL // len(results.nodes))
    nodes = {}
    for name, result in results.nodes.items():
        detail = fleet.coordinator.detail(name, now).model_dump(mode="json", exclude={"node"})
        scores = {"held_out": result.held_out, "alone": result.alone, "constant": result.constant}
        nodes[name] = {
            "detail": detail | {"predictions": _predictions(fleet, name, rows)},
            "scores": {key: score.headline if score else None for key, score in scores.items()},
        }
    report = {
        "snapshot": camera.develop(camera.expose(now)).model_dump(mode="json"),
        "cpu_training_everywhere": results.cpu_training_everywhere,
        "nodes": nodes,
    }
    return page.render(title(fleet.scenario), report)


def _predictions(fleet: SimulatedFleet, name: str, most: int) -> list[dict[str, object]]:
    """What the model in force makes of the node's last held-out rows."""
    assignment = fleet.agents[name].assignment
    assert assignment
    seen, held_out = fleet.scenario.split(name)
    rows = Window(assignment.task, most).add(list(enumerate(held_out, len(seen)))[-most:])
    if not (rows and assignment.models.current):
        return []
    answers, _ = Session(assignment.models.current.built.onnx).run(np.array([r.x for r in rows]))
    if not assignment.task.target:
        return [
            {"reading": row.number, "anomaly": answers[i] == alarm.LABELS[1]}
            for i, row in enumerate(rows)
        ]
    return [
        {"reading": row.number, "actual": row.target, "prediction": _short(answers[i])}
        for i, row in enumerate(rows)
    ]


def _short(answer: float | str) -> float | str | None:
    if isinstance(answer, str):
        return answer
    return float(f"{answer:.7g}") if math.isfinite(answer) else None
