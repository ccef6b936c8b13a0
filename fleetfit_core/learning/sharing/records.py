"""What crosses the network when a fleet shares strength.

Weights are (width + 1, outputs) in the shared feature map, with the intercept last.
"""

from dataclasses import dataclass

import numpy as np

from fleetfit_core import limits
from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats, require_shape
from fleetfit_core.learning.lasso.losses import LossName
from fleetfit_core.learning.lasso.rounds import Answer, Step
from fleetfit_core.learning.mocha.local import Ascent, Subproblem
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.sharing.features import FeatureMap

LARGEST_LOSS = 1e100  # so that sums of squared losses stay finite
MOST_TRIALS = 5

_WILD = 1e4  # scaled units; such a reading is a fault, and would only cost the solvers precision
_LOSSES: dict[str, LossName] = {
    "svr": "epsilon_insensitive",
    "svm": "hinge",
    "logistic": "logistic",
}


@dataclass(frozen=True, eq=False)
class Setup:
    """All that a node needs to join a run, at its start or in its middle.

    `labels` are the whole fleet's classes. A numeric target is learnt as
    (y − target_centre) / target_scale, and `epsilon` is in those units.
    """

    spec: Spec
    features: FeatureMap
    labels: tuple[str, ...] = ()
    target_centre: float = 0.0
    target_scale: float = 1.0
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        if len(self.labels) not in (range(2, limits.CLASSES + 1) if self.spec.classifies else [0]):
            raise DataError(f"{self.spec.model} cannot learn {len(self.labels)} classes")
        require_shape("the target's centre", np.array([self.target_centre]), 1)
        if not (0 < self.target_scale < np.inf and 0 <= self.epsilon < np.inf):
            raise DataError("a setup's target scale and epsilon must be positive")

    @property
    def loss(self) -> LossName:
        return _LOSSES[self.spec.model]

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of one node's weights."""
        return self.features.width + 1, len(self.labels) if len(self.labels) > 2 else 1

    def design(self, rows: Rows) -> tuple[Floats, Floats]:
        """Features (n, width) and targets (n, outputs) of labelled `rows`, coded by `labels`."""
        X = np.clip(self.features.transform(rows.X), -_WILD, _WILD)
        y = rows.y[:, None]
        if not self.labels:
            return X, np.clip((y - self.target_centre) / self.target_scale, -_WILD, _WILD)
        classes = np.arange(len(self.labels))[-self.shape[1] :]
        return X, np.where(y == classes, 1.0, -1.0)

    def raw(self, weights: Floats) -> Floats:
        """The weights whose score is in the target's own units."""
        raw = weights * self.target_scale
        raw[-1] += self.target_centre
        return raw

    def model(self, weights: Floats) -> Model:
        return self.features.model(self.raw(weights), self.labels)


@dataclass(frozen=True, eq=False)
class Round:
    """One request to one node. Its answer does not depend on which earlier rounds arrived.

    It holds a network lasso step with its C, or a Mocha subproblem, or neither. The node leaves its
    validation rows out of the fit unless `final`. It scores the weights in `trials` on those rows.
    A `guest`, whose rows no fit has seen, scores them on all its labelled rows.
    """

    number: int
    lasso: Step | None = None
    C: float = 1.0
    mocha: Subproblem | None = None
    final: bool = False
    trials: tuple[Floats, ...] = ()
    guest: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.C < np.inf or len(self.trials) > MOST_TRIALS:
            raise DataError(f"a round needs a positive C and at most {MOST_TRIALS} trials")
        for trial in self.trials:
            require_shape("a trial", trial, None, None)


@dataclass(frozen=True)
class Score:
    """A mean `loss` over `rows` validation rows: squared error, or class-weighted mistakes.

    Where the node has an incumbent, `incumbent` is its loss on the same rows and `error` is the
    standard error of the difference.
    """

    rows: int
    loss: float
    incumbent: float | None = None
    error: float = 0.0

    def __post_init__(self) -> None:
        values = (self.loss, self.incumbent or 0.0, self.error)
        if not 1 <= self.rows <= limits.WINDOW_ROWS or not all(
            0 <= value <= 2 * LARGEST_LOSS for value in values
        ):
            raise DataError("a score needs some rows, and losses that are finite and not negative")


@dataclass(frozen=True, eq=False)
class Result:
    """A node's answer to round `number`. It has no `scores` if it has nothing to validate on."""

    number: int
    lasso: Answer | None = None
    mocha: Ascent | None = None
    scores: tuple[Score, ...] = ()
    has_incumbent: bool = False
