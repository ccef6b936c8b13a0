"""agent.toml. The task is not here: it comes from the coordinator."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from agent.settings import NodeSettings
from agent.sources.settings import SourceSettings
from fleetfit_core.config import ConfigPath, Connection


class AgentConfig(Connection, NodeSettings):
    state_dir: ConfigPath = Path("state")
    interval: float = Field(default=10, gt=0)
    sources: tuple[SourceSettings, ...]

    @model_validator(mode="after")
    def _require_a_source(self) -> Self:  # min_length would complain of any faulty source too
        if not self.sources:
            raise ValueError("add a [[sources]] table")
        return self
