from contextlib import closing

import pytest

from agent.outbox import Outbox
from fleetfit_core.state import Store


@pytest.fixture
def store():
    with closing(Store()) as store:
        yield store


def drain(outbox):
    sent = []
    while due := outbox.due():
        for message in due:
            sent.append(int(message.payload))
            outbox.acknowledged(message.receipt)
    return sent


def test_what_was_not_acknowledged_goes_again_in_order_even_after_a_restart(store):
    outbox = Outbox(store, 1000)
    for number in range(300):
        outbox.add("n/prediction", b"%d" % number)
    for message in outbox.due()[:40]:
        outbox.acknowledged(message.receipt)
    outbox.save()
    assert drain(Outbox(store, 1000)) == list(range(40, 300))
    outbox.disconnected()
    assert drain(outbox) == list(range(40, 300))
    outbox.save()
    assert not store.keys("outbox")


def test_a_full_outbox_drops_the_oldest_predictions_and_keeps_alerts(store):
    outbox = Outbox(store, 5)
    dropped = sum(outbox.add("n/alert" if n == 1 else "n/prediction", b"%d" % n) for n in range(20))
    assert dropped == 15
    assert drain(outbox) == [1, 16, 17, 18, 19]
