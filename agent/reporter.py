"""Which predictions and alerts a node publishes, and how they are numbered."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

from agent.outbox import Outbox
from agent.standing import Intake
from agent.window import Row
from fleetfit_core.protocol.codec import encode_json
from fleetfit_core.protocol.messages import Alert, AlertKind, ModelInfo, Prediction
from fleetfit_core.protocol.task import Policy
from fleetfit_core.protocol.topics import Topics

log = logging.getLogger(__name__)

_REMINDER = 900  # seconds after which a deadband lets an unchanged prediction through


class Verdict(NamedTuple):
    row: Row
    prediction: float | str | None
    half_width: float
    anomaly: bool
    cause: str


class Reporter:
    """Applies the fleet's policy on traffic. A change of the anomaly flag always gets through."""

    def __init__(
        self,
        outbox: Outbox,
        intake: Intake,
        topics: Topics,
        node: str,
        boot: str,
        wall: Callable[[float], float],
    ) -> None:
        """`wall` turns monotonic time into the clock's, to stamp a message."""
        self._intake = intake
        self._wall = wall
        self._outbox, self._topics, self._node, self._boot = outbox, topics, node, boot
        self._seq = 0
        self._last: float | str | None = None
        self._last_at = -math.inf

    def follow(self, task: str, policy: Policy) -> None:
        self._policy = policy
        self._predictions = self._topics.from_task(self._node, task, "prediction")
        self._alerts = self._topics.from_task(self._node, task, "alert")

    def verdict(self, verdict: Verdict, model: ModelInfo | None, now: float) -> None:
        row, prediction, half_width, anomaly, cause = verdict
        changed, self._intake.anomaly = anomaly != self._intake.anomaly, anomaly
        if changed:
            text = f"Anomaly: {cause}." if anomaly else "Readings are normal again."
            self.alert("anomaly" if anomaly else "normal", text, row.number, now)
        if self._policy.alerts_only or not (changed or self._is_news(prediction, now)):
            return
        self._last, self._last_at = prediction, now
        low = high = None
        if half_width < math.inf and isinstance(prediction, float):
            low, high = _short(prediction - half_width), _short(prediction + half_width)
        message = Prediction(
            boot=self._boot,
            seq=self._next_seq(),
            time=round(self._wall(now), 3),
            reading=row.number,
            model=model.id if model else None,
            prediction=_short(prediction) if isinstance(prediction, float) else prediction,
            low=low,
            high=high,
            actual=row.target,
            anomaly=anomaly,
            verified=model is None or model.verified,
        )
        self._intake.dropped += self._outbox.add(self._predictions, encode_json(message))

    def alert(self, kind: AlertKind, text: str, reading: int, now: float) -> None:
        if kind not in ("anomaly", "normal"):
            log.warning("%s", text)
        time = round(self._wall(now), 3)
        message = Alert(
            boot=self._boot, seq=self._next_seq(), time=time, reading=reading, kind=kind, text=text
        )
        self._intake.dropped += self._outbox.add(self._alerts, encode_json(message))

    def _next_seq(self) -> int:
        self._seq += 1
        return self._seq

    def _is_news(self, prediction: float | str | None, now: float) -> bool:
        policy, quiet = self._policy, now - self._last_at
        if quiet < policy.publish_interval:
            return False
        if policy.deadband is None or quiet >= _REMINDER:
            return True
        if isinstance(prediction, float) and isinstance(self._last, float):
            return abs(prediction - self._last) > policy.deadband
        return prediction != self._last


def _short(value: float) -> float:
    """Twelve digits hold a large counter exactly, and save the link the other five."""
    return float(f"{value:.12g}")
