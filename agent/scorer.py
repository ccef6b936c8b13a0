"""Between cycles: predicting each reading, flagging the odd ones, and watching the model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.slot import Entry
from agent.window import Row
from fleetfit_core.learning.alarm import Alarm, novelty
from fleetfit_core.learning.drift import Drift, clearly_worse
from fleetfit_core.learning.inference import Session

_PROBATION = 300  # labelled readings on which a new model must not lose to the one before
_PROBATION_STEP = 100


class Verdict(NamedTuple):
    row: Row
    prediction: float | str | None
    half_width: float | None
    anomaly: bool
    cause: str


class Scorer:
    """Serves one detector and one model. A task with no target has no model."""

    def __init__(
        self, detector: Entry | None, model: Entry | None, rival: Entry | None, rate: float
    ) -> None:
        """`rival` is the model before this one, while this one is on probation."""
        self.outdone = False  # the rival has proved better
        self.on_probation = rival is not None
        self._detector = detector
        self._detect = detector and Session(detector.built.onnx)
        self._predict = model and Session(model.built.onnx)
        self._rival = rival and Session(rival.built.onnx)
        self._trial: list[tuple[float, float]] = []
        novelties = detector.built.usual if detector else np.zeros(0)
        losses = model.built.usual if model else np.zeros(0)
        self._classifies = bool(model and model.built.model.labels)
        self._alarm = Alarm(rate, novelties, np.zeros(0) if self._classifies else np.sqrt(losses))
        # Validation weighs mistakes by class; in service each one counts once.
        self.drift = Drift(
            novelties, np.sign(losses) if self._classifies else losses, self._classifies
        )

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        X = np.array([row.x for row in rows])
        novelties = [0.0] * len(rows)
        if self._detect and self._detector:
            novelties = novelty(self._detect.run(X)[1], self._detector.built.model).tolist()
        predictions = self._predict.run(X)[0] if self._predict else [None] * len(rows)
        if self._rival:
            self._try_against(self._rival.run(X)[0], predictions, rows)
        alarm, verdicts = self._alarm, []
        for row, strange, prediction in zip(rows, novelties, predictions, strict=True):
            if isinstance(prediction, float) and not math.isfinite(prediction):
                prediction = None
            loss = _loss(prediction, row.target)
            alarm.observe(strange, None if loss is None or self._classifies else math.sqrt(loss))
            self.drift.observe(strange, loss, row.number)
            half_width = alarm.half_width if alarm.half_width < math.inf else None
            verdicts.append(Verdict(row, prediction, half_width, alarm.raised, alarm.cause))
        return verdicts

    def _try_against(
        self,
        theirs: Sequence[float | str],
        ours: Sequence[float | str | None],
        rows: Sequence[Row],
    ) -> None:
        for rival, own, row in zip(theirs, ours, rows, strict=True):
            loss, rival_loss = _loss(own, row.target), _loss(rival, row.target)
            if loss is None or rival_loss is None:
                continue
            self._trial.append((loss, rival_loss))
            if len(self._trial) % _PROBATION_STEP == 0:
                self.outdone = clearly_worse(*np.array(self._trial).T)
                if self.outdone or len(self._trial) == _PROBATION:
                    self._rival, self.on_probation = None, False
                    return


def _loss(prediction: float | str | None, target: float | str | None) -> float | None:
    if prediction is None or target is None:
        return None
    if isinstance(prediction, str) or isinstance(target, str):
        return float(prediction != target)
    return (prediction - target) * (prediction - target)
