"""What the coordinator knows of one node."""

import math
import secrets
from collections import deque

from pydantic import ConfigDict

from broker_coordinator.view import Change, NodeDetail, NodeView
from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.messages import Alert, ModelInfo, Prediction, Status
from fleetfit_core.protocol.task import Task

_HISTORY = 50  # changes of model
_RECENT = 120  # predictions
_ALERTS = 30
_LONGEST_RETRY = 900  # seconds
_TWIN_FLIPS = 3  # returns of a boot id that had been replaced
_TWIN_MEMORY = 600  # seconds
_SERIAL_GAP = 1 << 20


class Dossier(Record):
    """The part that is stored."""

    model_config = ConfigDict(frozen=False)

    status: Status
    seen: float  # by the gateway's clock
    history: tuple[Change, ...] = ()
    wish: bool | None = None  # the operator's hold or release, until the node confirms it
    faults: tuple[str, ...] = ()  # from comparing its survey with the fleet's
    reuse: str | None = None  # the last decisions about it, as sentences
    sharing: str | None = None
    cluster: int | None = None
    unshared: bool = False  # it got its model after the last lasso run


class Member:
    def __init__(self, name: str, dossier: Dossier) -> None:
        self.name, self.dossier = name, dossier
        self.online = False
        self.late = False  # it missed a round's deadline, and sits out until it is heard from
        self.round_wait: float | None = None  # seconds before a round is sent to it again
        self.heard_at: float | None = None
        self.serial = 0
        self.newest_beat = 0  # that a reply has mentioned
        self.missed = 0
        self.predictions: deque[Prediction] = deque(maxlen=_RECENT)
        self.alerts: deque[Alert] = deque(maxlen=_ALERTS)
        self._output = ("", 0)  # boot and seq of the newest prediction or alert
        self._old_boots: deque[str] = deque(maxlen=4)
        self._flips: deque[float] = deque(maxlen=_TWIN_FLIPS)
        self._attempts = 0
        self._attempted: Status | None = None
        self._retry_at = -math.inf

    @property
    def status(self) -> Status:
        return self.dossier.status

    @property
    def suspect(self) -> bool:
        return bool(self.dossier.faults or self.status.stuck)

    @property
    def obstacle(self) -> str | None:
        """Why a cycle cannot serve it now."""
        if not self.online:
            return "is offline"
        if self.status.held:
            return "is held by a rollback; release it first"
        return None if self.status.rows else "has no readings"

    def model(self, revision: str) -> ModelInfo | None:
        return self.status.model if self.status.task == revision else None

    def hear(self, status: Status, now: float, wall: float) -> bool:
        """Take in a status. Return whether requests sent so far will be refused as out of date."""
        old = self.status
        reborn = status.boot != old.boot
        if not reborn and status.beat < old.beat:
            return False
        if reborn:
            if status.boot in self._old_boots:
                self._flips.append(now)
            self._old_boots.append(old.boot)
            self.newest_beat = 0
        overtaken = not self.serial or status.serial > self.serial
        if overtaken:  # clear of whatever an earlier coordinator may still have in flight
            self.serial = status.serial + _SERIAL_GAP + secrets.randbelow(_SERIAL_GAP)
        dossier = self.dossier
        dossier.status, dossier.seen = status, wall
        self.online, self.late, self.heard_at = True, False, now
        if status.need is None or reborn or status.task != old.task:
            self.retry_now()
        if status.held == dossier.wish:
            dossier.wish = None
        ids = [change.model.id for change in dossier.history[-2:]]
        if status.model and [status.model.id] != ids[-1:]:
            change = Change(time=wall, model=status.model, rollback=status.model.id in ids)
            dossier.history = (*dossier.history[1 - _HISTORY :], change)
        return reborn or overtaken

    def next_serial(self) -> int:
        self.serial += 1
        return self.serial

    def hear_output(self, message: Prediction | Alert) -> None:
        boot, seq = self._output
        if message.boot == boot:
            if message.seq <= seq:
                return
            self.missed += message.seq - seq - 1
        self._output = message.boot, message.seq
        if isinstance(message, Alert):
            self.alerts.append(message)
        else:
            self.predictions.append(message)

    def is_due(self, now: float) -> bool:
        """Whether it needs a model, and trying again could end differently from the last time."""
        status, before = self.status, self._attempted
        if status.need is None or status.beat < self.newest_beat:
            return False
        if before is None or now >= self._retry_at or status.need != before.need:
            return True
        return not before.rows / 2 < status.rows < 2 * before.rows

    @property
    def first_attempt(self) -> bool:
        return self._attempts <= 1

    def attempt(self) -> None:
        self._attempts, self._attempted = self._attempts + 1, self.status

    def back_off(self, now: float, retry: float) -> None:
        self._retry_at = now + min(retry * 2 ** min(self._attempts - 1, 20), _LONGEST_RETRY)

    def retry_now(self) -> None:
        self._attempts, self._attempted = 0, None

    def view(self, task: Task, revision: str, now: float, wall: float) -> NodeView:
        dossier, status, model = self.dossier, self.status, self.model(revision)
        problems = [*status.problems, *dossier.faults]
        problems += [f"its sensor for {name!r} seems stuck" for name in status.stuck]
        if len(self._flips) == _TWIN_FLIPS and now - self._flips[-1] < _TWIN_MEMORY:
            problems.append("two agents use this name (a cloned card?)")
        score = None
        if model and model.loss is not None:
            score = 1 - model.loss if task.spec.classifies else math.sqrt(model.loss)
        return NodeView(
            online=self.online,
            last_seen=max(0, wall - dossier.seen) if self.heard_at is None else now - self.heard_at,
            origin=model.origin if model else None,
            donor=model.donor if model else None,
            trained=status.trained and status.task == revision,
            rows=status.rows,
            skipped=status.skipped,
            model=model.id if model else None,
            model_age=max(0, wall - dossier.history[-1].time) if model else None,
            verified=model.verified if model else None,
            score=score,
            cluster=dossier.cluster,
            need=status.need,
            held=status.held,
            anomaly=status.anomaly,
            suspect=self.suspect,
            problems=tuple(problems),
            sensor_errors=status.sensor_errors,
            refused=status.refused,
            dropped=status.dropped,
            missed=self.missed,
            position=status.position,
        )

    def detail(self, view: NodeView) -> NodeDetail:
        why = self.status.model.why if view.model and self.status.model else None
        sentences = filter(None, [why, self.dossier.reuse, self.dossier.sharing])
        return NodeDetail(
            name=self.name,
            node=view,
            evidence=tuple(dict.fromkeys(sentences)),
            history=self.dossier.history,
            predictions=tuple(self.predictions),
            alerts=tuple(self.alerts),
        )
