"""What the agent hands to its worker, and what comes back."""

from typing import Annotated

from pydantic import Field

from agent.slot import Built
from fleetfit_core.learning.rows import Rows
from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.messages import ModelInfo
from fleetfit_core.protocol.task import Task
from fleetfit_core.protocol.work import Answer, Deliver, Offer, TakeSurvey, Train


class Job(Record):
    task: Task
    false_alarm_rate: float
    rows: Rows
    work: Annotated[TakeSurvey | Train | Offer | Deliver, Field(discriminator="kind")]


class Proposal(Record):
    """A model that the node may switch to."""

    built: Built
    info: ModelInfo


class Finished(Record):
    """The answer for the coordinator, and the model or (from a survey) the detector that arose."""

    answer: Annotated[Answer, Field(discriminator="kind")]
    proposal: Proposal | None = None
    cpu: float = 0.0
