"""What a node can tell of its own sensors: one that is stuck, or one that has gone quiet."""

from collections.abc import Sequence

from agent.window import Row
from fleetfit_core.learning.faults import Stillness
from fleetfit_core.protocol.task import Task

_QUIET_SECONDS = 600
_QUIET_RATIO = 3  # times the longest pause before
_QUIET_READINGS = 1000


class Health:
    def __init__(self, task: Task, channels: dict[str, Stillness]) -> None:
        """`channels` is kept up to date in place."""
        self._target_name = task.target
        self._channels = channels
        self._features = [channels.setdefault(name, Stillness()) for name in task.features]
        self.target = channels.setdefault(task.target, Stillness()) if task.target else Stillness()
        self.stuck = self._find_stuck()
        self._without_target = 0
        self._last_at: float | None = None
        self._pause = self._longest_pause = 0.0

    def observe(self, rows: Sequence[Row]) -> list[str]:
        """Return a sentence for each sensor that has just become stuck."""
        for row in rows:
            for stillness, value in zip(self._features, row.x, strict=True):
                stillness.observe(value)
            if isinstance(row.target, float):
                self.target.observe(row.target)
            self._without_target = self._without_target + 1 if row.target is None else 0
        before, self.stuck = self.stuck, self._find_stuck()
        return [
            f"The sensor for {name!r} seems stuck at {self._channels[name].value:g}."
            for name in self.stuck
            if name not in before
        ]

    def note_time(self, now: float, heard: bool) -> None:
        self._pause = 0.0 if self._last_at is None else now - self._last_at
        if heard or self._last_at is None:
            # One outage raises the bar only threefold, and the bar sinks again.
            self._longest_pause = max(0.999 * self._longest_pause, min(self._pause, self._patience))
            self._last_at, self._pause = now, 0.0

    @property
    def problems(self) -> list[str]:
        found = []
        if self._pause > self._patience:
            found.append("its sources have gone quiet")
        if self.target.changes and self._without_target >= _QUIET_READINGS:
            found.append(f"its readings have stopped holding the target {self._target_name!r}")
        return found

    @property
    def _patience(self) -> float:
        return max(_QUIET_SECONDS, _QUIET_RATIO * self._longest_pause)

    def _find_stuck(self) -> list[str]:
        return [name for name, stillness in self._channels.items() if stillness.stuck]
