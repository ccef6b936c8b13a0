"""Whether a node and a fleet are well, in the words that the page, `status` and metrics share."""

from typing import Literal

from broker_coordinator.narration import count
from broker_coordinator.view import FleetView, NodeView
from fleetfit_core.protocol.codec import Record

Condition = Literal[
    "offline", "sensor fault", "problem", "no model", "anomaly", "drift", "unverified", "held"
]
# These need a person. The others are news, or pass by themselves.
TROUBLE: tuple[Condition, ...] = ("offline", "sensor fault", "problem", "no model")


class Verdict(Record):
    well: bool
    text: str


def conditions(node: NodeView) -> tuple[Condition, ...]:
    """All that apply, the worst first."""
    applies: dict[Condition, bool] = {
        "offline": not node.online,
        "sensor fault": node.suspect,
        "problem": bool(node.problems) and not node.suspect,
        "no model": node.model is None,
        "anomaly": node.online and node.anomaly,
        "drift": node.need == "drift",
        "unverified": node.verified is False,
        "held": node.held,
    }
    return tuple(condition for condition, holds in applies.items() if holds)


def is_troubled(node: NodeView) -> bool:
    return any(condition in TROUBLE for condition in conditions(node))


def verdict(view: FleetView, connected: bool = True) -> Verdict:
    """`connected` says whether the coordinator has its broker, without which the view is old."""
    total, troubled = len(view.nodes), sum(map(is_troubled, view.nodes.values()))
    if not connected:
        text = "The coordinator cannot reach the broker"
    elif not total:
        text = "No node has joined yet"
    elif troubled:
        text = f"{troubled:,} of {count(total, 'node')} need{'s' * (troubled == 1)} attention"
    elif view.warnings:
        text = f"The nodes are well, but the coordinator has {count(len(view.warnings), 'warning')}"
    else:
        well = "The one node is well" if total == 1 else f"All {total:,} nodes are well"
        return Verdict(well=True, text=well)
    return Verdict(well=False, text=text)
