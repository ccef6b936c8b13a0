import os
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
