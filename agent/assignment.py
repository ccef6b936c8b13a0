"""A node's life under one task: its window, its models, and whether it needs a new one."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from agent.health import Health
from agent.jobs import Proposal
from agent.journal import Journal, Numbered
from agent.reporter import Reporter, Verdict
from agent.scorer import Detector, Predictor
from agent.slot import Slot
from agent.standing import Standing
from agent.window import Row, Window
from fleetfit_core import limits
from fleetfit_core.learning import drift
from fleetfit_core.learning.alarm import Flag
from fleetfit_core.learning.rows import Rows
from fleetfit_core.learning.validation import Candidate, judge
from fleetfit_core.protocol.messages import AlertKind, Need
from fleetfit_core.protocol.task import Policy
from fleetfit_core.state import Store

log = logging.getLogger(__name__)

_ROWS_TO_VERIFY = 20
_FIRST_PATIENCE = 1000  # readings
_LONGEST_WAIT = 2000  # readings


def _has_outgrown(had: int, has: int) -> bool:
    """Whether a new model is worth its cost. A model of few rows gains more from each new one."""
    return has >= max(had, 1) * (4 if had < drift.LENGTH else 10)


class Assignment:
    def __init__(
        self, standing: Standing, store: Store, journal: Journal, size: int, reporter: Reporter
    ) -> None:
        self.standing, self.task = standing, standing.task
        self.revision = self.task.revision
        self.window = Window(self.task, size)
        self.detectors = Slot(store, "detectors", self.revision)
        self.models = Slot(store, "models", self.revision) if self.task.target else self.detectors
        self.health = Health(self.task, standing.channels)
        self._journal, self._reporter = journal, reporter
        # Loaded when the first reading needs them, and dropped when their model is replaced.
        self._detector: Detector | None = None
        self._predictor: Predictor | None = None
        self._flag = Flag()
        self._newest: Row | None = None
        self._next_drift = -math.inf  # the time, and the reading, before which it does not ask
        self._next_move = 0
        self.follow(standing.policy)

    def replay(self, count: bool) -> None:
        """Fill the window from the journal. Readings are counted once under each task."""
        for chunk in self._journal.chunks():
            rows = self._absorb(
                [entry for entry in chunk if entry[0] >= self.standing.since], count
            )
            if count:
                self.health.observe(rows)

    def follow(self, policy: Policy) -> None:
        self.standing.policy, self._detector, self._predictor = policy, None, None
        self._reporter.follow(self.task.name, policy)

    def read(self, readings: Sequence[Numbered], now: float) -> None:
        rows, was_stuck = self._absorb(readings, count=True), self.health.stuck
        self.health.note_time(now, heard=True)
        for sentence in self.health.observe(rows):
            self._alert("stuck", sentence, now)
        if rows and self.models.current:
            self._score(rows, now)
        if was_stuck and not self.health.stuck:  # what they saw meanwhile was no drift
            self._detector = self._predictor = None
        self._review(now)

    @property
    def skipped(self) -> int:
        """Readings that cannot be learnt from. A node that has no target at all misses none."""
        return self.standing.incomplete + (self.standing.unlabelled if self.window.labelled else 0)

    @property
    def need(self) -> Need | None:
        standing, window, current = self.standing, self.window, self.models.current
        if not window or (standing.held and current):
            return None
        if not current:
            return "first model"
        if self.health.stuck:
            return None  # it would learn the fault
        if standing.drifting:
            return "drift"
        enough = max(_ROWS_TO_VERIFY, 2 * standing.served_labelled)
        if not current.info.verified and window.labelled >= enough:
            return "verification"
        grown = _has_outgrown(standing.served_readings, window.numbers[-1] + 1 - standing.since)
        return (
            "more rows"
            if grown or _has_outgrown(standing.served_labelled, window.labelled)
            else None
        )

    @property
    def problems(self) -> list[str]:
        found = self.health.problems
        if self.window.absent:
            found.append(f"its readings have no number for the feature {self.window.absent!r}")
        elif not self.window:
            found.append("it has no readings yet")
        elif self.task.target and not self.window.labelled:
            kind = "label" if self.task.spec.classifies else "number"
            found.append(f"its readings have no {kind} for the target {self.task.target!r}")
        elif self.window.classes == 1 and not self.models.current:
            found.append("its readings show only one class so far")
        if self.window.too_many_classes:
            found.append(f"the target has more than {limits.CLASSES} classes")
        return found

    def served(self, newest: int, labelled: int) -> None:
        """A cycle has done what it could with a window that ended at reading `newest`."""
        standing = self.standing
        standing.served_readings, standing.served_labelled = newest + 1 - standing.since, labelled
        standing.drifting = False

    def take_detector(self, proposal: Proposal, now: float) -> None:
        if self.models is not self.detectors:
            self.detectors.install(proposal.built, proposal.info)
            self._detector = None
        elif not (self.standing.held and self.models.current):
            self.standing.trained = True
            self._switch(proposal, now)

    def consider(
        self, proposal: Proposal, incumbent: Candidate | None, rows: Rows, vouched: bool, now: float
    ) -> bool:
        """Switch to the proposal if it validates at least as well as the model in force.

        `incumbent` is that model, judged on the same `rows`. A `vouched` model has been compared
        with it already, on the whole fleet's evidence, and is refused only if plainly worse.
        """
        current, new = self.models.current, proposal.built.usual
        if current is None or incumbent is None:
            better = True
        elif self.standing.held or proposal.info.id == current.info.id:
            better = False
        elif not len(new):
            better = not current.info.verified
        elif self.standing.drifting:
            # Validation cannot show what a model learnt from the newest rows, which is what matters
            # now. So it is judged as it stands, and probation is its test on unseen rows.
            fitted = judge(proposal.built.model, rows, self.task.spec).losses
            better = drift.excess(fitted, incumbent.losses)[0] <= 0
        elif vouched:
            better = not drift.clearly_worse(new, incumbent.losses)
        elif self.window.labelled < current.info.rows:
            better = drift.clearly_worse(
                incumbent.losses, new
            )  # it knows more than this window does
        else:
            better = drift.excess(new, incumbent.losses)[0] <= 0
        if better:
            self._switch(proposal, now)
        elif incumbent:
            self.confirm(incumbent, rows, proposal.info.verified)
        return better

    def confirm(self, incumbent: Candidate, rows: Rows, verified: bool) -> None:
        """The model in force stays. What it scores now is what drift is measured against."""
        if self.models.current and len(incumbent.losses):
            info = self.models.current.info
            found = {"loss": float(incumbent.losses.mean()), "verified": verified or info.verified}
            tolerable = drift.tolerable(incumbent.model, rows, incumbent.losses)
            self.models.revise(incumbent.losses, tolerable, info.model_copy(update=found))
            if self.standing.drifting or not info.verified:
                self._predictor = None

    def hold(self, held: bool, now: float) -> None:
        if held and not self.standing.held:
            self._roll_back("the operator asked", now)
        self.standing.held = held

    def label(self, first: int, last: int, value: float | str, now: float) -> int | None:
        """Return how many rows the span holds, or None if the value cannot be a target."""
        before = self.window.labelled
        rows = self.window.label(first, last, value)
        news = self.window.labelled - before
        self.standing.unlabelled = max(0, self.standing.unlabelled - news)
        if rows and news and (predictor := self._load_predictor()):
            predictor.score(rows, np.array([row.x for row in rows]))  # late, but as telling
            self._review(now)
        return None if rows is None else len(rows)

    def _absorb(self, readings: Sequence[Numbered], count: bool) -> list[Row]:
        rows = self.window.add(readings)
        if count:
            self.standing.incomplete += len(readings) - len(rows)
            if self.task.target:
                self.standing.unlabelled += sum(row.target is None for row in rows)
        self._newest = rows[-1] if rows else self._newest
        return rows

    def _switch(self, proposal: Proposal, now: float) -> None:
        first = self.models.current is None
        self.models.install(proposal.built, proposal.info)
        self._unload(probation=self.task.target is not None)
        log.info("switched to model %s. %s", proposal.info.id, proposal.info.why)
        if first and self._newest:  # so that nobody waits a whole interval for the first output
            self._score([self._newest], now)
            self._unload(probation=False)

    def _roll_back(self, reason: str, now: float) -> None:
        if self.models.roll_back() and self.models.current:
            self._unload(probation=False)
            self._alert(
                "rollback", f"Went back to model {self.models.current.info.id}: {reason}.", now
            )

    def _unload(self, probation: bool) -> None:
        self.standing.probation, self._detector, self._predictor = probation, None, None

    def _load_predictor(self) -> Predictor | None:
        standing, current, previous = self.standing, self.models.current, self.models.previous
        if self._predictor is None and current and self.task.target:
            rival = previous.built if previous and standing.probation else None
            self._predictor = Predictor(current.built, rival, standing.policy.false_alarm_rate / 2)
        return self._predictor

    def _score(self, rows: Sequence[Row], now: float) -> None:
        if self._detector is None and self.detectors.current:
            rate = self.standing.policy.false_alarm_rate / 2
            self._detector = Detector(self.detectors.current.built, rate)
        X, predictor = np.array([row.x for row in rows]), self._load_predictor()
        strange = self._detector.score(rows, X) if self._detector else [0.0] * len(rows)
        scored = predictor.score(rows, X) if predictor else [(None, math.inf, 0.0)] * len(rows)
        flag, info = self._flag, self.models.current.info if self.models.current else None
        for row, strangeness, (answer, half_width, wrongness) in zip(
            rows, strange, scored, strict=True
        ):
            flag.observe(strangeness, wrongness)
            self._reporter.verdict(
                Verdict(row, answer, half_width, flag.raised, flag.cause), info, now
            )

    def _review(self, now: float) -> None:
        """Act on what the detector and the predictor have seen."""
        standing, predictor, count = self.standing, self._predictor, self._journal.count
        if predictor and predictor.outdone:
            self._roll_back("it predicts new readings better than its successor did", now)
            return
        if predictor and not predictor.on_probation:
            standing.probation = False
        # A target that has not moved throughout may yet prove stuck, and would teach nothing.
        doubtful = self.health.stuck or self.health.target.still_for(drift.LENGTH)
        if doubtful or standing.drifting or standing.held or now < self._next_drift:
            return
        if predictor and predictor.streak.since is not None:
            self._forget(predictor.streak.since)
            what = "Prediction errors have grown"
        elif (
            self._detector and self._detector.streak.since is not None and count >= self._next_move
        ):
            # Inputs that keep climbing are always new, so each request waits longer than the last.
            self._next_move = count + min(count - standing.since, _LONGEST_WAIT)
            what = "Readings have moved away from the past"
        else:
            return
        standing.drifting, self._next_drift = True, now + standing.policy.retrain_interval
        self._alert("drift", f"{what}; asking for a new model.", now)

    def _forget(self, before: int) -> None:
        """Drop the rows of a world that has gone, which would outvote the new ones.

        A daily cycle looks like a shift too, until the window holds all of it. So each time that
        forgetting proves no lasting cure, the node waits four times as long to do it again.
        """
        standing = self.standing
        lasted = before - standing.since
        if lasted >= standing.patience:
            cured = lasted >= 8 * standing.patience
            standing.patience = _FIRST_PATIENCE if cured else 4 * standing.patience
            standing.since = before
            self.window.forget(before)

    def _alert(self, kind: AlertKind, text: str, now: float) -> None:
        self._reporter.alert(kind, text, self._journal.count - 1, now)
