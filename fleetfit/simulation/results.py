"""Scoring the delivered models on the held-out rows, beside training alone and a constant guess."""

import time
from collections.abc import Sequence

import numpy as np

from agent.jobs import Job
from agent.window import Window
from agent.worker import perform
from broker_coordinator.view import Cost, NodeView
from fleetfit.simulation.fleet import SimulatedFleet
from fleetfit_core.learning import alarm
from fleetfit_core.learning.inference import Session
from fleetfit_core.learning.rows import Rows
from fleetfit_core.protocol import work
from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.messages import Origin
from fleetfit_core.protocol.topics import file_name


class Score(Record):
    """On held-out rows: RMSE, or both accuracies, or with no target the share flagged."""

    rmse: float | None = None
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    flagged: float | None = None

    @property
    def headline(self) -> float:
        return next(v for v in (self.rmse, self.accuracy, self.flagged) if v is not None)


class NodeResult(Record):
    origin: Origin | None
    donor: str | None
    trained: bool
    verified: bool | None
    rows: int
    skipped: int
    file: str | None
    why: str
    problems: tuple[str, ...]
    held_out: Score | None
    alone: Score | None
    constant: Score | None


class Results(Record):
    """The content of result.json. CPU is in seconds, after imports."""

    features: tuple[str, ...]
    target: str | None
    model: str
    kernel: str
    strategy: str
    synthetic: bool
    seed: int
    rounds: int
    reuse: str | None
    sharing: str | None
    cpu: float
    cpu_training_everywhere: float
    bytes_sent: int  # by all nodes and the coordinator, with status messages
    costs: dict[str, Cost]
    nodes: dict[str, NodeResult]


def evaluate(fleet: SimulatedFleet) -> Results:
    scenario, view = fleet.scenario, fleet.coordinator.view(time.monotonic())
    task = view.task
    scored = list(fleet.pool.map(lambda n: _node(fleet, n, view.nodes[n]), fleet.agents))
    return Results(
        features=task.features,
        target=task.target,
        model=task.model if task.target else "ocsvm",
        kernel=task.spec.kernel,
        strategy=task.strategy,
        synthetic=scenario.options.data is None,
        seed=scenario.options.seed,
        rounds=view.rounds,
        reuse=view.reuse,
        sharing=view.sharing,
        cpu=sum(cost.node_cpu + cost.coordinator_cpu for cost in view.costs.values()),
        cpu_training_everywhere=sum(cpu for _, cpu in scored),
        bytes_sent=fleet.bytes_sent,
        costs=view.costs,
        nodes={name: result for name, (result, _) in zip(fleet.agents, scored, strict=True)},
    )


def _node(fleet: SimulatedFleet, name: str, view: NodeView) -> tuple[NodeResult, float]:
    """The node's result, and the CPU time that training alone takes it."""
    assignment, data = fleet.agents[name].assignment, fleet.scenario.fleet.nodes[name]
    assert assignment
    task, current = assignment.task, assignment.models.current
    held_out = fleet.scenario.split(name)[1]
    window = Window(task, len(held_out))
    window.add(enumerate(held_out))
    seen, unseen = assignment.window.rows(), window.rows()
    alone = constant = None
    cpu = 0.0
    if task.target:
        unseen = unseen.labelled()
        rate = assignment.standing.policy.false_alarm_rate
        own = perform(Job(task=task, false_alarm_rate=rate, rows=seen, work=work.Train()))
        cpu, alone = own.cpu, _run(own.proposal.built.onnx, unseen) if own.proposal else None
        if len(seen.labelled()) and len(unseen):
            constant = _score([_commonplace(seen.labelled())] * len(unseen), unseen)
    result = NodeResult(
        origin=current.info.origin if current else None,
        donor=current.info.donor if current else None,
        trained=assignment.standing.trained,
        verified=current.info.verified if current else None,
        rows=data.rows,
        skipped=data.skipped,
        file=f"models/{file_name(name)}.onnx" if current else None,
        why=current.info.why if current else "",
        problems=view.problems if current else fleet.agents[name].status().problems,
        held_out=_run(current.built.onnx, unseen) if current else None,
        alone=alone,
        constant=constant,
    )
    return result, cpu


def _commonplace(rows: Rows) -> float | str:
    if rows.labels:
        return rows.labels[int(np.bincount(rows.y.astype(np.intp)).argmax())]
    return float(rows.y.mean())


def _run(onnx: bytes, rows: Rows) -> Score | None:
    return _score(Session(onnx).run(rows.X)[0], rows) if len(rows) else None


def _score(answers: Sequence[float | str], rows: Rows) -> Score:
    predicted = np.array(answers)
    if np.isnan(rows.y).all():
        return Score(flagged=float(np.mean(predicted == alarm.LABELS[1])))
    if not rows.labels:
        return Score(rmse=float(np.sqrt(np.mean((predicted - rows.y) ** 2))))
    right = predicted == np.array(rows.labels)[rows.y.astype(np.intp)]
    recalls = [right[rows.y == code].mean() for code in np.unique(rows.y)]
    return Score(accuracy=float(right.mean()), balanced_accuracy=float(np.mean(recalls)))
