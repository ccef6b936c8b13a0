"""The fleet as an operator sees it. `status`, the dashboard and the report all read these."""

from pydantic import ConfigDict

from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.messages import Alert, ModelInfo, Need, Origin, Position, Prediction
from fleetfit_core.protocol.task import Task


class NodeView(Record):
    """Ages are in seconds. `score` is the validation RMSE, or class-weighted accuracy."""

    online: bool
    last_seen: float | None
    origin: Origin | None
    donor: str | None
    trained: bool
    rows: int
    skipped: int
    model: str | None
    model_age: float | None
    verified: bool | None
    score: float | None
    cluster: int | None
    need: Need | None
    held: bool
    anomaly: bool
    suspect: bool  # a sensor looks broken, so the node is kept from the others' models
    problems: tuple[str, ...]
    sensor_errors: int
    refused: int
    dropped: int  # outputs that the node had no room for
    missed: int  # outputs that it sent and the coordinator never saw
    position: Position | None


class Cost(Record):
    """What one step of the cycle has cost the fleet. CPU is in seconds; bytes count topics too."""

    model_config = ConfigDict(frozen=False)

    answers: int = 0
    node_cpu: float = 0.0
    coordinator_cpu: float = 0.0
    bytes_up: int = 0
    bytes_down: int = 0


class FleetView(Record):
    task: Task
    waiting: str  # what the coordinator is doing or waiting for
    busy: bool
    cycles: int
    rounds: int  # of the last lasso or Mocha run
    reuse: str | None  # how the last plan went, in a sentence
    sharing: str | None  # and the last lasso or Mocha run
    costs: dict[str, Cost]
    warnings: tuple[str, ...]
    refused: int
    nodes: dict[str, NodeView]


class Change(Record):
    """A node took a model. `time` is the gateway's clock, and serves only for display."""

    time: float
    model: ModelInfo
    rollback: bool = False


class NodeDetail(Record):
    name: str
    node: NodeView
    evidence: tuple[str, ...]  # sentences: why it has its model, and what else was tried
    history: tuple[Change, ...]
    predictions: tuple[Prediction, ...]
    alerts: tuple[Alert, ...]
