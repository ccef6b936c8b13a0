"""The JSON messages, which people and other programs can read along.

A node has a `boot` id and the coordinator a `run` id, both new at each start. They stand in for
the clock that nobody has: a message meant for an earlier life is recognised by its id.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.task import Policy, Task
from fleetfit_core.protocol.topics import NodeName

Id = Annotated[str, Field(max_length=64)]
Sentence = Annotated[str, Field(max_length=2000)]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Position = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-360, le=360)]]
Origin = Literal["own", "reused", "lasso", "mocha"]
Need = Literal["first model", "drift", "more rows", "verification"]


class Message(Record):
    v: Literal[1] = 1


class Announcement(Message):
    """The coordinator's heartbeat. A node answers a new `run` with its status."""

    run: Id
    uptime: float
    leading: bool  # false while it listens for another coordinator, or stands by for one
    task: Task
    policy: Policy


class ModelInfo(Record):
    """Where a model came from. `loss` is its mean loss on the node's validation rows."""

    id: Id
    origin: Origin
    donor: NodeName | None = None
    verified: bool = True
    loss: float | None = Field(default=None, ge=0)
    rows: Count = 0  # that the node had to learn from when it took the model
    why: Sentence = ""


class Status(Message):
    """A node's heartbeat, sent too whenever its model or its need changes."""

    boot: Id
    beat: Count  # orders the statuses of one boot
    run: Id | None = None  # the coordinator that it heard last
    serial: Count = 0  # the newest request that it has taken
    task: Id | None = None
    rows: Count = 0
    skipped: Count = 0
    model: ModelInfo | None = None
    trained: bool = False
    need: Need | None = None
    held: bool = False
    has_earlier_model: bool = False
    anomaly: bool = False
    stuck: tuple[NodeName, ...] = Field(default=(), max_length=20)  # channels
    problems: tuple[Sentence, ...] = Field(default=(), max_length=20)
    sensor_errors: Count = 0
    refused: Count = 0  # messages that it could not accept
    dropped: Count = 0  # outputs that its outbox had no room for
    position: Position | None = None


class Hold(Message):
    """Go back one model and stay there, or be released."""

    boot: Id
    serial: Count
    held: bool


class Label(Message):
    """Give readings `first` to `last` a target, or those of the `seconds` that ended `ago`."""

    value: float | Annotated[str, Field(max_length=128)]
    first: Count | None = None
    last: Count | None = None
    seconds: float | None = Field(default=None, gt=0)
    ago: float = Field(default=0, ge=0)
    id: Id | None = None

    @model_validator(mode="after")
    def _require_one_span(self) -> Self:
        if (self.first is None) == (self.seconds is None):
            raise ValueError("give either first (and last), or seconds")
        if self.last is not None and (self.first is None or self.last < self.first):
            raise ValueError("last must not come before first")
        return self


class Labelled(Message):
    """A node's answer to a `Label`."""

    id: Id | None = None
    readings: Count = 0
    replaced: Count = 0  # of those, the ones that had a target already
    error: Sentence | None = None


class Prediction(Message):
    """One scored reading. `time` is the node's clock, which may be wrong; `seq` gives the order."""

    boot: Id
    seq: Count
    time: float
    reading: Count
    model: Id | None = None
    prediction: float | Annotated[str, Field(max_length=128)] | None = None
    low: float | None = None
    high: float | None = None
    actual: float | Annotated[str, Field(max_length=128)] | None = None
    anomaly: bool = False
    verified: bool = True


AlertKind = Literal["anomaly", "normal", "drift", "stuck", "rollback"]


class Alert(Message):
    """Something that a person may want to know. It shares one `seq` with the predictions."""

    boot: Id
    seq: Count
    time: float
    reading: Count
    kind: AlertKind
    text: Sentence
