import os
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets that docs/benchmarks.md describes."""
    if "FLEETFIT_DATA" not in os.environ:
        pytest.skip("FLEETFIT_DATA does not name the folder of public data sets")
    return Path(os.environ["FLEETFIT_DATA"]).resolve()


@pytest.fixture
def memory_fleet():
    """Makes `MemoryFleet`s, and closes them after the test."""
    from tests.memory import MemoryFleet

    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(MemoryFleet(**options)))


@pytest.fixture
def broker(tmp_path):
    from tests.brokers import Mosquitto

    with Mosquitto(tmp_path) as running:
        yield running


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", str(report.longrepr[-1])
    return report
