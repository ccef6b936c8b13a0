"""A fleet in memory behind a real dashboard, and names that try to be more than text."""

import subprocess
import threading
from contextlib import contextmanager

from broker_coordinator.dashboard.server import dashboard
from broker_coordinator.dashboard.settings import DashboardSettings
from fleetfit.simulation.broker import free_port
from fleetfit_core.loop import Loop
from tests.memory import line

ODD_NAMES = (
    "</script><img src=x onerror=alert(1)>",
    "=1+1;'a' \"b\" & [bold]{{ c }}",
    "\x1b[2Jred\n/+/#",
    "__proto__",
)
ODD_TARGET = "<b>\x1b[31m[/x]"
ODD_LABELS = ("=cmd()", "<i>\x07")


def odd_fleet(memory_fleet):
    """A classifying fleet in which every name, and each class, is one of the above."""
    task = {"features": ["x"], "target": ODD_TARGET, "model": "svm", "kernel": "linear"}
    fleet = memory_fleet(task=task | {"strategy": "reuse"})
    fleet.start_coordinator()
    for seed, name in enumerate(ODD_NAMES):
        fleet.start_agent(name, _classified(200, seed))
    fleet.settle()
    for name in ODD_NAMES:
        fleet.feed(name, _classified(10, 9))
    fleet.run(1)
    return fleet


def _classified(rows, seed):
    return [{"x": r["x"], ODD_TARGET: ODD_LABELS[r["y"] > 0]} for r in line(rows, seed=seed)]


@contextmanager
def served(coordinator, **settings):
    """Gives the dashboard's URL, and the loop that answers for the coordinator."""
    settings = DashboardSettings.model_validate({"port": free_port()} | settings)
    with Loop() as loop:
        thread = threading.Thread(target=loop.run)
        thread.start()
        try:
            with dashboard(loop, coordinator, settings, "<Fleet>") as url:
                yield url, loop
        finally:
            loop.post(loop.stop)
            thread.join()


@contextmanager
def occupied(loop):
    """Keep the loop in one callback, as a long step of a cycle does."""
    started, over = threading.Event(), threading.Event()
    loop.post(lambda: (started.set(), over.wait()))
    started.wait()
    try:
        yield
    finally:
        over.set()


@contextmanager
def running(*command):
    """A command whose output is read while it runs."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
