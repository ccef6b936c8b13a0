"""What a user may fix about sharing. Whatever is left as None is chosen by validation."""

import math
from dataclasses import dataclass
from typing import Literal

from fleetfit_core.errors import ConfigError

_LARGEST = 1e9  # of lam, C or an edge's weight; their products must stay well inside float64


@dataclass(frozen=True)
class SharingSettings:
    """The config's `[lasso]` table.

    `graph` links each node to its `neighbours` nearest, by MMD or by position, or follows `edges`:
    (node, node) or (node, node, weight). `lam` and `C` act on scaled features and targets. Mocha
    has no C, and its Ω is learnt or fixed by the graph.
    """

    graph: Literal["mmd", "position", "edges"] = "mmd"
    neighbours: int = 5
    edges: tuple[tuple[str, str] | tuple[str, str, float], ...] = ()
    lam: float | None = None
    C: float | None = None
    max_rounds: int = 100
    omega: Literal["learnt", "fixed"] = "learnt"

    def __post_init__(self) -> None:
        if self.neighbours < 1:
            raise ConfigError(f"neighbours is {self.neighbours}; give 1 or more")
        if self.max_rounds < 4:
            raise ConfigError(f"max_rounds is {self.max_rounds}; give 4 or more")
        if self.lam is not None and not 0 <= self.lam <= _LARGEST:
            raise ConfigError(f"lam is {self.lam}; give 0 to {_LARGEST:g}, or leave it out")
        if self.C is not None and not 1 / _LARGEST <= self.C <= _LARGEST:
            raise ConfigError(
                f"C is {self.C}; give {1 / _LARGEST:g} to {_LARGEST:g}, or leave it out"
            )
        if (self.graph == "edges") != bool(self.edges):
            raise ConfigError(
                'graph = "edges" and a list of edges go together; give both or neither'
            )
        for one, other, *weight in self.edges:
            if one == other:
                raise ConfigError(f"an edge joins {one!r} to itself; remove it")
            if not 0 < math.prod(weight) <= _LARGEST:
                raise ConfigError(
                    f"the edge from {one!r} to {other!r} weighs {weight[0]}; "
                    f"give more than 0 and at most {_LARGEST:g}"
                )
