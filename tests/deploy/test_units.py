import re
import shutil
import subprocess
from pathlib import Path

import pytest

UNITS = sorted(Path(__file__).parents[2].glob("systemd/*.service"))
AGENT = UNITS[0]

each_unit = pytest.mark.parametrize("unit", UNITS, ids=lambda path: path.stem)


def analyze(*arguments):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def settings(unit):
    return dict(re.findall(r"^(\w+)=(.*)$", unit.read_text(), re.MULTILINE))


def test_systemd_finds_nothing_wrong(tmp_path):
    for unit in UNITS:  # their programs are not installed here
        text = re.sub(
            r"^ExecStart=\S+", "ExecStart=/bin/true", unit.read_text(), flags=re.MULTILINE
        )
        (tmp_path / unit.name).write_text(text)
    verified = analyze("verify", *tmp_path.iterdir())
    assert (len(UNITS), verified.returncode, verified.stdout + verified.stderr) == (3, 0, "")


@each_unit
def test_exposure_is_two_and_a_half_at_most(unit):
    rated = analyze("security", "--offline=true", "--threshold=25", unit)
    assert rated.returncode == 0, rated.stdout + rated.stderr


@each_unit
def test_it_restarts_for_ever_and_waits_for_no_network(unit):
    found = settings(unit)
    assert (found["Restart"], found["StartLimitIntervalSec"]) == ("always", "0")
    assert "MemoryMax" in found and "network-online" not in found["After"]


def test_hardening_does_not_hide_the_agents_sensors_or_name_a_group():
    hiding = {"PrivateDevices", "ProtectClock", "DevicePolicy", "PrivateUsers", "ProcSubset"}
    assert "WatchdogSec" in settings(AGENT)
    assert not settings(AGENT).keys() & {*hiding, "SupplementaryGroups"}
