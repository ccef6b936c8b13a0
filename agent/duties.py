"""A node's part in a cycle: turning each request into a job or an answer."""

import logging
import time
from typing import NamedTuple

from agent.assignment import Assignment
from agent.jobs import Finished, Job
from fleetfit_core.errors import DataError
from fleetfit_core.learning.rows import Rows
from fleetfit_core.learning.sharing.learner import Learner
from fleetfit_core.learning.validation import Candidate, judge
from fleetfit_core.protocol import work

log = logging.getLogger(__name__)


class _Session(NamedTuple):
    number: int
    learner: Learner


class Duties:
    """Every step of a cycle sees the window as it was at the survey, so that scores compare."""

    def __init__(self, assignment: Assignment) -> None:
        self.failure: str | None = None  # why a job failed, until one brings a model
        self._assignment = assignment
        self.rest()

    def rest(self) -> None:
        """Let go of what the last cycle needed."""
        self._snapshot: Rows | None = None
        self._judged: tuple[str, Candidate] | None = None  # the model in force, by its id
        self.leave_run()

    def leave_run(self) -> None:
        """Let go of the solver. If the run goes on after all, its setup is sent again."""
        self._session: _Session | None = None

    def begin(self, request: work.Work) -> Job | Finished:
        """A job for the worker, or the result where the work is light enough to do here."""
        assignment, started = self._assignment, time.thread_time()
        answer: work.Answer
        match request:
            case work.Fetch():
                current = assignment.models.current
                answer = work.Parameters(model=current.built.model) if current else work.Done()
            case work.Keep():
                if incumbent := self._incumbent():
                    assignment.confirm(incumbent, self._rows, verified=False)
                self._served()
                answer = work.Done()
            case work.Solve():
                answer = self._solve(request)
            case work.TakeSurvey() if not assignment.window:
                answer = work.Failed(reason="it has no readings yet")
            case _:
                if isinstance(request, work.TakeSurvey):
                    self.rest()
                rate = assignment.standing.policy.false_alarm_rate
                return Job(
                    task=assignment.task, false_alarm_rate=rate, rows=self._rows, work=request
                )
        return Finished(answer=answer, cpu=time.thread_time() - started)

    def finish(self, job: Job, finished: Finished, now: float) -> None:
        """Act on what the worker brought back."""
        assignment, proposal = self._assignment, finished.proposal
        if proposal and not (assignment.task.target and job.work.kind == "survey"):
            self.failure = None
        if isinstance(finished.answer, work.Failed):
            self.failure = f"its last {job.work.kind} step failed: {finished.answer.reason}"
            log.warning("%s", self.failure)
            if isinstance(job.work, work.Train):
                self._served()  # asking again on the same rows would fail again
        elif proposal and isinstance(job.work, work.TakeSurvey):
            assignment.take_detector(proposal, now)
            if not assignment.task.target:
                self._served()
        elif proposal:
            trained = isinstance(finished.answer, work.Parameters)
            assignment.standing.trained |= trained
            vouched = isinstance(job.work, work.Deliver) and not trained
            if assignment.consider(proposal, self._incumbent(), self._rows, vouched, now):
                self._judged = (
                    proposal.info.id,
                    Candidate(proposal.built.model, proposal.built.usual),
                )
            self._served()

    @property
    def _rows(self) -> Rows:
        if self._snapshot is None:
            window = self._assignment.window
            self._snapshot, self._newest = window.rows(), max(window.numbers[-1:], default=0)
        return self._snapshot

    def _served(self) -> None:
        labelled = len(self._rows.labelled())
        self._assignment.served(self._newest, labelled)

    def _incumbent(self) -> Candidate | None:
        current = self._assignment.models.current
        if current is None or not self._assignment.task.target:
            return None
        if self._judged is None or self._judged[0] != current.info.id:
            spec = self._assignment.task.spec
            self._judged = current.info.id, judge(current.built.model, self._rows, spec)
        return self._judged[1]

    def _solve(self, request: work.Solve) -> work.Answer:
        try:
            if self._session is None or self._session.number != request.session:
                if request.setup is None:
                    return work.NeedsSetup()
                learner = Learner(request.setup, self._rows, self._incumbent())
                self._session = _Session(request.session, learner)
            return work.Solved(result=self._session.learner.answer(request.round))
        except (DataError, ValueError, ArithmeticError, LookupError) as error:
            # Arrays that are each well formed can still disagree with each other or our rows.
            self._session = None
            return work.Failed(reason=f"the round does not fit this node: {error}"[:500])
