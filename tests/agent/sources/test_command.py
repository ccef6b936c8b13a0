import psutil
import pytest

from fleetfit_core.errors import SourceError
from tests.sampling import read_once


def shell(base, script, **table):
    return read_once(base, kind="command", command=["sh", "-c", script], **table)


def test_a_command_runs_beside_the_config_and_its_lines_are_joined(tmp_path):
    (tmp_path / "out").write_text("temp=48.3'C\nvolts: 5.1\n")
    assert shell(tmp_path, "cat out; echo noise >&2") == {"temp": "48.3", "volts": "5.1"}


def test_arguments_are_not_read_by_a_shell(tmp_path):
    assert read_once(tmp_path, kind="command", command=["echo", "a=$HOME"]) == {"a": "$HOME"}


@pytest.mark.parametrize(
    ("script", "why"),
    [("echo 1; echo no bus >&2; exit 3", "status 3: 'no bus'"), ("yes 1", "printed over")],
)
def test_a_failed_command_gives_no_values(tmp_path, script, why):
    with pytest.raises(SourceError, match=why):
        shell(tmp_path, script)


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(SourceError, match=r"cannot run \./absent"):
        read_once(tmp_path, kind="command", command=["./absent"])


def test_a_hung_command_is_killed(tmp_path):
    with pytest.raises(SourceError, match="did not end"):
        shell(tmp_path, "echo $$ > pid; exec sleep 600", timeout=1)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
