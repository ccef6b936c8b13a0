"""The binary messages of a cycle: the coordinator's requests, and the nodes' replies.

The coordinator repeats a request until it is answered. A node takes requests only in rising
`serial`, and answers a repeat with the reply that it gave before.
"""

import hashlib
from typing import Annotated, Literal

from pydantic import Field

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.reuse.check import Evidence, Terms
from fleetfit_core.learning.sharing.records import Result, Round, Setup
from fleetfit_core.learning.survey import Survey
from fleetfit_core.protocol.codec import Record, pack
from fleetfit_core.protocol.messages import Count, Id, ModelInfo, Sentence
from fleetfit_core.protocol.topics import NodeName


def model_id(model: Model) -> str:
    """A name for these parameters that both sides arrive at."""
    return hashlib.sha256(pack(model)).hexdigest()[:12]


def airtime(payload: bytes) -> float:
    """Seconds that a large payload may take on a slow link, which a repeat would only clog."""
    return max(0, len(payload) - 2000) / 500


class OnnxFile(Record):
    content: bytes
    sha256: Id


class TakeSurvey(Record):
    kind: Literal["survey"] = "survey"
    seed: Count


class Train(Record):
    kind: Literal["train"] = "train"


class Offer(Record):
    kind: Literal["offer"] = "offer"
    donor: NodeName
    onnx: OnnxFile
    terms: Terms


class Solve(Record):
    """One round of lasso or Mocha. `setup` comes with the first, and to a node that has lost it."""

    kind: Literal["solve"] = "solve"
    session: Count
    round: Round
    setup: Setup | None = None


class Deliver(Record):
    """A model that validation has already chosen, or the backup of a node that lost its own.

    It is `doubtful` if its run lost answers or did not converge. The node then checks it as it
    would an offer, and trains if it is far worse than that would be.
    """

    kind: Literal["deliver"] = "deliver"
    onnx: OnnxFile
    info: ModelInfo
    doubtful: bool = False


class Keep(Record):
    """The cycle found nothing better than the model in force."""

    kind: Literal["keep"] = "keep"


class Fetch(Record):
    """Send the model in force, for the coordinator's backup."""

    kind: Literal["fetch"] = "fetch"


class Surveyed(Record):
    kind: Literal["surveyed"] = "surveyed"
    survey: Survey
    steps: Floats


class Parameters(Record):
    kind: Literal["parameters"] = "parameters"
    model: Model
    loss: float | None = Field(default=None, ge=0)


class Checked(Record):
    kind: Literal["checked"] = "checked"
    evidence: Evidence


class Solved(Record):
    kind: Literal["solved"] = "solved"
    result: Result


class NeedsSetup(Record):
    kind: Literal["needs setup"] = "needs setup"


class Done(Record):
    kind: Literal["done"] = "done"


class Failed(Record):
    kind: Literal["failed"] = "failed"
    reason: Sentence


Work = TakeSurvey | Train | Offer | Solve | Deliver | Keep | Fetch
Answer = Surveyed | Parameters | Checked | Solved | NeedsSetup | Done | Failed


class Request(Record):
    task: Id
    boot: Id
    serial: Count
    work: Annotated[Work, Field(discriminator="kind")]


class Reply(Record):
    task: Id
    serial: Count
    beat: Count  # of the node's newest status, so that the loss of that status is noticed
    cpu: float = Field(ge=0, le=1e6)  # seconds that the work took
    answer: Annotated[Answer, Field(discriminator="kind")]
