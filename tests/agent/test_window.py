from contextlib import closing

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from agent.journal import Journal
from agent.window import Window
from fleetfit_core.protocol.task import Task
from fleetfit_core.state import Store

TASK = Task(features=("X",), target=" Y ", model="svm")


def test_a_reading_without_every_feature_is_left_out_and_named():
    window = Window(TASK, 50)
    readings = [{"x": "1.5", "y": "01"}, {"x": 2.0}, {"x": "inf", "y": "a"}, {"y": "b"}]
    assert [row.target for row in window.add(enumerate(readings))] == ["01", None]
    assert (len(window), window.labelled, window.absent) == (2, 1, "x")


@given(st.lists(st.tuples(st.integers(1, 90), st.sampled_from([None, "b", "a", "c"])), min_size=1))
def test_the_window_and_its_journal_stay_bounded_and_keep_what_is_recent_or_labelled(batches):
    with closing(Store()) as store:
        journal, window, targets = Journal(store, 50), Window(TASK, 50), []
        for length, target in batches:
            numbers = range(len(targets), len(targets) + length)
            readings = [{"x": float(n)} | ({"y": target} if target else {}) for n in numbers]
            window.add(journal.append(readings, 0.0))
            journal.seal(window.numbers)
            targets += [target] * length
        labelled = [n for n, target in enumerate(targets) if target]

        restarted, kept = Window(TASK, 50), 0
        for chunk in Journal(store, 50).chunks():
            restarted.add(chunk)
            kept += len(chunk)
        assert kept <= 1000
        for rows in (window.rows(), restarted.rows()):
            numbers = rows.X[:, 0].astype(int).tolist()
            assert min(len(targets), 50) <= len(rows) <= 100
            assert len(rows.labelled()) == min(len(labelled), 50)
            assert numbers[-8:] == list(range(len(targets)))[-8:]
            names = [None if np.isnan(code) else rows.labels[int(code)] for code in rows.y]
            assert names == [targets[n] for n in numbers]


def test_a_full_window_reaches_far_back_without_favouring_any_phase():
    window = Window(TASK, 5000)
    window.add((n, {"x": float(n)}) for n in range(100_000))
    numbers = window.rows().X[:, 0].astype(int)
    assert len(numbers) == 5000
    assert numbers[0] < 100_000 - 11 * 5000
    assert numbers[-950:].tolist() == list(range(99_050, 100_000))
    assert np.bincount(numbers % 4).min() > 1200


def test_a_stand_in_for_a_missing_target_is_not_learnt_but_a_real_999_is():
    def labelled(values):
        window = Window(Task(features=("x",), target="y"), 500)
        window.add(enumerate({"x": 0.0, "y": value} for value in values))
        return len(window.rows().labelled())

    assert labelled([*np.linspace(15, 25, 100), *["-999"] * 30]) == 100
    assert labelled([*np.linspace(980, 1020, 100), *["999"] * 30]) == 130
