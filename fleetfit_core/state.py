"""Durable state for either side: shelves of records in one SQLite file.

Changes wait in memory and go to disk together, in one transaction, to spare the SD card. Each
record carries a checksum, because SQLite does not notice damage inside a value.
"""

import itertools
import logging
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from fleetfit_core.errors import MessageError, StateError
from fleetfit_core.protocol.codec import Record, pack, unpack

log = logging.getLogger(__name__)

FORMAT = 1

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS records (
    shelf TEXT, key TEXT, checksum INTEGER NOT NULL, value BLOB NOT NULL, PRIMARY KEY (shelf, key)
);
PRAGMA user_version = {FORMAT};
"""
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}

R = TypeVar("R", bound=Record)


class _Damaged(Exception):
    pass


class Store:
    """Records by shelf and key. With no path it lives in memory, for simulations."""

    def __init__(self, path: Path | None = None) -> None:
        self.damage: str | None = None  # what has been set aside since this store opened
        self.write_error: str | None = None  # why the last flush failed, if it did
        self._path = path
        self._pending: dict[tuple[str, str], bytes | None] = {}
        self._empty = True  # no table yet; the first flush makes it, so a full disk is no obstacle
        try:
            if path:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                self._open()
            except _Damaged:
                self._set_aside()
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise StateError(f"{path} is in use: is another copy running?") from None
            raise StateError(f"cannot keep state in {path}: {error}") from None

    def get(self, kind: type[R], shelf: str, key: str = "") -> R | None:
        if (shelf, key) in self._pending:
            value = self._pending[shelf, key]
        else:
            query = "SELECT value FROM records WHERE shelf = ? AND key = ?"
            value = next((row[0] for row in self._select(query, shelf, key)), None)
        try:
            return None if value is None else unpack(kind, value)
        except MessageError as error:
            # Raising would put an unattended service into a restart loop.
            self.damage = f"an unreadable record of {shelf} was set aside within its state"
            log.error("%s: %s", self.damage, error)
            self._pending["unreadable", f"{shelf}/{key}"] = value
            self.delete(shelf, key)
            return None

    def keys(self, shelf: str) -> list[str]:
        stored = {key for (key,) in self._select("SELECT key FROM records WHERE shelf = ?", shelf)}
        waiting = {key: value for (on, key), value in self._pending.items() if on == shelf}
        return sorted(key for key in stored | set(waiting) if waiting.get(key, b"") is not None)

    def items(self, kind: type[R], shelf: str) -> Iterator[tuple[str, R]]:
        """A shelf's records in the order of their keys, one in memory at a time."""
        for key in self.keys(shelf):
            if (record := self.get(kind, shelf, key)) is not None:
                yield key, record

    def put(self, record: Record, shelf: str, key: str = "") -> None:
        self._pending[shelf, key] = pack(record)

    def delete(self, shelf: str, key: str = "") -> None:
        if any(self._select("SELECT 1 FROM records WHERE shelf = ? AND key = ?", shelf, key)):
            self._pending[shelf, key] = None
        else:  # so that changes do not pile up while the disk is full
            self._pending.pop((shelf, key), None)

    def flush(self) -> None:
        """Write all changes or none. On failure they stay in memory, for the next flush."""
        if not self._pending:
            return
        try:
            if self._empty:
                self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
                self._empty = False
            with self._db:
                for (shelf, key), value in self._pending.items():
                    if value is None:
                        self._db.execute(
                            "DELETE FROM records WHERE shelf = ? AND key = ?", (shelf, key)
                        )
                    else:
                        self._db.execute(
                            "REPLACE INTO records VALUES (?, ?, ?, ?)",
                            (shelf, key, zlib.crc32(value), value),
                        )
        except sqlite3.Error as error:
            self._db.rollback()
            if not self.write_error:
                log.error("cannot write %s: %s; keeping changes in memory", self._path, error)
            self.write_error = f"cannot write its state: {error}"
            return
        self._pending.clear()
        self.write_error = None

    def close(self) -> None:
        self.flush()
        self._db.close()

    @property
    def problems(self) -> list[str]:
        return [problem for problem in (self.damage, self.write_error) if problem]

    def _select(self, query: str, *values: str) -> list[Any]:
        return [] if self._empty else self._db.execute(query, values).fetchall()

    def _open(self) -> None:
        if self._path:
            self._path.touch(mode=0o600)  # it holds readings
        self._db = sqlite3.connect(self._path or ":memory:", timeout=2)
        try:
            self._lock_and_verify()
        except sqlite3.Error as error:
            self._db.close()
            if error.sqlite_errorcode & 0xFF in _DAMAGE:
                raise _Damaged from error
            raise
        except (StateError, _Damaged):
            self._db.close()
            raise

    def _lock_and_verify(self) -> None:
        self._db.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -256; BEGIN EXCLUSIVE; ROLLBACK;"
        )
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise StateError(f"{self._path} has format {found}, from a newer fleetfit; upgrade")
        self._empty = not found
        if found and (
            self._db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",)
            or not all(_intact(*row) for row in self._db.execute("SELECT * FROM records"))
        ):
            raise _Damaged

    def _set_aside(self) -> None:
        """Move a damaged file out of the way, and carry over the records that are still whole."""
        assert self._path
        names = (self._path.with_suffix(f".damaged-{n}") for n in itertools.count(1))
        aside = self._path.rename(next(name for name in names if not name.exists()))
        old = sqlite3.connect(aside)
        try:
            for row in old.execute("SELECT * FROM records"):
                if _intact(*row):
                    self._pending[row[0], row[1]] = row[3]
        except sqlite3.Error:
            pass  # the rest cannot be reached
        finally:
            old.close()
        self.damage = f"damaged state was set aside as {aside.name}"
        log.error("%s; %d records were saved from it", self.damage, len(self._pending))
        self._open()
        self.flush()


def _intact(shelf: object, key: object, checksum: object, value: object) -> bool:
    texts = isinstance(shelf, str) and isinstance(key, str)
    return texts and isinstance(value, bytes) and zlib.crc32(value) == checksum
