"""What cycles have learnt and the next can use: surveys, donors' models, and backups."""

from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from typing import TypeVar

import numpy as np
from pydantic import ConfigDict

from broker_coordinator.view import Cost
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.sharing.progress import Progress
from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.work import Parameters, Surveyed, model_id
from fleetfit_core.state import Store

R = TypeVar("R", bound=Record)


class Ledger(Record):
    """The totals, and the outcome of the last cycle."""

    model_config = ConfigDict(frozen=False)

    revision: str
    costs: dict[str, Cost]
    cycles: int = 0
    reuse: str | None = None
    sharing: str | None = None
    progress: Progress | None = None


class Shelf(MutableMapping[str, R]):
    """One shelf of the store as a mapping. Only its keys stay in memory."""

    def __init__(self, store: Store, name: str, kind: type[R]) -> None:
        self._store, self._name, self._kind = store, name, kind
        self._keys = set(store.keys(name))

    def __getitem__(self, key: str) -> R:
        if (record := self._store.get(self._kind, self._name, key)) is None:
            raise KeyError(key)
        return record

    def __setitem__(self, key: str, record: R) -> None:
        self._store.put(record, self._name, key)
        self._keys.add(key)

    def __delitem__(self, key: str) -> None:
        self._keys.remove(key)
        self._store.delete(self._name, key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._keys))

    def __len__(self) -> int:
        return len(self._keys)


class Library:
    """All of it belongs to one revision of the task, and is dropped when the task changes."""

    def __init__(self, store: Store, revision: str) -> None:
        self._store = store
        self.surveys = Shelf(store, "surveys", Surveyed)  # by node
        self.donors = Shelf(store, "donors", Parameters)  # by node: the model that it trained
        self.backups = Shelf(store, "backups", Parameters)  # by model id
        # The MMD between the surveyed nodes, in the order of the names. It is cheap to redo.
        self.similarity: tuple[Sequence[str], Floats] = ((), np.zeros((0, 0)))
        ledger = store.get(Ledger, "ledger")
        if ledger is None or ledger.revision != revision:
            ledger = Ledger(revision=revision, costs={})
            for shelf in (self.surveys, self.donors, self.backups):
                shelf.clear()
        self.ledger = ledger

    def back_up(self, model: Model) -> str:
        identity = model_id(model)
        if identity not in self.backups:
            self.backups[identity] = Parameters(model=model)
        return identity

    def keep_backups(self, identities: Iterable[str]) -> None:
        for identity in set(self.backups) - set(identities):
            del self.backups[identity]

    def distances(self, nodes: Sequence[str]) -> Floats:
        names, matrix = self.similarity
        position = {name: index for index, name in enumerate(names)}
        rows = [position[node] for node in nodes]
        return matrix[np.ix_(rows, rows)]

    def forget(self, node: str) -> None:
        self.surveys.pop(node, None)
        self.donors.pop(node, None)

    def save(self) -> None:
        self._store.put(self.ledger, "ledger")
