"""A 1-Wire thermometer such as the DS18B20, behind the kernel's w1_therm driver."""

import re
from pathlib import Path
from typing import Literal

from agent.sources.devices import choose, read_text
from agent.sources.source import Polled, Sensor
from fleetfit_core.config import ConfigPath
from fleetfit_core.errors import SourceError

_FAMILIES = ("10", "22", "28", "3b", "42")  # of thermometers; a bare wire shows ghosts of family 00
_REPORT = re.compile(r"((?:[0-9a-f]{2} ){9}): crc=\w\w (YES|NO)\n.* t=(-?\d{1,9})")
_POWER_ON = 85_000


class OneWire(Polled):
    kind: Literal["w1"]
    device: str | None = None
    root: ConfigPath = Path("/sys/bus/w1/devices")

    def open(self) -> Sensor:
        return self._read

    def _read(self) -> dict[str, float]:
        probes = {
            folder: (folder.name,)
            for folder in sorted(self.root.glob("*-*"))
            if folder.name.startswith(_FAMILIES)
        }
        advice = "check the wiring, and put dtoverlay=w1-gpio in config.txt"
        path = choose(self.root, probes, self.device, advice) / "w1_slave"
        report = _REPORT.fullmatch(read_text(path))
        # After a failed CRC, the second line still shows an earlier temperature.
        if report is None or report[2] == "NO" or set(report[1].split()) == {"00"}:
            raise SourceError(f"{path} gave no valid reading; check the wiring")
        thousandths = int(report[3])
        if thousandths == _POWER_ON:
            raise SourceError(f"{path} gave its power-on value of 85 °C; check its supply")
        if thousandths // 10 == 12_793:
            raise SourceError(f"{path} gave 127.94 °C, a sign of too little power")
        return {"temperature": thousandths / 1000}
