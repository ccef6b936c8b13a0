"""Anomaly flags and prediction intervals, calibrated on a node's own recent scores.

A reading has two scores: its novelty, from the OCSVM, and its prediction error. Each gets half of
the false-alarm rate, as a conformal limit: a quantile of the scores that ordinary readings had.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model

LABELS = ("normal", "anomaly")
COVERAGE = 0.9  # of a prediction interval
MEMORY = 2000  # scores that a limit stands on

_FEWEST = 20  # scores; with fewer there is no limit
_REFRESH = 100  # readings between updates of the limits
_INTERVAL_MEMORY = 500
_GROSS = 1.5  # times the limit: one such reading is enough
_SPAN = 3  # two unusual readings within this many raise the flag, and this many calm ones clear it
_ROUNDING = 1e-9  # quantised sensors repeat a score, and a repeat is not above its limit


def limit(scores: Iterable[float], rate: float) -> float:
    """The value that a new score, like these non-negative ones, exceeds with chance `rate`."""
    ordered = np.sort(np.fromiter(scores, np.float64))
    if len(ordered) < _FEWEST:
        return math.inf
    rank = math.ceil((len(ordered) + 1) * (1 - rate))
    # Past the largest score seen, the tail is taken to fall as a half-normal does.
    z = NormalDist().inv_cdf
    stretch = max(1.0, z(rate / 2) / z(0.5 / (len(ordered) + 1)))
    return float(ordered[min(rank, len(ordered)) - 1]) * stretch * (1 + _ROUNDING) + _ROUNDING


def novelty(detector_scores: Floats, detector: Model) -> Floats:
    """A distance from the node's past, in kernel widths: √(−log of the OCSVM's kernel sum)."""
    closeness = detector.intercept[0] - detector_scores[:, 0]
    return np.asarray(np.sqrt(-np.log(np.clip(closeness, 1e-300, 1.0))))


def calibrate(ocsvm: Model, X: Floats, rate: float) -> tuple[Model, Floats]:
    """The OCSVM as a classifier that flags `rate` of readings like X, and their novelty."""
    unit = replace(ocsvm, dual=-ocsvm.dual / ocsvm.dual.sum(), intercept=np.zeros(1), labels=LABELS)
    spread = np.linspace(0, len(X) - 1, min(len(X), MEMORY)).astype(np.intp)
    novelties = novelty(unit.scores(X[spread]), unit)
    return replace(unit, intercept=np.exp([-(limit(novelties, rate) ** 2)])), novelties


class Alarm:
    """Turns a stream of scores into a steady flag, and errors into an interval."""

    def __init__(self, rate: float, novelties: Floats, errors: Floats) -> None:
        self.raised = False
        self.cause = ""
        self._rate = rate
        self._novelties = deque(novelties.tolist(), MEMORY)
        self._errors = deque(errors.tolist(), MEMORY)
        self._recent_errors = deque(self._errors, _INTERVAL_MEMORY)
        self._calm = _SPAN
        self._refresh()

    def observe(self, novelty: float, error: float | None) -> None:
        strangeness = novelty / self._novelty_limit
        wrongness = 0.0 if error is None else error / self._error_limit
        worst = max(strangeness, wrongness)
        if worst > 1:
            if not self.raised and (worst > _GROSS or self._calm < _SPAN - 1):
                self.raised = True
                self.cause = (
                    "its readings are unlike its past"
                    if strangeness >= wrongness
                    else "the target is far from its prediction"
                )
            self._calm = 0
        else:
            self._calm += 1
            self.raised = self.raised and self._calm < _SPAN
        if not self.raised:  # or a long fault would teach the limits to accept it
            self._novelties.append(novelty)
        if error is not None:
            self._recent_errors.append(error)
            if not self.raised:
                self._errors.append(error)
        self._until_refresh -= 1
        if not self._until_refresh:
            self._refresh()

    def _refresh(self) -> None:
        self._novelty_limit = limit(self._novelties, self._rate / 2)
        self._error_limit = limit(self._errors, self._rate / 2)
        self.half_width = limit(self._recent_errors, 1 - COVERAGE)
        self._until_refresh = _REFRESH
