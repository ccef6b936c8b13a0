"""agent.toml. The task is not here: it comes from the coordinator."""

from pathlib import Path

from pydantic import Field

from agent.settings import NodeSettings
from agent.sources.settings import SourceSettings
from fleetfit_core.config import ConfigPath, Connection


class AgentConfig(Connection, NodeSettings):
    state_dir: ConfigPath = Path("state")
    interval: float = Field(default=10, gt=0)
    sources: tuple[SourceSettings, ...] = Field(min_length=1)
