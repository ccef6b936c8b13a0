"""Telling a broken sensor from an unusual place: on one node, and against the fleet."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fleetfit_core.learning.arrays import Bools, Floats
from fleetfit_core.learning.rows import Rows

_SHORTEST_STUCK = 200  # readings
_STUCK_RATIO = 5  # times the longest that the channel had stood still before
_FEWEST_CHANGES = 10
_RECENT = 1000  # rows; a window is thinned further back, where steps are longer
_FEWEST_NODES = 4
_WILD_RATIO = 20  # times the step of the median node
_LONELY_RATIO = 5  # times the step of the node at the 80th percentile


@dataclass
class Stillness:
    """How long one channel has held its value, beside how long it ever has."""

    value: float | None = None
    run: int = 0
    longest: int = 0
    changes: int = 0
    rests_at_zero: bool = False  # as light, rain and motion do, for as long as they like

    def observe(self, value: float) -> None:
        if value != self.value:
            if not self.stuck:
                self.longest = max(self.longest, self.run)
            self.rests_at_zero |= self.value == 0 and self.run > 1
            self.value, self.run, self.changes = value, 0, self.changes + 1
        self.run += 1

    def still_for(self, readings: int) -> bool:
        """Whether a channel that used to move has not moved in this many readings."""
        resting = self.value == 0 and self.rests_at_zero
        return self.run >= readings and self.changes > _FEWEST_CHANGES and not resting

    @property
    def stuck(self) -> bool:
        return self.run >= _SHORTEST_STUCK and self.still_for(_STUCK_RATIO * self.longest)


def typical_steps(rows: Rows) -> Floats:
    """The mean change between recent readings, for each feature and then the target.

    It is −1 with too few to tell, or for classes. The largest hundredth of the changes is left out,
    as a few spikes do not make a sensor useless.
    """
    rows, steps = rows.take(slice(-_RECENT, None)), []
    for series in [*rows.X.T, rows.y[:0] if rows.labels else rows.labelled().y]:
        changes = np.sort(np.abs(np.diff(series)))
        if len(series) < _SHORTEST_STUCK:
            steps.append(-1.0)
        else:
            steps.append(changes[: -len(changes) // 100].mean() or changes[-1] / len(changes))
    return np.array(steps)


def odd_ones_out(steps: Sequence[Floats]) -> tuple[Bools, Bools]:
    """Beside the fleet, which channels jump wildly and which never move: (nodes, channels)."""
    table = np.array(steps)
    wild, flat = np.zeros(table.shape, np.bool_), np.zeros(table.shape, np.bool_)
    for column, step in enumerate(table.T):
        known = step[step >= 0]
        if len(known) >= _FEWEST_NODES:
            low, median, high = np.quantile(known, [0.25, 0.5, 0.8], method="lower")
            wild[:, column] = (median > 0) & (
                step > max(_WILD_RATIO * median, _LONELY_RATIO * high)
            )
            flat[:, column] = (step == 0) & (max(low, np.sort(known)[1]) > 0)
    return wild, flat
