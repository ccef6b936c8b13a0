import time

import openpyxl
import pytest

from agent.sources import file
from agent.sources.watch import Watch
from tests.sampling import Sampling

SOURCE = {"kind": "file", "path": "log.csv"}


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "REWRITE", 0.01)
    monkeypatch.setattr(file, "_LOOK_AGAIN", 0.05)
    path = tmp_path / "log.csv"
    path.write_text("a,b\n1,10\n2,20\n")
    return path


def append(path, text):
    with path.open("a", newline="") as out:
        out.write(text)


def test_it_reads_what_is_there_and_then_what_is_added(log):
    with Sampling(log.parent, SOURCE) as run:
        run.column("a", 2)
        append(log, "oops\n3,30\n")
        assert run.column("a", 3) == ["1", "2", "3"]
    assert run.skips == ["log.csv line 4: the header has 2 columns and this row 1"]


def test_it_waits_for_a_file_that_is_not_there_yet(log):
    with Sampling(log.parent, {"kind": "file", "path": "later/log.csv"}) as run:
        run.complains("waiting for")
        (log.parent / "later").mkdir()
        log.rename(log.parent / "later" / "log.csv")
        assert run.column("a", 2) == ["1", "2"]


def test_a_half_written_row_is_not_taken(log, monkeypatch):
    monkeypatch.setattr(file, "FINISHED_AFTER", 0.01)
    with Sampling(log.parent, SOURCE) as run:
        run.column("b", 2)
        append(log, "3,2")
        time.sleep(0.3)
        append(log, "3.5\n")
        assert run.column("b", 3) == ["10", "20", "23.5"]


def test_a_finished_file_keeps_its_last_row_without_a_line_end(log, monkeypatch):
    monkeypatch.setattr(file, "FINISHED_AFTER", 0.1)
    append(log, "3,30")
    with Sampling(log.parent, SOURCE) as run:
        run.column("a", 3)
        append(log, "\n4,40\n")
        assert run.column("a", 4) == ["1", "2", "3", "4"]
    assert not run.skips


def test_a_buffered_loggers_half_row_is_not_taken_however_long_it_waits(log, monkeypatch):
    monkeypatch.setattr(file, "FINISHED_AFTER", 0)
    log.write_text("a,b\n1,10\n".ljust(4093, "\n") + "3,2")
    with Sampling(log.parent, SOURCE) as run:
        run.column("b", 1)
        time.sleep(0.2)
        append(log, "3.5\n")
        assert run.column("b", 2) == ["10", "23.5"]


@pytest.mark.parametrize("header", ["a,b\n", ""])
def test_a_rotation_loses_no_row_of_either_file(log, header):
    with Sampling(log.parent, SOURCE) as run:
        run.column("a", 2)
        old = log.rename(log.with_name("elsewhere"))
        log.touch()
        append(old, "3,30\n4,40")
        append(log, header + "5,50\n")
        assert run.column("a", 5) == ["1", "2", "3", "4", "5"]


@pytest.mark.parametrize("rows", [1, 5])
def test_a_truncated_file_is_read_from_its_start_even_if_it_is_longer_again(log, rows):
    with Sampling(log.parent, SOURCE) as run:
        run.column("a", 2)
        log.write_text("b,a\n" + "70,7\n" * rows)
        assert run.column("a", 2 + rows) == ["1", "2"] + ["7"] * rows


def test_a_longer_copy_put_in_its_place_gives_only_the_new_rows(log):
    with Sampling(log.parent, SOURCE) as run:
        run.column("a", 2)
        log.with_name("new").write_text(log.read_text() + "3,30\n")
        log.with_name("new").replace(log)
        assert run.column("a", 3) == ["1", "2", "3"]


def test_a_restart_neither_repeats_nor_skips_even_across_a_rotation(log):
    with Sampling(log.parent, SOURCE) as first:
        first.column("a", 2)
    append(log, "3,30\n")
    with Sampling(log.parent, SOURCE, cursors=first.cursors) as second:
        assert second.column("a", 1) == ["3"]
    append(log, "4,40\n")
    log.rename(log.with_name("log.csv.1"))
    log.write_text("5,50\n")
    with Sampling(log.parent, SOURCE, cursors=second.cursors) as third:
        assert third.column("a", 2) == ["4", "5"]


@pytest.mark.parametrize("zeros", [0, 100, 600_000])
def test_a_file_left_empty_or_zeroed_by_a_power_cut_is_used_again(log, zeros):
    with Sampling(log.parent, SOURCE) as first:
        first.column("a", 2)
    log.write_bytes(bytes(zeros))
    with Sampling(log.parent, SOURCE, cursors=first.cursors) as run:
        time.sleep(0.1)
        append(log, "\n3,30\n")
        assert run.column("a", 1) == ["3"]


def test_an_unreadable_file_is_reported_and_read_once_it_is_mended(log):
    log.write_text("1.5,10\n")
    with Sampling(log.parent, SOURCE) as run:
        run.complains("add or mend the header")
        log.write_text("a,b\n1.5,10\n")
        assert run.column("a", 1) == ["1.5"]


def test_an_ambiguous_number_is_left_out_and_reported(log):
    log.write_text("a\tb\n1,020\t7\n")
    with Sampling(log.parent, SOURCE) as run:
        assert run.column("a", 1) == [None]
    assert run.reasons[0].startswith("line 2: a: '1,020' may be 1.020 or 1020")


def test_a_workbook_that_is_saved_again_gives_its_new_rows(log):
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active.append([1, 10])
    book.save(log.with_name("log.xlsx"))
    with Sampling(log.parent, {"kind": "file", "path": "log.xlsx"}) as run:
        run.column("a", 1)
        book.active.append([2, 20])
        book.save(log.with_name("log.xlsx"))
        assert run.column("a", 2) == ["1", "2"]


def test_a_write_wakes_the_watch_and_nothing_else_does(log):
    watch = Watch(log)
    watch.arm()
    assert not watch.wait(0)
    append(log, "3,30\n")
    assert watch.wait(30)
    watch.close()
