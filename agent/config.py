"""agent.toml. The task is not here: it comes from the coordinator."""

from pathlib import Path

from pydantic import Field

from agent.sources.settings import SourceSettings
from fleetfit_core import limits
from fleetfit_core.config import ConfigPath, Connection, Settings
from fleetfit_core.protocol.messages import Position
from fleetfit_core.protocol.topics import NodeName


class NodeSettings(Settings):
    """What the agent's logic needs to know. Times are in seconds."""

    node: NodeName
    position: Position | None = None
    window: int = Field(default=5000, ge=50, le=limits.WINDOW_ROWS)
    outbox: int = Field(default=10_000, ge=1)
    flush_interval: float = Field(default=60, gt=0)


class AgentConfig(Connection, NodeSettings):
    state_dir: ConfigPath = Path("state")
    interval: float = Field(default=10, gt=0)
    sources: tuple[SourceSettings, ...] = Field(min_length=1)
