"""The `[reuse]` table of the coordinator's config."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from fleetfit_core.errors import ConfigError

Measure = Literal["error", "score"]
Rule = Literal["auto", "published"]
Kernel = Literal["rbf", "linear"]


@dataclass(frozen=True)
class ReuseSettings:
    """`tolerance` is the share of extra error that a node accepts to be spared training.

    With `measure` "score" it is instead the share of R² or accuracy that may be lost: the paper's
    test is 0.2. The other settings are the published rule's, and are found where not given.
    """

    tolerance: float = 0.1
    rule: Rule = "auto"
    measure: Measure = "error"
    similar_nodes: tuple[str, ...] = ()
    mmd_kernel: Kernel = "rbf"
    bandwidth: float | None = None
    standardise: bool = False

    def __post_init__(self) -> None:
        for name, kind in (("rule", Rule), ("measure", Measure), ("mmd_kernel", Kernel)):
            if getattr(self, name) not in get_args(kind):
                choices = " or ".join(map(repr, get_args(kind)))
                raise ConfigError(f"{name} must be {choices}, not {getattr(self, name)!r}")
        if not 0 <= self.tolerance <= 10:
            raise ConfigError(
                f"tolerance must be from 0 to 10 (0.1 accepts 10% more error), not {self.tolerance}"
            )
        if self.bandwidth is not None and not 0 < self.bandwidth < math.inf:
            raise ConfigError(f"bandwidth must be a positive number, not {self.bandwidth}")
        if len(set(self.similar_nodes)) == 1:
            raise ConfigError("similar_nodes needs two or more nodes, or none to have them found")
