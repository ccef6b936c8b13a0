"""Between cycles: a loaded detector and a loaded model, each with what it has seen in service."""

import math
from collections.abc import Sequence

import numpy as np

from agent.slot import Built
from agent.window import Row
from fleetfit_core.learning.alarm import Gauge, Interval, limit, novelty
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.drift import Streak, clearly_worse
from fleetfit_core.learning.inference import Session

Answer = float | str | None

_NOVEL_RATE = 0.01
_PROBATION = 300  # labelled readings on which a new model must not lose to the one before
_PROBATION_STEP = 100


class Detector:
    """Says how strange each reading's features are, and whether they have drifted."""

    def __init__(self, built: Built, rate: float) -> None:
        self.streak = Streak(0.5)
        self._model, self._session = built.model, Session(built.onnx)
        self._gauge, self._novel = Gauge(rate, built.usual), limit(built.usual, _NOVEL_RATE)

    def score(self, rows: Sequence[Row], X: Floats) -> list[float]:
        """Each row's novelty as a multiple of the limit."""
        novelties = novelty(self._session.run(X)[1], self._model).tolist()
        for row, strange in zip(rows, novelties, strict=True):
            self.streak.observe(strange > self._novel, row.number)
        return [self._gauge.observe(strange) for strange in novelties]


class Predictor:
    """Predicts, and learns from each target how far to trust itself.

    `rival` is the model before this one, while this one is on probation.
    """

    def __init__(self, built: Built, rival: Built | None, rate: float) -> None:
        self.outdone = False  # the rival has proved better
        self._session = Session(built.onnx)
        self._rival = Session(rival.onnx) if rival else None
        self._trial: list[tuple[float, float]] = []
        self._classifies = bool(built.model.labels)
        errors = np.zeros(0) if self._classifies else np.sqrt(built.usual)
        self._gauge, self._interval = Gauge(rate, errors), Interval(errors)
        tolerable = math.inf if built.tolerable is None else built.tolerable
        self.streak = Streak(tolerable if self._classifies else 0.5)
        self._bad = 0.0 if self._classifies else tolerable

    @property
    def on_probation(self) -> bool:
        return self._rival is not None

    def score(self, rows: Sequence[Row], X: Floats) -> list[tuple[Answer, float, float]]:
        """For each row: the prediction, its interval's half-width (which may be infinite), and
        its error as a multiple of the limit."""
        answers: Sequence[float | str] = self._session.run(X)[0]
        if self._rival:
            self._try_against(self._rival.run(X)[0], answers, rows)
        scored: list[tuple[Answer, float, float]] = []
        for row, answer in zip(rows, answers, strict=True):
            if isinstance(answer, float) and not math.isfinite(answer):
                scored.append((None, math.inf, 0.0))
                continue
            half_width, wrongness = self._interval.half_width, 0.0
            if row.target is not None:
                error = _error(answer, row.target)
                self.streak.observe(error > self._bad, row.number)
                if not self._classifies:
                    wrongness = self._gauge.observe(error)
                    self._interval.observe(error)
            scored.append((answer, half_width, wrongness))
        return scored

    def _try_against(
        self, theirs: Sequence[float | str], ours: Sequence[float | str], rows: Sequence[Row]
    ) -> None:
        for rival, own, row in zip(theirs, ours, rows, strict=True):
            if row.target is None:
                continue
            self._trial.append((_error(own, row.target), _error(rival, row.target)))
            if len(self._trial) % _PROBATION_STEP == 0:
                self.outdone = clearly_worse(*np.square(self._trial).T)
                if self.outdone or len(self._trial) == _PROBATION:
                    self._rival = None
                    return


def _error(answer: float | str, target: float | str) -> float:
    if isinstance(answer, str) or isinstance(target, str):
        return float(answer != target)
    return abs(answer - target)
