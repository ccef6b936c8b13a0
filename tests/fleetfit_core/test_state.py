import sqlite3
import stat
from contextlib import closing

import pytest

from fleetfit_core.errors import StateError
from fleetfit_core.protocol.codec import Record
from fleetfit_core.state import FORMAT, Store


class Note(Record):
    text: str


def notes(store):
    return {key: note.text for key, note in store.items(Note, "notes")}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "state" / "test.db"
    with closing(Store(path)) as store:
        for key in "abc":
            store.put(Note(text=f"note {key} " * 20), "notes", key)
    return path


def test_changes_show_at_once_and_reach_the_disk_only_when_flushed(path):
    with closing(Store(path)) as store:
        before = path.read_bytes()
        store.put(Note(text="new"), "notes", "d")
        store.delete("notes", "a")
        assert list(notes(store)) == ["b", "c", "d"]
        assert path.read_bytes() == before
    with closing(Store(path)) as store:
        assert list(notes(store)) == ["b", "c", "d"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("damage", "saved"),
    [
        (lambda data: bytes(len(data)), []),
        (lambda data: data[: len(data) // 2 - 100], []),
        (lambda data: data.replace(b"note b", b"note X", 1), ["a", "c"]),
    ],
    ids=["zero-filled", "truncated", "one flipped value"],
)
def test_damaged_state_is_set_aside_and_reported(path, damage, saved):
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)
    with closing(Store(path)) as store:
        assert list(notes(store)) == saved
        assert store.problems == ["damaged state was set aside as test.damaged-1"]
        store.put(Note(text="again"), "notes", "z")
    assert path.with_suffix(".damaged-1").read_bytes() == damaged
    with closing(Store(path)) as store:
        assert notes(store)["z"] == "again"
        assert not store.problems


def test_no_single_damaged_page_keeps_the_store_from_opening(path):
    whole = path.read_bytes()
    for start in range(0, len(whole), 256):
        path.write_bytes(whole[:start] + b"\xff" * 256 + whole[start + 256 :])
        with closing(Store(path)) as store:
            assert store.problems or list(notes(store)) == ["a", "b", "c"], start


def test_a_full_disk_loses_nothing_that_memory_still_holds(path):
    with closing(Store(path)) as store:
        store._db.execute("PRAGMA max_page_count = 1")
        store.put(Note(text="x" * 50_000), "notes", "big")
        store.flush()
        assert "full" in store.problems[0]
        assert len(notes(store)) == 4
        store._db.execute("PRAGMA max_page_count = 1000")
        store.flush()
        assert not store.problems
    with closing(Store(path)) as store:
        assert len(notes(store)) == 4


def test_a_second_process_is_refused(path):
    with closing(Store(path)), pytest.raises(StateError, match="in use"):
        Store(path)


def test_state_from_a_newer_release_is_refused_and_left_alone(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = path.read_bytes()
    with pytest.raises(StateError, match="newer fleetfit"):
        Store(path)
    assert path.read_bytes() == before


def test_a_record_that_cannot_be_read_is_set_aside_instead_of_stopping_the_service(path):
    with closing(Store(path)) as store:
        store.put(Note.model_construct(text=None), "notes", "b")
        assert list(notes(store)) == ["a", "c"]
        assert "unreadable" in store.problems[0]
        assert store.keys("unreadable") == ["notes/b"]
