"""What crosses the network in one round.

Parameters are (columns + 1, outputs), intercept last. A node's cost f(w) is its term of the
objective: ½‖w‖² without the intercept, plus C times its weighted loss.
"""

import math
from dataclasses import dataclass

import numpy as np

from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats, require_shape


@dataclass(frozen=True, eq=False)
class Step:
    """Asks a node for the w that minimises f(w) + ⟨dual, w⟩ + ½(w − z)ᵀM(w − z).

    M is `metric(H, rho, ridge, level)`, where H is the curvature of the node's loss around
    `anchor`. The node works H out from its own rows, so no matrix travels with a step. With
    `describe`, the answer also gives the curvature around its w, which becomes the next anchor.
    """

    round: int
    z: Floats
    dual: Floats
    anchor: Floats
    rho: float
    ridge: float
    level: float
    describe: bool

    def __post_init__(self) -> None:
        require_shape("z", self.z, None, None)
        require_shape("dual", self.dual, *self.z.shape)
        require_shape("anchor", self.anchor, *self.z.shape)
        if not all(0 < factor < math.inf for factor in (self.rho, self.ridge, self.level)):
            raise DataError("a step's rho, ridge and level must be positive")


@dataclass(frozen=True, eq=False)
class Answer:
    """The minimiser `w` for the step of that `round`, a subgradient of f there, f(w) and f(z).

    `strain` is the typical slope of the loss at the rows that hold w in place: near 1 for noisy
    rows, and near 0 for rows that can all be fitted. `curvature` is the upper triangle of H around
    w, row by row, if the step asked for it.
    """

    round: int
    w: Floats
    gradient: Floats
    cost: float
    cost_at_z: float
    strain: float
    curvature: Floats | None = None

    def __post_init__(self) -> None:
        require_shape("w", self.w, None, None)
        require_shape("gradient", self.gradient, *self.w.shape)
        if self.curvature is not None:
            require_shape("curvature", self.curvature, len(self.w) * (len(self.w) + 1) // 2)
        if not all(0 <= value < math.inf for value in (self.cost, self.cost_at_z, self.strain)):
            raise DataError("an answer's costs and strain must be finite and not negative")


def metric(curvature: Floats, rho: Floats, ridge: Floats, level: Floats) -> Floats:
    """(nodes, p, p) penalties rho·H + diag(ridge, …, ridge, level), from (nodes,) factors."""
    M = curvature * rho[:, None, None]
    diagonal = np.einsum("tii->ti", M)
    diagonal *= 1 + 1e-12  # keeps M positive definite where huge columns are collinear
    diagonal[:, :-1] += ridge[:, None]
    diagonal[:, -1] += level
    return M
