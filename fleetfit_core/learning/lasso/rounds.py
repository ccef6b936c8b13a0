"""What crosses the network in one round. Parameters are (columns + 1, outputs), intercept last."""

from dataclasses import dataclass

from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats, require_shape


@dataclass(frozen=True, eq=False)
class Step:
    """Asks a node for argmin f(w) + ⟨dual, w⟩ + (rho/2)·‖w − z‖², where f is its own cost."""

    round: int
    z: Floats
    dual: Floats
    rho: float

    def __post_init__(self) -> None:
        require_shape("z", self.z, None, None)
        require_shape("dual", self.dual, *self.z.shape)
        if not self.rho > 0:
            raise DataError("a step's rho must be positive")


@dataclass(frozen=True, eq=False)
class Answer:
    """A node's minimiser `w` for the step of that `round`."""

    round: int
    w: Floats

    def __post_init__(self) -> None:
        require_shape("w", self.w, None, None)
