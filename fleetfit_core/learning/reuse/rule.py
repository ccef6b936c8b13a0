"""What a rule is given at each step of a plan, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model


@dataclass(frozen=True)
class Progress:
    """Nodes are indices into the surveys.

    `waiting` need a model, and of those, `unfit` cannot train one. `donors` have one to offer, each
    with its mean validation loss if known. `tried` holds the donors that each node was offered.
    """

    waiting: Sequence[int]
    unfit: set[int]
    donors: Mapping[int, float | None]
    tried: Mapping[int, set[int]]


class Chooser(Protocol):
    def choose(self, progress: Progress) -> tuple[list[int], dict[int, int]]:
        """Who trains now, and each recipient's donor. Nothing at all ends the plan."""


def overlap(ocsvm: Model, X: Floats) -> float:
    """The share of the readings `X` inside another node's OCSVM: the paper's Algorithm 3."""
    return float((ocsvm.scores(X) >= 0).mean())
