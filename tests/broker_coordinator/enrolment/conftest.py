import pytest

from tests.broker_coordinator.enrolment.gateway import Gateway


@pytest.fixture
def gateway():
    with Gateway() as made:
        yield made
