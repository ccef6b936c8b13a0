from concurrent.futures import ThreadPoolExecutor

import pytest

from broker_coordinator.dashboard import relay
from broker_coordinator.dashboard.relay import Relay


class StillLoop(list):
    """It only collects what is posted."""

    post = list.append


def test_nothing_is_read_until_asked_and_many_askers_cost_one_read(monkeypatch):
    monkeypatch.setattr(relay, "_FRESH", 3600)
    loop = StillLoop()
    answers = Relay(loop, lambda now: "view")
    assert not loop
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: answers.get(), range(50))) == {None}
    (read,) = loop
    read()
    assert (answers.get(), answers.lag, len(loop)) == ("view", 0, 1)


def test_an_error_reaches_the_asker_and_spares_the_loop():
    loop = StillLoop()
    answers = Relay(loop, lambda now: 1 / 0)
    answers.get()
    loop.pop()()
    with pytest.raises(ZeroDivisionError):
        answers.get()
