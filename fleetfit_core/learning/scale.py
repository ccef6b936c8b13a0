"""One scale for the whole fleet, from statistics that a broken sensor cannot move."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fleetfit_core import limits
from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats, require_shape
from fleetfit_core.learning.survey import Survey, divisor

_MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True, eq=False)
class Scale:
    """z = (x − centre) / scale for the (d,) features, and likewise for a numeric target."""

    centre: Floats
    scale: Floats
    target_centre: float = 0.0
    target_scale: float = 1.0

    def __post_init__(self) -> None:
        require_shape("centre", self.centre, None)
        require_shape("scale", self.scale, len(self.centre))
        if (self.scale <= 0).any() or self.target_scale <= 0:
            raise DataError("a scale must be positive")


def fleet_scale(surveys: Sequence[Survey]) -> Scale:
    """The typical node's mean, and the typical spread within and between nodes."""
    if len({survey.features for survey in surveys}) != 1:
        raise DataError("a fleet's scale needs one or more surveys, all of the same features")
    moments = [survey.moments for survey in surveys]
    centre, scale = _typical(
        np.array([m.mean for m in moments]), np.array([m.deviation for m in moments])
    )
    targets = np.array(
        [[[m.target_mean], [m.target_deviation]] for m in moments if m.target_mean is not None]
    )
    if not len(targets):
        return Scale(centre, scale)
    target_centre, target_scale = _typical(targets[:, 0], targets[:, 1])
    return Scale(centre, scale, target_centre.item(), target_scale.item())


def _typical(means: Floats, deviations: Floats) -> tuple[Floats, Floats]:
    """(nodes, d) means and deviations to a (d,) centre and scale."""
    centre = np.median(means, axis=0)
    offsets = np.abs(means - centre)
    scale = np.hypot(_lower_median(deviations), _MAD_TO_DEVIATION * _lower_median(offsets))
    # A channel that is still on most nodes, such as motion, takes its scale from the others.
    for column in np.flatnonzero(scale == 0):
        spreads = np.hypot(deviations[:, column], offsets[:, column])
        if spreads.any():
            scale[column] = _lower_median(spreads[spreads > 0])
    return centre, divisor(scale)


def _lower_median(values: Floats) -> Floats:
    return np.asarray(np.quantile(values, 0.5, axis=0, method="lower"))


def fleet_labels(surveys: Sequence[Survey]) -> tuple[str, ...]:
    """The classes that the fleet knows, sorted. Past the limit, those that most nodes have."""
    nodes = Counter(label for survey in surveys for label in survey.sample.labels)
    return tuple(sorted(label for label, _ in nodes.most_common(limits.CLASSES)))
