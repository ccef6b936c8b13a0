"""Running fleetfit as users do, in processes of its own."""

import json
import subprocess
import sys
import time
from contextlib import suppress

import psutil

FLEETFIT = [sys.executable, "-m", "fleetfit"]


def wait_for(condition, what, seconds=120, explain=str):
    """Return the condition's first true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}\n{explain()}"
        time.sleep(0.05)
    return value


def fleetfit(*arguments, **options):
    """Run one command to its end."""
    command = [*FLEETFIT, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def status(config):
    """What `fleetfit status --json` prints, or None while no coordinator answers."""
    printed = fleetfit("status", "--config", config, "--json").stdout
    return json.loads(printed) if printed else None


class Service:
    """`fleetfit agent` or `fleetfit coordinator`. Use it in a `with` block."""

    def __init__(self, kind, config, prefix=(), **options):
        self.command = [*prefix, *FLEETFIT, kind, "--config", str(config)]
        self.config, self.log, self.options = config, config.with_suffix(".log"), options
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        return self

    def children(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def stop(self):
        """SIGTERM, as systemd sends it. Returns the exit code."""
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        if self.process and self.process.poll() is None:
            children = self.children()
            self.process.kill()
            self.process.wait()
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
