"""The nodes that the coordinator has heard from."""

import logging

from broker_coordinator.member import Dossier, Member
from fleetfit_core import limits
from fleetfit_core.errors import MessageError
from fleetfit_core.protocol.messages import Status
from fleetfit_core.state import Store

log = logging.getLogger(__name__)

_SHELF = "nodes"


class Roster:
    """A heartbeat alone changes nothing on disk; `touch` marks what is worth storing."""

    def __init__(self, store: Store, revision: str) -> None:
        self._store, self._revision = store, revision
        self.members = {name: Member(name, kept) for name, kept in store.items(Dossier, _SHELF)}
        self._changed: set[str] = set()

    def admit(self, name: str, status: Status, wall: float) -> Member:
        if name not in self.members:
            if not 0 < len(name) <= limits.NAME_CHARACTERS:
                raise MessageError(f"a node's name has 1 to {limits.NAME_CHARACTERS} characters")
            if len(self.members) >= limits.NODES:
                raise MessageError(f"the fleet has reached its limit of {limits.NODES:,} nodes")
            self.members[name] = Member(name, Dossier(status=status, seen=wall))
        return self.members[name]

    def ready(self) -> list[Member]:
        """The nodes that are online and have the task, by name."""
        members = (self.members[name] for name in sorted(self.members))
        return [m for m in members if m.online and m.status.task == self._revision]

    def mark_offline(self, member: Member) -> None:
        if member.online:
            log.info("node %r is offline", member.name)
            member.online = False
            self.touch(member.name)

    def touch(self, name: str) -> None:
        self._changed.add(name)

    def forget(self, name: str) -> None:
        self.members.pop(name, None)
        self._store.delete(_SHELF, name)

    def save(self) -> None:
        for name in self._changed & self.members.keys():
            self._store.put(self.members[name].dossier, _SHELF, name)
        self._changed.clear()
