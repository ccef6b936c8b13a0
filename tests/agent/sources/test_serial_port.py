import os
import time
import tty
from contextlib import contextmanager

from tests.sampling import Sampling

SOURCE = {"kind": "serial", "port": "tty", "columns": ["depth"]}


@contextmanager
def plugged_in(link):
    device, port = os.openpty()
    tty.setraw(port)
    link.symlink_to(os.ttyname(port))
    try:
        yield lambda data: os.write(device, data)
    finally:
        link.unlink()
        os.close(port)
        os.close(device)


def connect(run, send, depth):
    """Opening a port discards what it holds, so repeat a line until it is heard."""
    run.until(lambda: {"depth": depth} in run.readings, lambda: send(b"%d\n" % depth))


def test_half_a_line_waits_for_its_rest(tmp_path):
    with plugged_in(tmp_path / "tty") as send, Sampling(tmp_path, SOURCE) as run:
        connect(run, send, 1)
        send(b"2")
        time.sleep(0.7)
        send(b"3.5\r\n\xfe\xff\n")
        run.complains("check baud")
    assert [reading["depth"] for reading in run.readings if reading["depth"] != 1] == [23.5]


def test_sampling_resumes_when_the_port_is_plugged_in_again(tmp_path):
    with Sampling(tmp_path, SOURCE) as run:
        with plugged_in(tmp_path / "tty") as send:
            connect(run, send, 1)
        run.complains("unplugged")
        with plugged_in(tmp_path / "tty") as send:
            connect(run, send, 2)


def test_a_second_reader_is_told_why_it_gets_nothing(tmp_path):
    with plugged_in(tmp_path / "tty") as send, Sampling(tmp_path, SOURCE) as run:
        connect(run, send, 1)
        with Sampling(tmp_path, SOURCE) as second:
            second.complains("another program is reading")
