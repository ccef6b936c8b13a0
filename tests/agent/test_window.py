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
def test_the_window_and_its_journal_keep_the_newest_rows_and_the_newest_labels(batches):
    with closing(Store()) as store:
        journal, window, targets = Journal(store, 50), Window(TASK, 50), []
        for length, target in batches:
            numbers = range(len(targets), len(targets) + length)
            readings = [{"x": float(n)} | ({"y": target} if target else {}) for n in numbers]
            window.add(journal.append(readings, 0.0))
            journal.seal(window.numbers)
            targets += [target] * length
        labelled = [n for n, target in enumerate(targets) if target]
        expected = sorted({*range(len(targets))[-50:], *labelled[-50:]})

        restarted, kept = Window(TASK, 50), 0
        for chunk in Journal(store, 50).chunks():
            restarted.add(chunk)
            kept += len(chunk)
        assert kept <= 400
        for rows in (window.rows(), restarted.rows()):
            assert rows.X[:, 0].tolist() == expected
            names = [None if np.isnan(code) else rows.labels[int(code)] for code in rows.y]
            assert names == [targets[n] for n in expected]
