"""A data file that another program may append to, rotate, truncate or replace.

A file is known by its content, not its inode: the cursor holds a checksum of what was read. So one
rule covers a restart, a rotation and a copy: carry on where the checksum matches, else start over.
"""

import glob
import io
import json
import os
import threading
import time
import zlib
from contextlib import closing, suppress
from typing import BinaryIO, Literal, NamedTuple, Self

from agent.sources.devices import explain
from agent.sources.source import Outlet, Streamed
from agent.sources.watch import Watch
from fleetfit_core.config import ConfigPath
from fleetfit_core.errors import DataError, SourceError
from fleetfit_core.tables.reader import Place, TableReader, is_workbook, open_table

# A last line with no line end is whole only if its writer has finished. These are the seconds of
# quiet that show it, for a file that has never changed under us and for one that has.
FINISHED_AFTER = 10.0
WRITER_GONE_AFTER = 600.0
REWRITE = 0.5  # seconds that a program gets to fill a file again after emptying it
_STDIO_BLOCK = 4096  # a buffered logger stops at a multiple of this, in mid-row, for hours
_LOOK_AGAIN = 1.0
_CHECKED_BYTES = 1024
_LIVE_ROWS = 10  # more at once are a logger emptying its buffer, and most of them are old


class File(Streamed):
    kind: Literal["file"]
    path: ConfigPath
    columns: tuple[str, ...] = ()  # for a file with no header

    @property
    def title(self) -> str:
        return self.name or self.path.name


class _Cursor(NamedTuple):
    place: Place = Place()
    checksum: int = 0
    columns: tuple[str, ...] = ()  # kept, as a logger writes no new header after a rotation

    @classmethod
    def parse(cls, text: str) -> Self:
        (offset, lines, header), checksum, columns = json.loads(text)
        return cls(Place(offset, lines, tuple(header)), checksum, tuple(columns))

    def matches(self, file: BinaryIO) -> bool:
        return _checksum(file, self.place.offset) == self.checksum


def _checksum(file: BinaryIO, offset: int) -> int:
    """Of the first and the last bytes before `offset`."""
    size, checksum = min(offset, _CHECKED_BYTES), 0
    for start in (0, offset - size):
        file.seek(start)
        checksum = zlib.crc32(file.read(size), checksum)
    return checksum


class Follower:
    def __init__(self, source: File, cursor: str | None) -> None:
        self._source, self._path = source, source.path
        self._cursor = _Cursor.parse(cursor) if cursor else _Cursor()
        self._file: BinaryIO = io.BytesIO()
        self._reader: TableReader | None = None
        self._identity: tuple[int, ...] = ()
        self._size = 0
        self._finished_at = 0.0
        self._caught_up_at: float | None = None

    def run(self, outlet: Outlet, stop: threading.Event) -> None:
        try:
            with closing(Watch(self._path)) as watch:
                while not stop.is_set():
                    watch.arm()
                    self._look(outlet, stop)
                    watch.wait(_LOOK_AGAIN)
        except FileNotFoundError:
            raise SourceError(f"waiting for {self._path}, which does not exist") from None
        except OSError as error:
            raise SourceError(explain(self._path, error)) from error
        except DataError as error:
            raise SourceError(f"{self._path}: {error}") from error
        finally:
            self._file.close()
            self._reader = self._caught_up_at = None

    def _look(self, outlet: Outlet, stop: threading.Event) -> None:
        if self._reader is None or self._is_replaced() or not self._cursor.matches(self._file):
            self._reopen(outlet, stop)
        assert self._reader
        now, size = time.monotonic(), self._file.seek(0, os.SEEK_END)
        if size != self._size:
            self._size, self._finished_at = size, now + WRITER_GONE_AFTER
        finished = now >= self._finished_at and size % _STDIO_BLOCK != 0
        live = self._caught_up_at is not None and now - self._caught_up_at < 2 * _LOOK_AGAIN
        live = live and not finished
        self._drain(self._reader, outlet, stop, finished or is_workbook(self._path), live)
        self._caught_up_at = now

    def _is_replaced(self) -> bool:
        """A logger writes to the old file until it is told of the new, which is empty till then."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return False
        return status.st_size > 0 and self._identify(status) != self._identity

    def _identify(self, status: os.stat_result) -> tuple[int, ...]:
        # A workbook is read whole when it is opened, so each save makes it another file.
        saved = (status.st_mtime_ns, status.st_size) if is_workbook(self._path) else ()
        return status.st_dev, status.st_ino, *saved

    def _reopen(self, outlet: Outlet, stop: threading.Event) -> None:
        with closing(self._file) as old:
            self._open()
            if not self._cursor.matches(self._file):
                stop.wait(REWRITE)
            if not self._cursor.matches(self._file):
                if self._reader and self._cursor.matches(old):
                    self._drain(self._reader, outlet, stop, finished=True, live=False)
                else:
                    self._drain_rotated(outlet, stop)
                if not stop.is_set():
                    self._cursor = _Cursor(columns=self._cursor.columns)
                self._caught_up_at = None
        self._reader = self._resume(self._file)

    def _open(self) -> None:
        self._identity = self._identify(self._path.stat())
        self._file = open_table(self._path)
        self._size = self._file.seek(0, os.SEEK_END)
        self._finished_at = time.monotonic() + FINISHED_AFTER

    def _resume(self, file: BinaryIO) -> TableReader:
        return TableReader(file, self._cursor.place, self._source.columns or self._cursor.columns)

    def _drain_rotated(self, outlet: Outlet, stop: threading.Event) -> None:
        """Take the last rows from a copy such as log.csv.1, made while we were not looking."""
        for path in sorted(self._path.parent.glob(f"{glob.escape(self._path.stem)}[._-]*")):
            if path.is_file() and path != self._path:
                with suppress(OSError, DataError), path.open("rb") as file:
                    if self._cursor.matches(file):
                        self._drain(self._resume(file), outlet, stop, finished=True, live=False)
                        return

    def _drain(
        self, reader: TableReader, outlet: Outlet, stop: threading.Event, finished: bool, live: bool
    ) -> None:
        # `outlet` may block for long, and the file may be truncated meanwhile.
        while not stop.is_set() and self._cursor.matches(reader.file):
            rows = reader.read(finished=finished)
            checksum = _checksum(reader.file, reader.place.offset)
            self._cursor = _Cursor(reader.place, checksum, reader.header or self._cursor.columns)
            if not rows:
                return
            outlet.rows(rows, json.dumps(self._cursor), live=live and len(rows) <= _LIVE_ROWS)
