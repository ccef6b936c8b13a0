"""Telling a broken sensor from an unusual place: on one node, and against the fleet."""

from collections.abc import Sequence

import numpy as np

from fleetfit_core.learning.arrays import Bools, Floats
from fleetfit_core.learning.rows import Rows

_SHORTEST_STUCK = 200  # readings
_STUCK_RATIO = 5  # times the longest that the channel had stood still before
_FEWEST_CHANGES = 10
_FEWEST_NODES = 4
_WILD_RATIO = 20  # times the step of the median node
_LONELY_RATIO = 5  # times the step of the node at the 80th percentile


def channels(rows: Rows) -> list[Floats]:
    """The series of each feature, then of a numeric target (empty if there is none)."""
    return [*rows.X.T, rows.y[:0] if rows.labels else rows.y[~np.isnan(rows.y)]]


def is_stuck(series: Floats) -> bool:
    """Whether a channel that used to move has stood still for far longer than ever before."""
    changes = np.flatnonzero(np.diff(series)) + 1
    if len(changes) < _FEWEST_CHANGES:
        return False
    runs = np.diff(changes, prepend=0, append=len(series))
    if series[-1] == 0 and np.count_nonzero(series[: changes[-1]] == 0) > 1:
        return False  # light, rain and motion rest at zero for as long as they like
    return bool(runs[-1] >= max(_SHORTEST_STUCK, _STUCK_RATIO * runs[:-1].max()))


def typical_steps(rows: Rows) -> Floats:
    """For each of `channels`, the mean change between readings; −1 with too few to tell.

    The largest hundredth of the changes is left out, as a few spikes do not make a sensor useless.
    """
    steps = []
    for series in channels(rows):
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
