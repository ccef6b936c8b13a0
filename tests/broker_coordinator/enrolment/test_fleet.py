import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent.config import AgentConfig
from broker_coordinator.config import CoordinatorConfig
from broker_coordinator.enrolment import services
from broker_coordinator.enrolment.fleet import opened
from broker_coordinator.enrolment.folder import Folder
from fleetfit_core.config import load
from fleetfit_core.errors import ConfigError
from tests.broker_coordinator.enrolment.gateway import run


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_defaults_make_configs_that_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("socket.gethostname", lambda: "gateway")
    run("init")
    run("enroll", "pi2")
    with tarfile.open("pi2.tar.gz") as bundle:
        (tmp_path / "agent.toml").write_bytes(bundle.extractfile("pi2/agent.toml").read())
    task = load(CoordinatorConfig, tmp_path / "coordinator.toml").task
    agent = load(AgentConfig, tmp_path / "agent.toml")
    assert (task.features, task.target) == (("humidity",), "temperature")
    assert (agent.node, agent.tls, agent.port) == ("pi2", True, 8883)
    assert agent.host in ("gateway", "gateway.local")


def test_odd_channel_names_stay_text(tmp_path):
    names = ('a "b" \\', "température 🌡", "x\n[security]")
    run("init", tmp_path, "--host", "localhost", "--features", ",".join(names))
    task = load(CoordinatorConfig, tmp_path / "coordinator.toml").task
    assert (task.features, task.target) == (names, None)


def test_every_bundle_takes_the_fleets_sources(gateway):
    (gateway.folder / "sources.toml").write_text('interval = 2\n[[sources]]\nkind = "simulated"\n')
    config = load(AgentConfig, gateway.enroll("a") / "agent.toml")
    assert (config.interval, config.sources[0].kind) == (2, "simulated")


@pytest.mark.parametrize("umask", [0, 0o077])
def test_secrets_are_private_and_the_rest_is_readable_whatever_the_umask(tmp_path, umask):
    before = os.umask(umask)
    try:
        run("init", tmp_path / "fleet", "--host", "localhost")
        run("enroll", "a", "-c", tmp_path / "fleet/coordinator.toml", "--out", tmp_path)
    finally:
        os.umask(before)
    for path, content in files(tmp_path).items():
        secret = b"PRIVATE KEY" in content or path.name in (
            "a.tar.gz",
            "acl",
            "passwords",
            "crl.pem",
        )
        assert path.stat().st_mode & 0o777 == (0o600 if secret else 0o644), path
    assert (tmp_path / "fleet/broker").stat().st_mode & 0o777 == 0o755


def test_the_gateway_keeps_no_members_secret_and_prints_none(gateway):
    key = (gateway.enroll("a") / "node.key").read_text().splitlines()[1]
    password = (gateway.enroll("home", "--role", "reader") / "login.toml").read_text().split('"')[5]
    kept = b"".join(files(gateway.folder).values()).decode() + gateway.printed
    assert len(password) == 32 and password not in kept and key not in kept


def test_a_renewal_holds_no_key_and_no_config(gateway):
    gateway.enroll("a")
    gateway.enroll("home", "--role", "reader")
    gateway.command("renew", "--all", "--out", gateway.home / "renewals")
    (bundle,) = (gateway.home / "renewals").iterdir()
    with tarfile.open(bundle) as archive:
        assert archive.getnames() == ["a/node.crt", "a/check.crt"]


BAD_NAMES = ["a/b", "a+", "#", "", "a b", "a\nuser b", "../x", "a:check", "é", "x" * 59]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        *((["enroll", "good", name], "cannot be a name") for name in BAD_NAMES),
        (["enroll", "coordinator"], "belongs to the gateway"),
        (["enroll", "good", "a"], "a is already enrolled"),
        (["enroll", "a", "--read", "#"], "fleetfit's own topics"),
        (["enroll", "a", "--read", "+/default/#"], "fleetfit's own topics"),
        (["enroll", "a", "--write", "fleetfit/default/coordinator"], "fleetfit's own topics"),
        (["enroll", "a", "--read", "x\ntopic #"], "not a topic filter"),
        (["enroll", "a", "--read", " fleetfit/#"], "not a topic filter"),
        (["enroll", "a", "--read", "x/#/y"], "not a topic filter"),
        (["enroll", "b", "--out", "a.tar.gz"], "cannot write in a.tar.gz"),
        (["revoke", "a", "b"], "b was never enrolled"),
        (["revoke", "broker"], "belongs to the gateway"),
        (["renew", "a", "b"], "b is not an enrolled node"),
        (["renew", "--host", "mqtts://x:1"], "not a host name"),
        (["renew", "a", "--host", "x"], "without any node"),
    ],
)
def test_a_refused_command_says_why_and_changes_nothing(gateway, monkeypatch, arguments, reason):
    monkeypatch.chdir(gateway.home)
    gateway.enroll("a")
    before = files(gateway.home)
    with pytest.raises(ConfigError, match=reason):
        gateway.command(*arguments)
    assert files(gateway.home) == before


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--target", "t"], "--target needs --features"),
        (["--features", "t", "--target", "t"], "cannot be a feature too"),
        (["--model", "forest"], "model"),
        (["--fleet", "a/b"], "fleet"),
        (["--host", "a b"], "not a host name"),
    ],
)
def test_a_refused_init_leaves_no_folder(tmp_path, options, reason):
    with pytest.raises(ConfigError, match=reason):
        run("init", tmp_path / "fleet", "--host", "localhost", *options)
    assert not (tmp_path / "fleet").exists()


def test_a_second_init_keeps_the_first_fleet(gateway):
    before = files(gateway.folder)
    with pytest.raises(ConfigError, match=r"ca\.key exists"):
        run("init", gateway.folder, "--host", "localhost")
    assert files(gateway.folder) == before


@pytest.mark.parametrize("name", ["register.json", "ca.key", "ca.crt"])
def test_a_damaged_file_is_named(gateway, name):
    (gateway.folder / name).write_bytes(bytes(100))
    with pytest.raises(ConfigError, match=f"{name}.*restore a backup"):
        gateway.enroll("a")


def test_no_bundle_is_left_that_the_register_does_not_list(gateway):
    (gateway.folder / "broker/passwords").write_bytes(b"\xff")
    with pytest.raises(ConfigError, match="passwords"):
        gateway.enroll("a")
    assert not (gateway.home / "a.tar.gz").exists()


def test_commands_at_the_same_time_lose_nobody(gateway):
    def enroll(name):
        with opened(Folder(gateway.folder)) as fleet:
            fleet.enroll([name], "node", gateway.home)

    names = [f"pi{n}" for n in range(8)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(enroll, names))
    acl = (gateway.folder / "broker/acl").read_text()
    assert all(f"user {name}\n" in acl for name in names)


def test_the_installed_broker_takes_up_each_change(gateway, monkeypatch):
    calls, codes = [], [0, 0, 1]

    def systemctl(command, **_):
        calls.append(" ".join(command[1:]))
        return subprocess.CompletedProcess(command, codes.pop(0), "", "Job failed.\nSee more.")

    monkeypatch.setattr(services, "INSTALLED", gateway.folder)
    monkeypatch.setattr(services, "_SYSTEMD", gateway.home)
    monkeypatch.setattr(subprocess, "run", systemctl)
    gateway.enroll("a")
    assert gateway.command("revoke", "a") == "Revoked a.\n"
    assert calls == ["reload-or-restart fleetfit-broker.service", "restart fleetfit-broker.service"]
    with pytest.raises(ConfigError, match=r"saved but not in force.*Job failed\.$"):
        gateway.command("revoke", "a")


def test_a_folder_that_mosquitto_cannot_enter_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("broker_coordinator.enrolment.folder.account", lambda _: (65000, 65000))
    tmp_path.chmod(0o700)
    printed = run("init", tmp_path / "fleet", "--host", "localhost").output
    assert f"cannot enter {tmp_path.resolve()}." in printed
