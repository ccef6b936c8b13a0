"""A sensor whose driver is another installed package."""

from typing import Any, Literal

from pydantic import Field

from agent.sources.source import Polled, Sensor
from fleetfit_core.errors import SourceError

GROUP = "fleetfit.sensors"


class Plugin(Polled):
    kind: Literal["plugin"]
    driver: str  # an entry point in GROUP: a function from `options` to a Sensor
    options: dict[str, Any] = Field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.name or self.driver

    def open(self) -> Sensor:
        from importlib.metadata import entry_points  # here, as it is slow to import

        drivers = entry_points(group=GROUP)
        if self.driver not in drivers.names:
            installed = ", ".join(sorted(drivers.names)) or "none"
            raise SourceError(
                f"no package provides the driver {self.driver!r}; those installed are: {installed}"
            )
        sensor: Sensor = drivers[self.driver].load()(**self.options)
        return sensor
