"""The output of a program that is run once for each reading."""

import os
import selectors
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from agent.sources.lines import LINE_BYTES, parse_line
from agent.sources.source import Polled, Sensor
from fleetfit_core.config import ConfigPath
from fleetfit_core.errors import SourceError
from fleetfit_core.tables.row import excerpt


class Command(Polled):
    kind: Literal["command"]
    command: tuple[str, ...] = Field(min_length=1)  # the program and its arguments; no shell
    columns: tuple[str, ...] = ()
    directory: ConfigPath = Path()

    def open(self) -> Sensor:
        return self._read

    def _read(self) -> dict[str, str]:
        output = self._run().strip()
        lines = [output] if output.startswith("{") else filter(str.strip, output.splitlines())
        values: dict[str, str] = {}
        for line in lines:
            values |= parse_line(line, self.columns, self.name or "value")
        return values

    def _run(self) -> str:
        program = self.command[0]
        try:
            process = subprocess.Popen(
                self.command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                process_group=0,
            )
        except OSError as error:
            raise SourceError(f"cannot run {program}: {error.strerror}") from error
        with process:
            try:
                output, complaint = self._collect(process)
            except subprocess.TimeoutExpired:
                raise SourceError(f"{program} did not end in {self.timeout:g} s") from None
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            said = "".join(f": {excerpt(line)}" for line in complaint.strip().splitlines()[-1:])
            raise SourceError(f"{program} ended with status {process.returncode}{said}")
        return output

    def _collect(self, process: subprocess.Popen[bytes]) -> list[str]:
        """Both outputs. `communicate` would let a runaway program fill the node's memory."""
        deadline = time.monotonic() + self.timeout
        outputs = {pipe.fileno(): b"" for pipe in (process.stdout, process.stderr) if pipe}
        with selectors.DefaultSelector() as selector:
            for pipe in outputs:
                selector.register(pipe, selectors.EVENT_READ)
            while selector.get_map() and (ready := selector.select(deadline - time.monotonic())):
                for key, _ in ready:
                    if not (more := os.read(key.fd, LINE_BYTES)):
                        selector.unregister(key.fd)
                    outputs[key.fd] += more
                    if len(outputs[key.fd]) > LINE_BYTES:
                        raise SourceError(f"{self.command[0]} printed over {LINE_BYTES:,} bytes")
            if selector.get_map():
                raise subprocess.TimeoutExpired(self.command, self.timeout)
        process.wait(deadline - time.monotonic())
        return [output.decode(errors="replace") for output in outputs.values()]
