"""The coordinator's logic: messages and the time in, messages out."""

import logging
import math
import secrets
from collections import deque
from collections.abc import Sequence

from broker_coordinator.conductor import Conductor
from broker_coordinator.config import FleetSettings
from broker_coordinator.library import Library
from broker_coordinator.member import Member
from broker_coordinator.narration import count
from broker_coordinator.queries import Query, Response
from broker_coordinator.roster import Roster
from broker_coordinator.view import FleetView, NodeDetail
from fleetfit_core.errors import FleetfitError, MessageError
from fleetfit_core.learning.model import Model
from fleetfit_core.protocol import topics as tree
from fleetfit_core.protocol.codec import decode, decode_json, encode, encode_json
from fleetfit_core.protocol.messages import Alert, Announcement, Hold, Prediction, Status
from fleetfit_core.protocol.party import Party, Publish
from fleetfit_core.protocol.refusals import Refusals
from fleetfit_core.protocol.topics import ANY, Topics
from fleetfit_core.protocol.work import Reply
from fleetfit_core.state import Store

log = logging.getLogger(__name__)

_ROLL_CALL = 1.0  # seconds between looks at every node


class Coordinator(Party):
    pace = 0.1

    def __init__(self, settings: FleetSettings, topics: Topics, store: Store, now: float) -> None:
        task = settings.task
        filters = [topics.from_node(ANY, leaf) for leaf in ("online", "status")]
        filters += [
            topics.from_task(ANY, task.name, end) for end in ("reply", "prediction", "alert")
        ]
        filters += [topics.announcement, topics.operator(ANY, "query")]
        super().__init__(dict.fromkeys(filters, 0))
        self.run = secrets.token_hex(4)
        self.settings = settings
        self.notices: Sequence[str] = ()  # warnings from outside, such as a certificate's expiry
        self.link_problem: str | None = "not connected yet"
        self._topics, self._store, self.revision = topics, store, task.revision
        self.roster = Roster(store, self.revision)
        self.library = Library(store, self.revision)
        self.conductor = Conductor(settings, self.roster, self.library, self._request, self.save)
        self._refusals = Refusals()
        self._answered: deque[Response] = deque(maxlen=16)
        self._started = self._ticked = self._saved_at = self._linked_at = now
        self._leading = False
        self._lead_at = math.inf
        self._rival_at = self._announce_at = self._roll_call_at = -math.inf

    @property
    def busy(self) -> bool:
        return bool(self.conductor.exchange)

    def connected(self, now: float) -> None:
        self.link_problem, self._linked_at = None, now
        if not self._leading:  # first listen, in case another coordinator serves this fleet
            self._lead_at = now + min(self.settings.timing.settle, 1.0)
        self._announce(now)

    def disconnected(self, reason: str, now: float) -> None:
        self.link_problem = reason

    def receive(self, topic: str, payload: bytes, now: float) -> None:
        branch, name, leaf = tree.parse(topic)
        member = self.roster.members.get(name)
        try:
            if branch == "coordinator":
                self._on_announcement(decode_json(Announcement, payload), now)
            elif not self._leading:
                return
            elif leaf == "reply":
                self._on_reply(member, decode(Reply, payload), len(topic) + len(payload), now)
            elif leaf == "status":
                self._on_status(name, decode_json(Status, payload), now)
            elif leaf == "online":
                self._on_presence(member, payload)
            elif leaf == "query":
                self._on_query(name, decode_json(Query, payload), now)
            elif member and leaf == "alert":
                member.hear_output(decode_json(Alert, payload))
            elif member:
                member.hear_output(decode_json(Prediction, payload))
        except MessageError as error:
            self._refusals.add(topic, error, now)
        self.conductor.advance(now)

    def tick(self, now: float) -> None:
        elapsed, self._ticked = now - self._ticked, now
        if now - self._saved_at >= self.settings.timing.flush_interval:
            self.save(now)
        roll_call = now >= self._roll_call_at
        if roll_call:
            self._roll_call_at = now + min(_ROLL_CALL, self.settings.timing.resend)
            self._call_the_roll(now)
        if self.link_problem:
            if self.conductor.exchange:
                self.conductor.exchange.postpone(elapsed)
            return
        if not self._leading and now >= self._lead_at:
            self.lead(now)
        if now >= self._announce_at:
            self._announce(now)
        if self._leading and (self.busy or roll_call or self.conductor.ordered):
            self.conductor.tick(now)

    def lead(self, now: float) -> None:
        """Stop listening for another coordinator, and serve the fleet."""
        self._leading, self._announce_at, self._linked_at = True, now, now

    def save(self, now: float) -> None:
        self._saved_at = now
        self.roster.save()
        self.library.save()
        self._store.flush()

    def retrain(self, node: str | None = None) -> str:
        """Serve one node, or all that are online, as if each had asked."""
        members = [self._member(node)] if node else self.roster.ready()
        names = {member.name for member in members if not member.obstacle}
        if node and not names:
            raise FleetfitError(f"{node!r} {members[0].obstacle}")
        if not names:
            raise FleetfitError("every node is offline, is held by a rollback, or has no readings")
        self.conductor.ordered |= names
        return f"A cycle will serve {count(len(names), 'node')}."

    def hold(self, node: str, held: bool, now: float) -> str:
        member = self._member(node)
        if member.status.held == held and member.dossier.wish is None:
            raise FleetfitError(f"{node!r} is {'held already' if held else 'not held'}")
        if held and not member.status.has_earlier_model:
            raise FleetfitError(f"{node!r} has no earlier model to go back to")
        member.dossier.wish = held
        self.roster.touch(node)
        self.save(now)
        self._send_wish(member)
        when = "" if member.online else " when it is next online"
        if held:
            return f"{node} goes back one model{when}, and keeps it until it is released."
        return f"{node} is released{when}."

    def forget(self, node: str, now: float) -> str:
        self.roster.forget(self._member(node).name)
        self.conductor.abandon()  # its plan may rest on this node
        self.library.forget(node)
        self.save(now)
        return f"{node} is forgotten. It joins again if its agent is heard."

    def model(self, node: str) -> Model:
        info = self._member(node).model(self.revision)
        if info is None or info.id not in self.library.backups:
            raise FleetfitError(f"the coordinator has no copy of a model of {node!r} yet")
        return self.library.backups[info.id].model

    def view(self, now: float) -> FleetView:
        ledger, task, wall = self.library.ledger, self.settings.task, self.wall(now)
        warnings = [*self.notices, self.conductor.failure]
        warnings += [f"the coordinator: {problem}" for problem in self._store.problems]
        if now - self._rival_at < self.settings.nodes.silence:
            warnings.append("two coordinators serve this fleet; the newer one stands by")
        waiting = self.conductor.waiting() if self._leading else "listening for another coordinator"
        return FleetView(
            task=task,
            waiting=f"waiting for the broker: {self.link_problem}"
            if self.link_problem
            else waiting,
            busy=self.busy,
            cycles=ledger.cycles,
            rounds=ledger.progress.rounds if ledger.progress else 0,
            reuse=ledger.reuse,
            sharing=ledger.sharing,
            costs={step: cost.model_copy() for step, cost in ledger.costs.items()},
            warnings=tuple(filter(None, warnings)),
            refused=self._refusals.count,
            nodes={
                name: member.view(task, self.revision, now, wall)
                for name, member in sorted(self.roster.members.items())
            },
        )

    def detail(self, node: str, now: float) -> NodeDetail:
        member = self._member(node)
        wall = self.wall(now)
        return member.detail(member.view(self.settings.task, self.revision, now, wall))

    def _member(self, node: str) -> Member:
        if node not in self.roster.members:
            raise FleetfitError(f"no node is named {node!r}; `fleetfit status` lists them")
        return self.roster.members[node]

    def _on_query(self, client: str, query: Query, now: float) -> None:
        # A command repeats its query until it is answered, but an order is carried out once.
        response = next((r for r in self._answered if r.id == query.id), None)
        if response is None:
            response = self._respond(query, now)
            if response.text:
                self._answered.append(response)
        self.outgoing.append(Publish(self._topics.operator(client, "response"), encode(response)))

    def _respond(self, query: Query, now: float) -> Response:
        node = query.node or ""
        try:
            match query.kind:
                case "status":
                    return Response(id=query.id, view=self.view(now))
                case "node":
                    return Response(id=query.id, detail=self.detail(node, now))
                case "model":
                    return Response(id=query.id, model=self.model(node))
                case "retrain":
                    return Response(id=query.id, text=self.retrain(query.node))
                case "rollback" | "release":
                    return Response(
                        id=query.id, text=self.hold(node, query.kind == "rollback", now)
                    )
                case "forget":
                    return Response(id=query.id, text=self.forget(node, now))
        except FleetfitError as error:
            return Response(id=query.id, error=str(error))

    def _announcement(self, now: float) -> bytes:
        settings, uptime = self.settings, round(now - self._started, 3)
        return encode_json(
            Announcement(
                run=self.run,
                uptime=uptime,
                leading=self._leading,
                task=settings.task,
                policy=settings.nodes,
            )
        )

    def _announce(self, now: float) -> None:
        self._announce_at = now + self.settings.nodes.heartbeat
        self.outgoing.append(Publish(self._topics.announcement, self._announcement(now)))

    def _on_announcement(self, other: Announcement, now: float) -> None:
        if other.run == self.run:
            return
        silence = self.settings.nodes.silence
        if now - self._rival_at > silence:
            log.error("another coordinator serves this fleet; the newer of the two stands by")
        self._rival_at = now
        if (other.leading, other.uptime) > (self._leading, now - self._started):
            self._leading, self._lead_at = False, now + silence
            self.conductor.abandon()
        elif self._leading:
            self._announce(now)

    def _on_status(self, name: str, status: Status, now: float) -> None:
        wall = self.wall(now)
        member = self.roster.admit(name, status, wall)
        returned, before = not member.online, (member.status.model, member.status.held)
        outdated = member.hear(status, now, wall)
        if returned and member.online:
            log.info("node %r is online", name)
        if returned or before != (status.model, status.held):
            self.roster.touch(name)
        if (status.run, status.task) != (self.run, self.revision):
            topic = self._topics.to_node(name, "announcement")
            self.outgoing.append(Publish(topic, self._announcement(now)))
        if self.conductor.exchange and (outdated or returned):
            self.conductor.exchange.reissue(name, now)

    def _on_presence(self, member: Member | None, payload: bytes) -> None:
        if payload not in (tree.ONLINE, tree.OFFLINE):
            raise MessageError("it is neither 'online' nor 'offline'")
        if member and payload == tree.OFFLINE:  # "online" may be a stale retained message
            self._set_offline(member)

    def _on_reply(self, member: Member | None, reply: Reply, size: int, now: float) -> None:
        if member is None or reply.task != self.revision:
            return
        member.late, member.heard_at = False, now
        if exchange := self.conductor.exchange:
            exchange.cost.bytes_up += size
            exchange.receive(member, reply, now)

    def _set_offline(self, member: Member) -> None:
        self.roster.mark_offline(member)
        if self.conductor.exchange:
            self.conductor.exchange.give_up(member.name)

    def _call_the_roll(self, now: float) -> None:
        # After an outage of our own, the nodes get the full time to be heard again.
        horizon = now - self.settings.nodes.silence
        for member in self.roster.members.values():
            if member.online and max(member.heard_at or 0, self._linked_at) < horizon:
                self._set_offline(member)
            self._send_wish(member)

    def _send_wish(self, member: Member) -> None:
        if member.online and member.dossier.wish is not None:
            hold = Hold(
                boot=member.status.boot, serial=member.next_serial(), held=member.dossier.wish
            )
            self.outgoing.append(
                Publish(self._topics.to_node(member.name, "hold"), encode_json(hold))
            )

    def _request(self, node: str, payload: bytes) -> Publish:
        self.outgoing.append(Publish(self._topics.request(node, self.settings.task.name), payload))
        return self.outgoing[-1]
