"""A chip behind a Linux hwmon driver: the Pi's own thermometer, an SHT31, an INA219."""

import re
from pathlib import Path
from typing import Literal

from agent.sources.devices import find_named, read_number
from agent.sources.source import Polled, Sensor
from fleetfit_core.config import ConfigPath
from fleetfit_core.errors import SourceError

# Our name for each of the kernel's, and the divisor that gives °C, %, V, A, W, J and rpm.
_QUANTITIES = {
    "temp": ("temperature", 1e3),
    "humidity": ("humidity", 1e3),
    "in": ("voltage", 1e3),
    "curr": ("current", 1e3),
    "power": ("power", 1e6),
    "energy": ("energy", 1e6),
    "fan": ("fan", 1),
}
_ATTRIBUTE = re.compile(rf"({'|'.join(_QUANTITIES)})(\d+)_input")


class Hwmon(Polled):
    kind: Literal["hwmon"]
    device: str | None = None
    root: ConfigPath = Path("/sys/class/hwmon")

    def open(self) -> Sensor:
        return self._read

    def _read(self) -> dict[str, float]:
        folder = find_named(self.root, "hwmon*", self.device, "load the chip's driver")
        inputs = [match for path in folder.iterdir() if (match := _ATTRIBUTE.fullmatch(path.name))]
        families = [match[1] for match in inputs]
        values = {}
        for match in inputs:
            family, index = match.groups()
            name, divisor = _QUANTITIES[family]
            name += index if families.count(family) > 1 else ""
            if not self.wants(name):
                continue
            fault = folder / f"{family}{index}_fault"
            if fault.exists() and read_number(fault):
                raise SourceError(f"{fault} says that the sensor is faulty; check its wiring")
            values[name] = read_number(folder / match[0]) / divisor
        return values
