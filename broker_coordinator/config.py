"""coordinator.toml."""

from pathlib import Path

from pydantic import Field

from broker_coordinator.dashboard.settings import DashboardSettings
from fleetfit_core.config import ConfigPath, Connection, Settings
from fleetfit_core.learning.reuse.plan import ReuseSettings
from fleetfit_core.learning.sharing.settings import SharingSettings
from fleetfit_core.protocol.task import Policy, Task


class Timing(Settings):
    """The [timing] table, in seconds."""

    settle: float = Field(default=3, ge=0)  # quiet time after a node asks, for others to ask too
    resend: float = Field(default=5, gt=0)  # before a request is first sent again
    round_deadline: float = Field(default=20, gt=0)
    work_deadline: float = Field(default=900, gt=0)  # for a survey, a check or training
    retry: float = Field(
        default=15, gt=0
    )  # before a node that a cycle left in need is served again
    flush_interval: float = Field(default=300, gt=0)


class FleetSettings(Settings):
    """What the coordinator's logic needs to know."""

    task: Task
    nodes: Policy = Policy()
    reuse: ReuseSettings = ReuseSettings()
    lasso: SharingSettings = SharingSettings()
    timing: Timing = Timing()
    seed: int = Field(default=0, ge=0, lt=2**31)


class CoordinatorConfig(Connection, FleetSettings):
    state_dir: ConfigPath = Path("state")
    home_assistant: bool = False
    dashboard: DashboardSettings = DashboardSettings()
