"""Sleep until a file changes."""

import ctypes
import os
import select
from pathlib import Path

_FILE_EVENTS = 0x2 | 0x4 | 0x800  # IN_MODIFY, IN_ATTRIB, IN_MOVE_SELF
_FOLDER_EVENTS = 0x80 | 0x100  # IN_MOVED_TO, IN_CREATE


class Watch:
    """Uses inotify where there is one. A network share sends no events, so every wait is timed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._libc = ctypes.CDLL(None)
        self._events = -1
        self._poll = select.poll()
        if hasattr(self._libc, "inotify_init1"):
            self._events = self._libc.inotify_init1(os.O_CLOEXEC)
        if self._events >= 0:
            self._poll.register(self._events, select.POLLIN)

    def arm(self) -> None:
        """Call before looking at the file, which may be a new one since the last time."""
        if self._events >= 0:
            self._libc.inotify_add_watch(self._events, bytes(self._path), _FILE_EVENTS)
            self._libc.inotify_add_watch(self._events, bytes(self._path.parent), _FOLDER_EVENTS)

    def wait(self, seconds: float) -> bool:
        """Whether there was a change."""
        return bool(self._poll.poll(seconds * 1000) and os.read(self._events, 65_536))

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)
