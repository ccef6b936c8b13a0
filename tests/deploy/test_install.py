"""The installer's decisions, in a folder that stands for /.

Its PATH holds only file tools and the stand-ins below, so it cannot reach this machine's users,
packages or services. deploy/trials/systemd.sh runs it for real.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.broker_coordinator.enrolment.gateway import Gateway

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the installer is for Linux")

INSTALLER = Path(__file__).parents[2] / "deploy/install.sh"
TOOLS = "bash cat chmod cmp dirname find grep gzip install ln mkdir mktemp mv readlink rm tar"
RECORDED = "apt-get chgrp chown runuser sync useradd userdel usermod"
STAND_INS = {
    "getconf": "echo ${BITS:-64}",
    "id": "echo ${USER_ID:-0}",
    "getent": '[[ $2 == dialout || $2 == gpio ]] || grep -q "useradd.* $2" "$CALLS"',
    "systemctl": '[[ $1 != restart || -z "$CRASHES" ]]',
    "python3": """[[ $2 == venv ]] || exit 0
        mkdir "$3/bin"
        printf '#!/bin/sh\\necho "pip $*" >>"$CALLS"; exit ${PIP:-0}' >"$3/bin/pip"
        printf '#!/bin/sh\\n[ -z "$SIGNAL" ] || exit $((128 + SIGNAL))' >"$3/bin/python"
        chmod +x "$3"/bin/*""",
    **dict.fromkeys(RECORDED.split(), ""),
}


class Machine:
    def __init__(self, folder):
        self.root, self._bin, self._calls = folder / "root", folder / "bin", folder / "calls"
        for path in (self.root / "run/systemd/system", self.root / "var/tmp", self._bin):
            path.mkdir(parents=True)
        for tool in TOOLS.split():
            (self._bin / tool).symlink_to(shutil.which(tool))
        for name, body in STAND_INS.items():
            record = f'echo "{name} $*" >>"$CALLS"'
            (self._bin / name).write_text(f"#!{shutil.which('bash')}\n{record}\n{body}\n")
            (self._bin / name).chmod(0o755)
        self.node = self.root / "etc/fleetfit/node"

    def run(self, *arguments, **variables):
        variables |= {"PATH": self._bin, "FLEETFIT_ROOT": self.root, "CALLS": self._calls}
        command = [self._bin / "bash", INSTALLER, *arguments]
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)

    def install(self, *arguments):
        done = self.run(*arguments)
        assert (done.returncode, done.stderr) == (0, "")

    def refusal(self, *arguments, **variables):
        before = self.files()
        done = self.run(*arguments, **variables)
        assert done.returncode == 1 and self.files() == before
        (line,) = done.stderr.splitlines()
        return line

    def calls(self, program):
        return [line for line in self._calls.read_text().splitlines() if line.startswith(program)]

    def files(self):
        return {path: path.is_symlink() and path.readlink() for path in self.root.rglob("*")}


@pytest.fixture
def pi(tmp_path):
    return Machine(tmp_path)


@pytest.fixture(scope="module")
def bundles():
    with Gateway() as gateway:
        gateway.command("enroll", "pi2", "pi3", "--out", gateway.home)
        gateway.command("renew", "pi2", "--out", gateway.home)
        gateway.enroll("home", "--role", "reader")
        yield gateway.home


def test_a_32_bit_os_is_refused_before_anything_changes(pi):
    assert "32-bit, for which onnxruntime has no build" in pi.refusal("node", BITS="32")
    assert pi.calls("") == ["getconf LONG_BIT"]


def test_other_mistakes_are_named_before_anything_changes(pi, bundles):
    assert "sudo" in pi.refusal("gateway", USER_ID="1000")
    assert "fleetfit's wheel" in pi.refusal("node", "--wheels", bundles)
    assert "cannot read" in pi.refusal("node", INSTALLER)
    assert "not a node's bundle" in pi.refusal("node", bundles / "home.tar.gz")
    assert "only renews" in pi.refusal("node", bundles / "pi2.renewal.tar.gz")
    assert "not installed" in pi.refusal("bundle", bundles / "pi2.tar.gz")
    assert pi.run("gateway", "--purge").returncode == pi.run("bundle").returncode == 2


def test_a_node_gets_a_private_key_and_only_the_groups_that_exist(pi, bundles):
    pi.install("node", bundles / "pi2.tar.gz")
    assert (pi.node / "node.key").stat().st_mode & 0o777 == 0o600
    assert [call.split()[3] for call in pi.calls("usermod")] == ["dialout", "gpio"]
    assert pi.calls("systemctl restart") == ["systemctl restart fleetfit-agent"]
    assert "this is another node" in pi.refusal("node", bundles / "pi3.tar.gz")


def test_a_second_run_upgrades_and_keeps_state_and_edits(pi, bundles):
    pi.install("node", bundles / "pi2.tar.gz")
    first = (pi.root / "opt/fleetfit/current").resolve()
    (pi.node / "state/agent.db").write_text("readings")
    edited = (pi.node / "agent.toml").read_text() + "# mine\n"
    (pi.node / "agent.toml").write_text(edited)
    pi.install("node", bundles / "pi2.tar.gz")
    assert (pi.root / "var/lib/fleetfit-agent/agent.db").read_text() == "readings"
    assert (pi.node / "agent.toml").read_text() == edited
    assert (pi.root / "opt/fleetfit/current").is_dir() and not first.exists()
    assert len(pi.calls("useradd")) == 1


def test_a_failed_upgrade_leaves_the_old_release(pi):
    pi.install("node")
    assert "pip could not" in pi.refusal("node", PIP="1")
    assert "died of SIGILL" in pi.refusal("node", SIGNAL="4")
    first = (pi.root / "opt/fleetfit/current").resolve()
    assert "the earlier release is back" in pi.run("node", CRASHES="yes").stderr
    assert (pi.root / "opt/fleetfit/current").resolve(strict=True) == first


def test_a_renewal_replaces_the_certificate_alone(pi, bundles):
    pi.install("node", bundles / "pi2.tar.gz")
    before = {name: (pi.node / name).read_text() for name in ("node.crt", "node.key", "agent.toml")}
    pi.install("bundle", bundles / "pi2.renewal.tar.gz")
    assert [name for name in before if (pi.node / name).read_text() != before[name]] == ["node.crt"]
    assert len(pi.calls("pip")) == 1


def test_offline_it_asks_no_index_and_no_mirror(pi, tmp_path):
    (tmp_path / "fleetfit-1-py3-none-any.whl").touch()
    assert "from apt first: mosquitto" in pi.refusal("gateway", "--wheels", tmp_path)
    pi.install("node", "--wheels", tmp_path)
    assert f"--no-index --find-links {tmp_path}" in pi.calls("pip")[0]
    assert not pi.calls("apt-get")


def test_uninstalling_keeps_keys_and_state_unless_told_to_purge(pi, bundles):
    pi.install("gateway")
    pi.install("node", bundles / "pi2.tar.gz")
    pi.install("uninstall")
    assert not list(pi.root.glob("etc/systemd/system/*")) and not list(pi.root.glob("opt/*"))
    assert (pi.node / "node.key").exists() and (pi.node / "state").is_dir()
    pi.install("uninstall", "--purge")
    assert not list(pi.root.rglob("fleetfit*"))
    assert len(pi.calls("userdel")) == 2
