"""What must outlive a restart, beside readings and models."""

from pydantic import ConfigDict, Field

from fleetfit_core.learning.faults import Stillness
from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.task import Policy, Task


class Intake(Record):
    """How far the sources have been read, stored in one transaction with the readings."""

    model_config = ConfigDict(frozen=False)

    cursors: dict[str, str] = Field(default_factory=dict)
    skipped: int = 0
    sensor_errors: int = 0
    dropped: int = 0
    anomaly: bool = False  # as last published, so that a restart does not leave it open


class Standing(Record):
    """Where the node stands under its task."""

    model_config = ConfigDict(frozen=False)

    task: Task
    policy: Policy
    since: int = 0  # readings before this one were forgotten after a drift
    patience: int = 0  # readings that must follow it before the node forgets again
    incomplete: int = 0  # readings that lacked a feature
    unlabelled: int = 0
    served_readings: int = 0  # since `since`, when a cycle last served this node
    served_labelled: int = 0
    drifting: bool = False
    trained: bool = False
    held: bool = False
    probation: bool = False
    channels: dict[str, Stillness] = Field(default_factory=dict)
