"""A node's life under one task: its window, its models, and whether it needs a new one."""

import logging
import math
from collections.abc import Sequence

from pydantic import ConfigDict

from agent.jobs import Proposal
from agent.journal import Journal, Numbered
from agent.reporter import Reporter
from agent.scorer import Scorer
from agent.slot import Slot
from agent.window import Row, Window
from fleetfit_core import limits
from fleetfit_core.learning import faults
from fleetfit_core.learning.drift import clearly_worse
from fleetfit_core.learning.validation import Candidate
from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.messages import Need
from fleetfit_core.protocol.task import Policy, Task
from fleetfit_core.state import Store

log = logging.getLogger(__name__)

_GROWTH = 4  # times the rows that a model had: then a new one is worth its cost
_ROWS_TO_VERIFY = 20
_STUCK_CHECK = 100  # readings between looks for a stuck sensor


class Standing(Record):
    """What must outlive a restart, beside readings and models."""

    model_config = ConfigDict(frozen=False)

    task: Task
    policy: Policy
    since: int = 0  # readings before this one are from before a drift
    incomplete: int = 0  # readings that lacked a feature
    unlabelled: int = 0
    served_rows: int = 0  # in the window when a cycle last served this node
    served_labelled: int = 0
    drifting: bool = False
    trained: bool = False
    held: bool = False
    probation: bool = False


class Assignment:
    def __init__(
        self, standing: Standing, store: Store, journal: Journal, size: int, reporter: Reporter
    ) -> None:
        self.standing, self.task = standing, standing.task
        self.revision = self.task.revision
        self.window = Window(self.task, size)
        self.detectors = Slot(store, "detectors", self.revision)
        self.models = Slot(store, "models", self.revision) if self.task.target else self.detectors
        self.stuck: dict[str, float] = {}  # channel: the value that it is stuck at
        self._journal, self._reporter = journal, reporter
        self._scorer: Scorer | None = None
        self._newest: Row | None = None
        self._unchecked = 0
        self._next_drift = -math.inf
        self.follow(standing.policy)

    def replay(self, count: bool) -> None:
        """Fill the window from the journal. Readings are counted once under each task."""
        for chunk in self._journal.chunks():
            self._absorb([entry for entry in chunk if entry[0] >= self.standing.since], count)

    def follow(self, policy: Policy) -> None:
        self.standing.policy, self._scorer = policy, None
        self._reporter.follow(self.task.name, policy)

    def read(self, readings: Sequence[Numbered], now: float) -> None:
        rows = self._absorb(readings, count=True)
        self._unchecked += len(rows)
        if self._unchecked >= _STUCK_CHECK:
            self._look_for_stuck_sensors(now)
        if rows and self.models.current:
            self._score(rows, now)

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
        if self.stuck:
            return None  # it would learn the fault
        if standing.drifting:
            return "drift"
        more_labels = window.labelled / max(standing.served_labelled, 1)
        if not current.info.verified and window.labelled >= _ROWS_TO_VERIFY and more_labels >= 2:
            return "verification"
        if more_labels >= _GROWTH or len(window) >= _GROWTH * standing.served_rows:
            return "more rows"
        return None

    @property
    def problems(self) -> list[str]:
        found = []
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

    def served(self, rows: int, labelled: int) -> None:
        """A cycle has done what it could with a window of this size."""
        standing = self.standing
        standing.served_rows, standing.served_labelled, standing.drifting = rows, labelled, False

    def take_detector(self, proposal: Proposal, now: float) -> None:
        if self.models is not self.detectors:
            self.detectors.install(proposal.built, proposal.info)
            self._scorer = None
        elif not (self.standing.held and self.models.current):
            self.standing.trained = True
            self._switch(proposal, now)

    def consider(
        self, proposal: Proposal, incumbent: Candidate | None, vouched: bool, now: float
    ) -> bool:
        """Switch to the proposal if it validates at least as well as the model in force.

        `incumbent` is that model, judged on the same rows. A `vouched` model has been compared with
        it already, with the whole fleet's evidence, and is refused only if it is plainly worse.
        """
        current, new = self.models.current, proposal.built.usual
        if current is None or incumbent is None:
            better = True
        elif self.standing.held or proposal.info.id == current.info.id:
            better = False
        elif not len(new):
            better = not current.info.verified
        elif vouched:
            better = not clearly_worse(new, incumbent.losses)
        elif self.window.labelled < current.info.rows and not self.standing.drifting:
            better = clearly_worse(incumbent.losses, new)  # it knows more than this window does
        else:
            better = bool(new.mean() <= incumbent.losses.mean())
        if better:
            self._switch(proposal, now)
        elif incumbent:
            self.confirm(incumbent, proposal.info.verified)
        return better

    def confirm(self, incumbent: Candidate, verified: bool) -> None:
        """The model in force stays. What it scores now is what drift is measured against."""
        if self.models.current and len(incumbent.losses):
            info = self.models.current.info
            found = {"loss": float(incumbent.losses.mean()), "verified": verified or info.verified}
            self.models.revise(incumbent.losses, info.model_copy(update=found))
            self._scorer = None

    def hold(self, held: bool, now: float) -> None:
        if held and not self.standing.held:
            self._roll_back("the operator asked", now)
        self.standing.held = held

    def label(self, first: int, last: int, value: float | str) -> int | None:
        before = self.window.labelled
        count = self.window.label(first, last, value)
        self.standing.unlabelled = max(0, self.standing.unlabelled - self.window.labelled + before)
        return count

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
        self.standing.probation, self._scorer = self.task.target is not None, None
        log.info("switched to model %s. %s", proposal.info.id, proposal.info.why)
        if first and self._newest:  # so that nobody waits a whole interval for the first output
            self._score([self._newest], now)
            self._scorer = None

    def _roll_back(self, reason: str, now: float) -> None:
        if self.models.roll_back() and self.models.current:
            self.standing.probation, self._scorer = False, None
            text = f"Went back to model {self.models.current.info.id}: {reason}."
            self._reporter.alert("rollback", text, self._journal.count - 1, now)

    def _score(self, rows: Sequence[Row], now: float) -> None:
        standing, current = self.standing, self.models.current
        if self._scorer is None:
            self._scorer = Scorer(
                self.detectors.current,
                current if self.task.target else None,
                self.models.previous if standing.probation else None,
                standing.policy.false_alarm_rate,
            )
        scorer = self._scorer
        for verdict in scorer.score(rows):
            self._reporter.verdict(verdict, current.info if current else None, now)
        if standing.probation and not scorer.on_probation:
            standing.probation = False
        if scorer.outdone:
            self._roll_back("it predicts new readings better than its successor did", now)
        elif not (standing.drifting or standing.held or self.stuck) and now >= self._next_drift:
            self._look_for_drift(scorer, now)

    def _look_for_drift(self, scorer: Scorer, now: float) -> None:
        if (since := scorer.drift.errors.since) is not None:
            # The old rows describe a world that has gone, and would outvote the new ones.
            self.standing.since = since
            self.window.forget(since)
            what = "Prediction errors have grown"
        elif scorer.drift.inputs.since is not None:
            what = "Readings have moved away from the past"
        else:
            return
        self.standing.drifting = True
        self._next_drift = now + self.standing.policy.retrain_interval
        self._reporter.alert(
            "drift", f"{what}; asking for a new model.", self._journal.count - 1, now
        )

    def _look_for_stuck_sensors(self, now: float) -> None:
        self._unchecked = 0
        names = [*self.task.features, self.task.target or ""]
        for name, series in zip(names, faults.channels(self.window.rows()), strict=True):
            if name in self.stuck:
                if len(series) and series[-1] != self.stuck[name]:
                    del self.stuck[name]
                    self._scorer = None  # what it saw meanwhile was no drift
            elif faults.is_stuck(series):
                self.stuck[name] = float(series[-1])
                text = f"The sensor for {name!r} seems stuck at {series[-1]:g}."
                self._reporter.alert("stuck", text, self._journal.count - 1, now)
