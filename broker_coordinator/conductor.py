"""When a cycle starts, and carrying it from one exchange to the next."""

import logging
import time
from collections.abc import Callable, Mapping

from broker_coordinator.config import FleetSettings
from broker_coordinator.cycle import Cycle, Steps, sharing_is_due
from broker_coordinator.exchange import Exchange
from broker_coordinator.library import Library
from broker_coordinator.member import Member
from broker_coordinator.narration import some
from broker_coordinator.roster import Roster
from broker_coordinator.view import Cost
from fleetfit_core.protocol import work
from fleetfit_core.protocol.party import Publish

log = logging.getLogger(__name__)

_PATIENCE = 10  # settling times, after which a trickle of nodes no longer delays a cycle


class Conductor:
    def __init__(
        self,
        settings: FleetSettings,
        roster: Roster,
        library: Library,
        send: Callable[[str, bytes], Publish],
        save: Callable[[float], None],
    ) -> None:
        self.exchange: Exchange | None = None
        self.failure: str | None = None
        self.ordered: set[str] = set()  # nodes that the operator wants served
        self._settings, self._roster, self._library = settings, roster, library
        self._send, self._save = send, save
        self._revision = settings.task.revision
        self._steps: Steps | None = None
        self._needy: list[Member] = []
        self._asking: set[str] = set()
        self._first_asked = self._last_asked = self._chores_at = 0.0

    def tick(self, now: float) -> None:
        if self.exchange:
            self.exchange.tick(now)
            self.advance(now)
        else:
            self._consider_starting(now)

    def advance(self, now: float) -> None:
        """Move on for as long as there is nobody to wait for."""
        while self.exchange and self.exchange.done:
            self._resume(self.exchange.answers, now)

    def abandon(self) -> None:
        """Drop the cycle under way. Nodes that it had not served will go on asking."""
        if self._steps:
            self.exchange = self._steps = None
            for member in self._needy:
                member.retry_now()

    def waiting(self) -> str:
        if self.exchange:
            step, progress = self.exchange.ask.step, self._library.ledger.progress
            if self.exchange.ask.setup and progress:
                step = f"{step} round {progress.rounds + 1}"
            return f"{step}: waiting for {some(self.exchange.awaited)}"
        ready = self._roster.ready()
        if not ready:
            return "waiting for a node to come online"
        if self._asking:
            return f"about to serve {some(self._asking)}"
        if lacking := [member.name for member in ready if not member.status.model]:
            return f"waiting for enough readings from {some(lacking)}"
        return "idle: every node that is online has a model"

    def _consider_starting(self, now: float) -> None:
        ready, timing = self._roster.ready(), self._settings.timing
        asking = {member.name for member in ready if member.is_due(now)}
        if not self._asking:
            self._first_asked = now
        if asking - self._asking:
            self._last_asked = now
        self._asking = asking
        ordered = self.ordered & {member.name for member in ready}
        if asking:
            due = min(
                self._last_asked + timing.settle, self._first_asked + _PATIENCE * timing.settle
            )
        else:
            due = self._chores_at if self._has_chores(ready) else float("inf")
        if ordered or now >= due:
            self.ordered -= ordered
            self._start([member for member in ready if member.name in asking | ordered], now)

    def _has_chores(self, ready: list[Member]) -> bool:
        """Work that nobody asks for: a lasso run that a restart cut short, or a missing backup."""
        if self._settings.task.strategy == "auto" and sharing_is_due(ready):
            return True
        return any(m.status.model and m.status.model.id not in self._library.backups for m in ready)

    def _start(self, needy: list[Member], now: float) -> None:
        self._needy, self._asking = needy, set()
        names = {member.name for member in needy}
        if needy:
            log.info("cycle %d starts, for %s", self._library.ledger.cycles + 1, some(names))
        for member in needy:
            member.attempt()
        self._steps = Cycle(self._settings, self._roster, self._library, names).run()
        self._resume(None, now)
        self.advance(now)

    def _resume(self, answers: Mapping[str, work.Answer] | None, now: float) -> None:
        assert self._steps
        started, previous = time.thread_time(), self.exchange
        try:
            ask = next(self._steps) if answers is None else self._steps.send(answers)
            while not ask.requests:
                ask = self._steps.send({})
        except StopIteration:
            self._finish(None, now)
        except Exception as error:  # one odd fleet must not put the gateway in a restart loop
            log.exception("the cycle failed")
            self._finish(f"the last cycle failed: {error!r}", now)
        else:
            if previous and previous.ask.step != ask.step:
                self._save(now)
            cost = self._library.ledger.costs.setdefault(ask.step, Cost())
            members, timing = self._roster.members, self._settings.timing
            self.exchange = Exchange(ask, members, self._revision, timing, cost, self._send, now)
        if charged := self.exchange or previous:
            charged.cost.coordinator_cpu += time.thread_time() - started

    def _finish(self, failure: str | None, now: float) -> None:
        self.exchange, self._steps, self.failure = None, None, failure
        timing = self._settings.timing
        self._chores_at = now + (timing.work_deadline if failure else timing.retry)
        for member in self._needy:
            member.back_off(now, timing.retry)
        if any(member.status.model for member in self._needy):
            for member in self._roster.ready():  # there may be a donor for them now
                if member not in self._needy:
                    member.retry_now()
        if self._needy:
            self._library.ledger.cycles += 1
            log.info("cycle %d is over", self._library.ledger.cycles)
        self._save(now)
