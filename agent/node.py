"""The agent's logic: readings, messages and the time in; messages and jobs out."""

import logging
import math
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from agent.assignment import Assignment
from agent.duties import Duties
from agent.jobs import Finished, Job
from agent.journal import Journal
from agent.outbox import Outbox
from agent.reporter import Reporter
from agent.settings import NodeSettings
from agent.standing import Intake, Standing
from fleetfit_core.errors import MessageError
from fleetfit_core.protocol import work
from fleetfit_core.protocol.codec import Record, decode, decode_json, encode, encode_json
from fleetfit_core.protocol.messages import Announcement, Hold, Label, Labelled, Status
from fleetfit_core.protocol.party import Party, Publish
from fleetfit_core.protocol.refusals import Refusals
from fleetfit_core.protocol.task import Policy
from fleetfit_core.protocol.topics import OFFLINE, ONLINE, Topics
from fleetfit_core.readings import Reading, channel
from fleetfit_core.state import Store

log = logging.getLogger(__name__)

_CYCLE_GAP = 1800  # seconds without a request, after which the cycle is taken to be over
_ROUND_GAP = 60  # and a run of rounds
_FAULT_MEMORY = 600  # seconds for which a source's failure stays in the status
_ALONE = 0  # the serial of work that the node gave itself


class Agent(Party):
    hears_retained = False  # a sensor's value or a label that the broker kept may be of any age

    def __init__(
        self,
        settings: NodeSettings,
        topics: Topics,
        store: Store,
        submit: Callable[[Job], object],
        now: float,
    ) -> None:
        """`submit` starts a job, whose result must later be brought to `job_finished`."""
        super().__init__({topics.announcement: 0, topics.to_node(settings.node, "#"): 1})
        self.name, self.boot = settings.node, secrets.token_hex(4)
        self.will = Publish(topics.from_node(self.name, "online"), OFFLINE, retain=True)
        self._submit = submit
        self._overheard: Callable[[str, bytes], None] | None = None
        self.intake = store.get(Intake, "intake") or Intake()
        self._faults: dict[str, tuple[float, str]] = {}  # by source: when it last failed, and why
        self.outbox = Outbox(store, settings.outbox)
        self._reporter = Reporter(self.outbox, self.intake, topics, self.name, self.boot, self.wall)
        self.online = False
        self.assignment: Assignment | None = None
        self._settings, self._topics, self._store = settings, topics, store
        self._journal = Journal(store, settings.window)
        self._refusals = Refusals()
        self._run: str | None = None
        self._heard_at = self._saved_at = self._asked_at = now
        self._next_beat = self._next_alone = self._repeat_at = -math.inf
        self._beat = self._serial = self._hold_serial = 0
        self._told: object = None
        self._labelled = Labelled()
        self._logged: set[str] = set()
        self._reply: Publish | None = None
        self._queue: deque[tuple[int, work.Work]] = deque()
        self._running: tuple[int, Job, Duties] | None = None
        if standing := store.get(Standing, "standing"):
            self._assign(standing, fresh=False)

    def overhear(self, topics: Iterable[str], listener: Callable[[str, bytes], None]) -> None:
        """Pass on the messages of sensors that are on the broker already."""
        self.subscriptions.update(dict.fromkeys(topics, 0))
        self._overheard = listener

    def connected(self, now: float) -> None:
        self.online = True
        self._send_status(now)
        self.outgoing += self.outbox.due()

    def disconnected(self, reason: str, now: float) -> None:
        self.online = False
        self.outbox.disconnected()

    def acknowledged(self, receipt: int, now: float) -> None:
        self.outbox.acknowledged(receipt)
        self.outgoing += self.outbox.due()

    def receive(self, topic: str, payload: bytes, now: float) -> None:
        if self._overheard and not topic.startswith(self._topics.root + "/"):
            self._overheard(topic, payload)
            return
        try:
            match topic.rpartition("/")[2]:
                case "request":
                    self._on_request(decode(work.Request, payload), now)
                case "coordinator" | "announcement":
                    self._on_announcement(decode_json(Announcement, payload), now)
                case "hold":
                    self._on_hold(decode_json(Hold, payload), now)
                case "label":
                    self._on_label(decode_json(Label, payload), now)
                case _:
                    raise MessageError("no message belongs on this topic")
        except MessageError as error:
            self._refusals.add(topic, error, now)

    def read(
        self, readings: Sequence[Reading], now: float, cursors: Mapping[str, str] = {}
    ) -> None:
        """Take in readings, with the places in the sources that they were read up to."""
        self.intake.cursors.update(cursors)
        if readings:
            numbered = self._journal.append(readings, now)
            if self.assignment:
                self.assignment.read(numbered, now)
            if self._journal.full:
                self._stage()
        if self.online:
            self.outgoing += self.outbox.due()

    def count_faults(
        self,
        skipped: int,
        first_skipped: str | None,
        errors: Mapping[str, int],
        reasons: Mapping[str, str],
        now: float,
    ) -> None:
        """Note the rows that the sources skipped, and the reads that failed, by source."""
        self.intake.skipped += skipped
        self.intake.sensor_errors += sum(errors.values())
        if first_skipped:
            self._faults[""] = now, f"it skipped a row: {first_skipped}"
        for source, reason in reasons.items():
            self._faults[source] = now, f"source {source}: {reason}"

    def job_finished(self, finished: Finished, now: float) -> None:
        assert self._running
        (serial, job, duties), self._running = self._running, None
        if duties is self._duties:  # or the task changed meanwhile
            duties.finish(job, finished, now)
            self._conclude(serial, finished, now)
        self._work(now)

    def tick(self, now: float) -> None:
        if self.assignment and not self._running:
            self.assignment.health.note_time(now, heard=False)
            self._fend_for_itself(self.assignment, now)
            if now - self._asked_at > _CYCLE_GAP:
                self._duties.rest()
            elif now - self._asked_at > _ROUND_GAP:
                self._duties.leave_run()
        if now - self._saved_at >= self._settings.flush_interval:
            self._faults = {k: v for k, v in self._faults.items() if now - v[0] < _FAULT_MEMORY}
            self.save(now)
        if self.online:
            if now >= self._next_beat or self._news() != self._told:
                self._send_status(now)
            self.outgoing += self.outbox.due()

    def save(self, now: float) -> None:
        self._saved_at = now
        self._stage()
        self.outbox.save()
        self._store.flush()

    def status(self) -> Status:
        assignment = self.assignment
        current = assignment.models.current if assignment else None
        unusable = min(assignment.skipped, self._journal.count) if assignment else 0
        return Status(
            boot=self.boot,
            beat=self._beat,
            run=self._run,
            serial=max(self._serial, self._hold_serial),
            task=assignment.revision if assignment else None,
            rows=self._journal.count - unusable,
            skipped=self.intake.skipped + unusable,
            model=current.info if current else None,
            trained=bool(assignment and assignment.standing.trained),
            need=assignment.need if assignment else None,
            held=bool(assignment and assignment.standing.held),
            has_earlier_model=bool(assignment and assignment.models.previous),
            anomaly=self.intake.anomaly,
            stuck=tuple(assignment.health.stuck)[:20] if assignment else (),
            problems=tuple(problem[:500] for problem in self._problems()[:20]),
            sensor_errors=self.intake.sensor_errors,
            refused=self._refusals.count,
            dropped=self.intake.dropped,
            position=self._settings.position,
        )

    @property
    def _policy(self) -> Policy:
        return self.assignment.standing.policy if self.assignment else Policy()

    def _problems(self) -> list[str]:
        problems = self._store.problems + [fault for _, fault in self._faults.values()]
        if self.assignment:
            problems += self.assignment.problems + list(filter(None, [self._duties.failure]))
        return problems

    def _news(self) -> object:
        """What the coordinator should hear of at once, and not at the next heartbeat."""
        if not (assignment := self.assignment):
            return None
        current, held = assignment.models.current, assignment.standing.held
        troubles = len(assignment.health.stuck), len(self._problems()), self.intake.anomaly
        growth = int(math.log1p(self._journal.count) * 10)  # changes with each tenth more
        return current and current.info, assignment.need, held, troubles, growth

    def _send_status(self, now: float) -> None:
        self._beat += 1
        self._next_beat, self._told = now + self._policy.heartbeat, self._news()
        assert self.will
        # Repeated with each beat: a broker may have lost it, or let an old will overwrite it.
        self.outgoing.append(self.will._replace(payload=ONLINE))
        self._publish("status", self.status())
        if self.assignment and self._journal.count:
            problems = set(self.assignment.problems)
            for problem in problems - self._logged:
                log.warning("node %r: %s", self.name, problem)
            self._logged |= problems

    def _publish(self, leaf: str, message: Record) -> None:
        self.outgoing.append(Publish(self._topics.from_node(self.name, leaf), encode_json(message)))

    def _stage(self) -> None:
        """Put all that belongs together into the store's next transaction."""
        self._journal.seal(self.assignment.window.numbers if self.assignment else ())
        self._store.put(self.intake, "intake")
        if self.assignment:
            self._store.put(self.assignment.standing, "standing")

    def _assign(self, standing: Standing, fresh: bool) -> Assignment:
        size = self._settings.window
        self.assignment = Assignment(standing, self._store, self._journal, size, self._reporter)
        self.assignment.replay(count=fresh)
        self._duties = Duties(self.assignment)
        self._reply_topic = self._topics.from_task(self.name, standing.task.name, "reply")
        self._queue.clear()
        self._reply = None
        return self.assignment

    def _on_announcement(self, announcement: Announcement, now: float) -> None:
        if not announcement.leading:
            return
        self._heard_at = now
        task, assignment = announcement.task, self.assignment
        changed = assignment is None or assignment.revision != task.revision
        if assignment is None or changed:
            log.info("the task is now %s from %s", task.target or "anomalies", list(task.features))
            self._assign(Standing(task=task, policy=announcement.policy), fresh=True)
            self.save(now)
        elif announcement.policy != assignment.standing.policy:
            assignment.follow(announcement.policy)
        if changed or announcement.run != self._run:
            self._run = announcement.run
            self._send_status(now)

    def _on_hold(self, hold: Hold, now: float) -> None:
        if self.assignment and hold.boot == self.boot and hold.serial > self._hold_serial:
            self._hold_serial = hold.serial
            self.assignment.hold(hold.held, now)
            self.save(now)
        self._send_status(now)

    def _on_label(self, label: Label, now: float) -> None:
        if label.id is None or label.id != self._labelled.id:  # a repeat would shift the span
            self._labelled = self._apply(label, now)
        self._publish("labelled", self._labelled)

    def _apply(self, label: Label, now: float) -> Labelled:
        if label.first is not None:
            first, last = label.first, label.first if label.last is None else label.last
        else:
            end = now - label.ago
            first, last = self._journal.between(end - (label.seconds or 0), end)
        target = self.assignment and self.assignment.task.target
        count, replaced, error = 0, 0, None
        before = self.assignment.window.labelled if self.assignment else 0
        if not (self.assignment and target):
            error = "the node has no task with a target"
        elif (found := self.assignment.label(first, last, label.value, now)) is None:
            error = f"{label.value!r} is no value for the target {target!r}"
        elif not (count := found):
            error = "the node holds no readings from that span"
        else:
            replaced = count - (self.assignment.window.labelled - before)
            self._journal.label(first, last, channel(target), label.value)
            self.save(now)
        return Labelled(id=label.id, readings=count, replaced=max(replaced, 0), error=error)

    def _on_request(self, request: work.Request, now: float) -> None:
        self._heard_at = self._asked_at = now
        ours = self.assignment and (request.boot, request.task) == (
            self.boot,
            self.assignment.revision,
        )
        if not ours or request.serial < self._serial:
            # The sender's picture of us is out of date. The next tick corrects it: answering at
            # once would let two agents with one name drive each other into a storm.
            self._next_beat = now
        elif request.serial > self._serial:
            self._serial, self._reply = request.serial, None
            self._queue.clear()
            self._queue.append((request.serial, request.work))
            self._work(now)
        elif self._reply and now >= self._repeat_at:
            self._send_reply(self._reply, now)

    def _send_reply(self, reply: Publish, now: float) -> None:
        self._reply, self._repeat_at = reply, now + work.airtime(reply.payload)
        self.outgoing.append(reply)

    def _fend_for_itself(self, assignment: Assignment, now: float) -> None:
        policy = assignment.standing.policy
        if now - self._heard_at > policy.silence and now >= self._next_alone and assignment.need:
            log.info(
                "no coordinator is heard, so this node trains for itself (%s)", assignment.need
            )
            self._next_alone, self._asked_at = now + max(policy.retrain_interval, 1), now
            self._queue.append((_ALONE, work.TakeSurvey(seed=0)))
            if assignment.task.target:
                self._queue.append((_ALONE, work.Train()))
            self._work(now)

    def _work(self, now: float) -> None:
        while self._queue and not self._running:
            serial, request = self._queue.popleft()
            begun = self._duties.begin(request)
            if isinstance(begun, Job):
                self._running = serial, begun, self._duties
                self._submit(begun)
            else:
                self._conclude(serial, begun, now)

    def _conclude(self, serial: int, finished: Finished, now: float) -> None:
        assert self.assignment
        if finished.answer.kind != "solved":
            self.save(now)
            if self._news() != self._told:
                self._send_status(now)  # ahead of the reply, which may end the cycle
        if serial == self._serial != _ALONE:
            task, cpu = self.assignment.revision, finished.cpu
            reply = work.Reply(
                task=task, serial=serial, beat=self._beat, cpu=cpu, answer=finished.answer
            )
            try:
                payload = encode(reply)
            except MessageError as error:
                failed = work.Failed(reason=f"its reply cannot be sent: {error}")
                payload = encode(reply.model_copy(update={"answer": failed}))
            self._send_reply(Publish(self._reply_topic, payload), now)
