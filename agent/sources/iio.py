"""A sensor behind a Linux Industrial I/O driver: DHT11, DHT22, BME280 and many more."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from agent.sources.devices import find_named, read_number
from agent.sources.source import Polled, Sensor
from fleetfit_core.config import ConfigPath
from fleetfit_core.errors import SourceError


class _Quantity(NamedTuple):
    name: str
    divisor: float  # from the kernel's unit to ours
    lowest: float = -float("inf")
    highest: float = float("inf")


_QUANTITIES = {
    # Some DHT22s give about -3276 °C below zero, with a good checksum.
    "temp": _Quantity("temperature", 1000, -273.15, 2000),  # °C
    "humidityrelative": _Quantity("humidity", 1000, 0, 100),  # %
    "pressure": _Quantity("pressure", 0.1),  # hPa
    "voltage": _Quantity("voltage", 1000),  # V
    "current": _Quantity("current", 1000),  # A
    "power": _Quantity("power", 1000),  # W
}
_ATTRIBUTE = re.compile(r"in_([a-z]+)(.*)_(input|raw)")


class Iio(Polled):
    kind: Literal["iio"]
    device: str | None = None
    root: ConfigPath = Path("/sys/bus/iio/devices")

    def open(self) -> Sensor:
        return self._read

    def _read(self) -> dict[str, float]:
        advice = "load its driver, for example with dtoverlay=dht11,gpiopin=4 in config.txt"
        folder = find_named(self.root, "iio:device*", self.device, advice)
        values: dict[str, float] = {}
        # In name order a channel's _input, which needs no conversion, comes before its _raw.
        for path in sorted(folder.iterdir()):
            if not (match := _ATTRIBUTE.fullmatch(path.name)):
                continue
            family, which, form = match.groups()
            quantity = _QUANTITIES.get(family, _Quantity(family, 1))
            name = quantity.name + which
            if name in values or not self.wants(name):
                continue
            value = read_number(path)
            if form == "raw":
                value += _calibration(folder, family, which, "offset", 0)
                value *= _calibration(folder, family, which, "scale", 1)
            value = round(value / quantity.divisor, 9)
            if not quantity.lowest <= value <= quantity.highest:
                raise SourceError(f"{path} gave the impossible {name} {value:g}")
            values[name] = value
        return values


def _calibration(folder: Path, family: str, which: str, what: str, default: float) -> float:
    """A driver states it for the one channel, or for all channels of a family."""
    for path in (folder / f"in_{family}{which}_{what}", folder / f"in_{family}_{what}"):
        if path.exists():
            return read_number(path)
    return default
