import pytest

from broker_coordinator.dashboard.conditions import conditions, verdict
from tests.memory import line


@pytest.fixture
def view(memory_fleet):
    fleet = memory_fleet()
    fleet.start_coordinator()
    fleet.start_agent("a", line(100))
    return fleet.settle()


@pytest.mark.parametrize(
    ("change", "expected", "well"),
    [
        ({}, (), True),
        ({"online": False, "anomaly": True}, ("offline",), False),
        ({"suspect": True, "problems": ("stuck",)}, ("sensor fault",), False),
        ({"problems": ("the disk is full",), "held": True}, ("problem", "held"), False),
        ({"model": None, "verified": None}, ("no model",), False),
        ({"anomaly": True, "need": "drift"}, ("anomaly", "drift"), True),
        ({"verified": False}, ("unverified",), True),
    ],
)
def test_only_what_needs_a_person_makes_a_fleet_unwell(view, change, expected, well):
    node = view.nodes["a"].model_copy(update=change)
    assert conditions(node) == expected
    assert verdict(view.model_copy(update={"nodes": view.nodes | {"b": node}})).well == well


def test_an_empty_fleet_and_a_coordinator_with_a_warning_are_not_well(view):
    assert not verdict(view.model_copy(update={"nodes": {}})).well
    assert not verdict(view.model_copy(update={"warnings": ("a certificate expires",)})).well
