"""The keys of agent.toml that the agent's logic reads. A simulation sets these alone."""

from pydantic import Field

from fleetfit_core import limits
from fleetfit_core.config import Settings
from fleetfit_core.protocol.messages import Position
from fleetfit_core.protocol.topics import NodeName


class NodeSettings(Settings):
    """Times are in seconds."""

    node: NodeName
    position: Position | None = None
    window: int = Field(default=5000, ge=50, le=limits.WINDOW_ROWS)
    outbox: int = Field(default=10_000, ge=1)
    flush_interval: float = Field(default=60, gt=0)
