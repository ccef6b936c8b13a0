from contextlib import closing

import numpy as np
import pytest

from agent.journal import Journal
from agent.window import Window
from fleetfit_core.protocol.task import Task
from fleetfit_core.state import Store

SIZE = 500
TASK = Task(features=("x",), target="y")


@pytest.fixture
def store():
    with closing(Store()) as store:
        yield store


@pytest.mark.parametrize(
    "task", [None, Task(features=("typo",)), Task(features=("x",), target="z")]
)
def test_labels_and_the_past_outlive_a_missing_or_mistyped_task_and_a_restart(store, task):
    readings = [{"x": float(n)} | ({"y": 1.0} if n < 90 else {}) for n in range(20 * SIZE)]
    journal, window = Journal(store, SIZE), Window(task, SIZE) if task else None
    for start in range(0, len(readings), 100):
        numbered = journal.append(readings[start : start + 100], 0.0)
        if window is not None:
            window.add(numbered)
        journal.seal(window.numbers if window else ())
        if start == 10 * SIZE:
            journal = Journal(store, SIZE)

    mended = Window(TASK, SIZE)
    for chunk in journal.chunks():
        mended.add(chunk)
    rows = mended.rows()
    assert len(rows.labelled()) == 90
    assert np.ptp(rows.X[np.isnan(rows.y)]) > 8 * SIZE
    assert sum(map(len, journal.chunks())) < 4 * SIZE


def test_a_files_backlog_is_not_part_of_the_last_minutes(store):
    journal = Journal(store, 5000)
    for now, count in enumerate([1000, 1000, 7, 1, 60]):
        journal.append([{"x": 0.0}] * count, float(now))
    assert journal.between(0, 10) == (2007, 2067)
