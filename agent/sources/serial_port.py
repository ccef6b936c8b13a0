"""Lines from a serial port, as an Arduino prints them."""

import errno
import re
import threading
from typing import Literal

from pydantic import Field

from agent.sources.devices import explain
from agent.sources.lines import LINE_BYTES, parse_line
from agent.sources.source import Outlet, Streamed
from fleetfit_core.config import ConfigPath
from fleetfit_core.errors import SourceError

_MID_LINE = 0.1  # seconds: bytes that come this soon after opening may be the end of a line
_WAKE = 0.5  # seconds between looks at the stop signal


class SerialPort(Streamed):
    kind: Literal["serial"]
    port: ConfigPath
    baud: int = Field(default=9600, gt=0)
    columns: tuple[str, ...] = ()

    def run(self, outlet: Outlet, stop: threading.Event) -> None:
        import serial  # here, so that other nodes do not pay for it

        try:
            with serial.Serial(
                str(self.port), self.baud, timeout=_MID_LINE, exclusive=True
            ) as port:
                pending = port.read(1)
                headless = bool(pending)
                port.timeout = _WAKE
                while not stop.is_set():
                    # `readline` would return half a line at its timeout, which may look whole.
                    *lines, pending = re.split(b"[\r\n]", pending + port.read(port.in_waiting or 1))
                    for line in lines:
                        if line.strip() and not headless:
                            self._take(line, outlet)
                        headless = False
                    if len(pending) > LINE_BYTES:
                        outlet.failed(f"{self.port} sends no line ends; check baud")
                        pending, headless = b"", True
        except OSError as error:
            raise SourceError(self._explain(error)) from error

    def _take(self, line: bytes, outlet: Outlet) -> None:
        try:
            values = parse_line(line.decode(errors="replace"), self.columns, self.name or "value")
        except SourceError as error:
            outlet.failed(f"{error}; check baud and columns")
        else:
            outlet.values(values)

    def _explain(self, error: OSError) -> str:
        if error.errno == errno.EAGAIN:
            return f"another program is reading {self.port}"
        if error.errno in (None, errno.EIO, errno.ENOENT):
            return f"{self.port} is unplugged, hidden by PrivateDevices, or no serial port"
        return explain(self.port, error)
