"""What a command asks a running coordinator through the broker, and what it gets back."""

from typing import Literal

from broker_coordinator.view import FleetView, NodeDetail
from fleetfit_core.learning.model import Model
from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.messages import Id, Message
from fleetfit_core.protocol.topics import NodeName

RESPONSE_BYTES = 32_000_000  # once inflated: the view of a fleet at the limit of nodes


class Query(Message):
    id: Id
    kind: Literal["status", "node", "model", "retrain", "rollback", "release", "forget"]
    node: NodeName | None = None


class Response(Record):
    id: Id
    error: str | None = None
    text: str | None = None
    view: FleetView | None = None
    detail: NodeDetail | None = None
    model: Model | None = None
