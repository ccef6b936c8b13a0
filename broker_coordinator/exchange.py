"""One request to each of some nodes, repeated until each has answered, gone, or run out of time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from broker_coordinator.config import Timing
from broker_coordinator.member import Member
from broker_coordinator.view import Cost
from fleetfit_core.errors import MessageError
from fleetfit_core.learning.sharing.records import Setup
from fleetfit_core.protocol import work
from fleetfit_core.protocol.codec import encode
from fleetfit_core.protocol.party import Publish

_SOONEST_RESEND, _LATEST_RESEND = 0.25, 60.0  # seconds
_PATIENCE = 3  # times what the node's last round took


@dataclass(frozen=True)
class Ask:
    """A step of a cycle. It is a round if it has a `setup`, which goes to nodes that lack it."""

    step: str
    requests: Mapping[str, work.Work]
    setup: Setup | None = None


@dataclass
class _Sent:
    serial: int
    payload: bytes
    at: float
    pause: float
    repeated: bool = False


class Exchange:
    def __init__(
        self,
        ask: Ask,
        members: Mapping[str, Member],
        revision: str,
        timing: Timing,
        cost: Cost,
        send: Callable[[str, bytes], Publish],
        now: float,
    ) -> None:
        """`send` queues a payload for a node, and returns the message that it made."""
        self.ask, self.cost = ask, cost
        self.answers: dict[str, work.Answer] = {}
        self._members, self._revision, self._send = members, revision, send
        self._work = {name: request for name, request in ask.requests.items() if name in members}
        self._sent: dict[str, _Sent] = {}
        self._resend, self._longest_wait = timing.resend, timing.round_deadline / 2
        self._deadline = now + (timing.round_deadline if ask.setup else timing.work_deadline)
        online = [name for name in self._work if members[name].online]
        prompt = [name for name in online if not (ask.setup and members[name].late)]
        self.awaited = set(prompt or online)
        for name in prompt or online:
            self._issue(name, now)

    @property
    def done(self) -> bool:
        return not self.awaited

    def receive(self, member: Member, reply: work.Reply, now: float) -> None:
        name = member.name
        sent = self._sent.get(name)
        if sent is None or reply.serial != sent.serial:
            return
        request = self._work[name]
        if reply.answer.kind == "needs setup" and request.kind == "solve" and not request.setup:
            self._work[name] = request.model_copy(update={"setup": self.ask.setup})
            self._issue(name, now)
            return
        member.newest_beat = reply.beat
        self.cost.answers += 1
        self.cost.node_cpu += reply.cpu
        self._settle(name, reply.answer)
        if self.ask.setup:
            # As in TCP: the reply to a repeated request cannot be timed, so the longer wait stays.
            took = _PATIENCE * (now - sent.at)
            member.round_wait = (
                min(sent.pause, self._longest_wait) if sent.repeated else max(_SOONEST_RESEND, took)
            )

    def reissue(self, name: str, now: float) -> None:
        """Ask anew a node that has restarted or come back."""
        if name in self._work and name not in self.answers:
            self._issue(name, now)

    def give_up(self, name: str) -> None:
        self.awaited.discard(name)

    def postpone(self, seconds: float) -> None:
        """Time without a broker is not held against the nodes."""
        self._deadline += seconds

    def tick(self, now: float) -> None:
        if now >= self._deadline:
            for name in self.awaited:
                self._members[name].late = True
            self.awaited.clear()
        for name in sorted(self.awaited):
            if (sent := self._sent[name]).at + sent.pause + work.airtime(sent.payload) <= now:
                sent.at, sent.repeated = now, True
                sent.pause = max(sent.pause, min(2 * sent.pause, _LATEST_RESEND))
                self._transmit(name)

    def _issue(self, name: str, now: float) -> None:
        member = self._members[name]
        serial = member.next_serial()
        request = work.Request(
            task=self._revision, boot=member.status.boot, serial=serial, work=self._work[name]
        )
        pause = member.round_wait if self.ask.setup and member.round_wait else self._resend
        try:
            self._sent[name] = _Sent(serial, encode(request), now, pause)
        except MessageError as error:
            self._settle(name, work.Failed(reason=f"the request cannot be sent: {error}"))
        else:
            self._transmit(name)

    def _transmit(self, name: str) -> None:
        message = self._send(name, self._sent[name].payload)
        self.cost.bytes_down += len(message.topic) + len(message.payload)

    def _settle(self, name: str, answer: work.Answer) -> None:
        self.answers[name] = answer
        self._sent.pop(name, None)
        self.awaited.discard(name)
