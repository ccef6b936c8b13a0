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
_WARM_UP = 100  # scores before a flag can rise
_SPARSENESS = 13
_STEP = 1.25  # times the limit: the most that one score can teach
_UNHEARD_OF = 3.0  # times the limit
_AGILITY = 0.2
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


class Gauge:
    """One kind of score, and a limit that follows it.

    Real streams wander, so scores over the limit teach it too, but only by a step at a time. Those
    far over it teach nothing, or one fault would blind the node to the next.
    """

    def __init__(self, rate: float, usual: Floats) -> None:
        self._rate, self._scores = rate, deque(usual.tolist(), MEMORY)
        self._sparse: deque[float] = deque(maxlen=MEMORY)  # it remembers yesterday's hard hours
        self._taught = 0
        self._refresh()

    def observe(self, score: float) -> float:
        """The score as a multiple of the limit that stood before it."""
        ratio = score / self._limit
        if ratio < _UNHEARD_OF:
            self._scores.append(min(score, _STEP * self._limit))
            self._taught += 1
            if self._taught % _SPARSENESS == 0:
                self._sparse.append(self._scores[-1])
            if ratio > 1 or self._taught % _REFRESH == 0:
                self._refresh()
        return ratio

    def _refresh(self) -> None:
        warm = (scores for scores in (self._scores, self._sparse) if len(scores) >= _WARM_UP)
        self._limit = max((limit(scores, self._rate) for scores in warm), default=math.inf)


class Flag:
    """A steady verdict from scores that are multiples of their limits."""

    def __init__(self) -> None:
        self.raised = False
        self.cause = ""
        self._calm = _SPAN

    def observe(self, strangeness: float, wrongness: float) -> None:
        worst = max(strangeness, wrongness)
        if worst <= 1:
            self._calm += 1
            self.raised = self.raised and self._calm < _SPAN
            return
        if not self.raised and (worst > _GROSS or self._calm < _SPAN - 1):
            self.raised = True
            self.cause = (
                "its readings are unlike its past"
                if strangeness >= wrongness
                else "the target is far from its prediction"
            )
        self._calm = 0


class Interval:
    """The half-width of a prediction interval, steered by its own misses.

    Each miss widens it nine times as much as each hit narrows it, so in the long run it covers
    `COVERAGE` of any stream, steady or not.
    """

    def __init__(self, errors: Floats) -> None:
        self._first = errors.tolist()
        self.half_width = limit(self._first, 1 - COVERAGE)  # infinite until there are enough

    def observe(self, error: float) -> None:
        if self.half_width == math.inf:
            self._first.append(error)
            self.half_width = limit(self._first, 1 - COVERAGE)
        else:
            missed = error > self.half_width
            grown = self.half_width * math.exp(_AGILITY * (missed - (1 - COVERAGE)))
            self.half_width = max(grown, _ROUNDING)
