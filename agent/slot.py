"""The model in force, and the few before it."""

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model
from fleetfit_core.protocol.codec import Record
from fleetfit_core.protocol.messages import ModelInfo
from fleetfit_core.state import Store

_KEPT = 5  # models, over all tasks


class Built(Record):
    """A model, its file, and its usual scores: validation losses, or a detector's novelties."""

    model: Model
    onnx: bytes
    usual: Floats
    tolerable: float | None = None  # past this, its errors have drifted


class Entry(Record):
    task: str
    built: Built
    info: ModelInfo


class Slot:
    """The models of one task, newest last. Those of other tasks stay stored until they age out."""

    def __init__(self, store: Store, shelf: str, task: str) -> None:
        self._store, self._shelf, self._task = store, shelf, task
        self._load()

    def install(self, built: Built, info: ModelInfo) -> None:
        keys = self._store.keys(self._shelf)
        key = f"{int(keys[-1]) + 1 if keys else 0:015}"
        self._store.put(Entry(task=self._task, built=built, info=info), self._shelf, key)
        for old in keys[: 1 - _KEPT]:
            self._store.delete(self._shelf, old)
        self._load()

    def revise(self, usual: Floats, tolerable: float | None, info: ModelInfo) -> None:
        """Record a newer validation of the model in force."""
        assert self.current
        built = self.current.built.model_copy(update={"usual": usual, "tolerable": tolerable})
        self._store.put(Entry(task=self._task, built=built, info=info), self._shelf, self._key)
        self._load()

    def roll_back(self) -> bool:
        """Return to the previous model, if there is one."""
        if not self.previous:
            return False
        self._store.delete(self._shelf, self._key)
        self._load()
        return True

    def _load(self) -> None:
        self.current: Entry | None = None
        self.previous: Entry | None = None
        for key, entry in self._store.items(Entry, self._shelf):
            if entry.task == self._task:
                self.previous, self.current, self._key = self.current, entry, key
