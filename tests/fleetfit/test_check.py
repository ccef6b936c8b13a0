"""`fleetfit check` against a real mosquitto: each fault is named."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives import serialization

from broker_coordinator.enrolment import certificates
from fleetfit_core.errors import ConfigError
from tests.broker_coordinator.enrolment.gateway import ROOT, Gateway, edit, free_ports, run
from tests.brokers import Mosquitto

SIMULATED = '[[sources]]\nkind = "simulated"\n'


@pytest.fixture
def gateway(monkeypatch):
    monkeypatch.setattr("fleetfit.checkup._GRACE", 0.1)
    with Gateway() as made:
        (made.folder / "sources.toml").write_text(SIMULATED)
        yield made


def check(config, timeout=30):
    result = run("check", "--config", config, "--timeout", timeout)
    assert result.exit_code == int("FAIL" in result.output)
    return result.output


def failure(node, timeout=30):
    """The one thing that fails. The sensors are read all the same."""
    printed = check(node / "agent.toml", timeout)
    assert "ok    simulated: temperature = " in printed
    (line,) = (line for line in printed.splitlines() if line.startswith("FAIL"))
    return line


def test_a_sound_fleet_passes_with_either_config_and_nothing_is_written(gateway):
    node = gateway.enroll("a")
    gateway.start()
    for config, identity in ((node / "agent.toml", "a"), (gateway.config, "coordinator")):
        printed = check(config)
        assert "FAIL" not in printed and f"as {identity} took" in printed
        assert not (config.parent / "state").exists()


def test_a_bad_config_is_an_error(gateway):
    config = gateway.enroll("a") / "agent.toml"
    edit(config, "state_dir", "state_folder")
    with pytest.raises(ConfigError, match="unknown key 'state_folder'"):
        check(config)


def test_no_broker(gateway):
    assert "connection refused" in failure(gateway.enroll("a"))


def test_the_wrong_ca(gateway):
    node = gateway.enroll("a")
    gateway.start()
    with Gateway() as other:
        (node / "ca.crt").write_text((other.folder / "ca.crt").read_text())
    assert "not signed by the CA in ca_file" in failure(node)


def test_a_certificate_from_another_fleet(gateway):
    gateway.start()
    with Gateway() as other:
        (other.folder / "sources.toml").write_text(SIMULATED)
        node = other.enroll("a")
        (node / "ca.crt").write_text((gateway.folder / "ca.crt").read_text())
        edit(node / "agent.toml", str(other.port), str(gateway.port))
        assert "does not know the CA that signed our certificate" in failure(node)


def test_the_wrong_host_name(gateway):
    node = gateway.enroll("a")
    edit(gateway.folder / "register.json", '"localhost",', "")
    edit(gateway.folder / "register.json", '"127.0.0.1"', '"gateway.local"')
    gateway.command("renew", "--host", "gateway.local")
    gateway.start()
    assert "not for the host name 'localhost'" in failure(node)


def test_a_clock_behind_the_brokers_certificate(gateway, monkeypatch):
    node = gateway.enroll("a")
    monkeypatch.setattr(certificates, "_ALWAYS", datetime.now(UTC) + timedelta(days=400))
    gateway.command("renew")
    gateway.start()
    assert "not yet valid, and the clock here says" in failure(node)


def test_an_expired_node(gateway, monkeypatch):
    monkeypatch.setattr(certificates, "LIFETIME", timedelta(days=-1))
    node = gateway.enroll("a")
    gateway.start()
    assert "our certificate has expired" in failure(node)


def test_a_revoked_node(gateway):
    node = gateway.enroll("a")
    gateway.command("revoke", "a")
    gateway.start()
    assert "our certificate is revoked" in failure(node)


def test_no_certificate(gateway):
    node = gateway.enroll("a")
    lines = (node / "agent.toml").read_text().splitlines(keepends=True)
    kept = [line for line in lines if "cert_file" not in line and "key_file" not in line]
    (node / "agent.toml").write_text("".join(kept))
    gateway.start()
    assert "wants a certificate from us" in failure(node)


def test_tls_to_a_plain_port(gateway, broker):
    node = gateway.enroll("a")
    edit(node / "agent.toml", str(gateway.port), str(broker.port))
    assert "plain mqtt://" in failure(node)


def test_unusable_key_files(gateway):
    node = gateway.enroll("a")
    key = serialization.load_pem_private_key((node / "node.key").read_bytes(), None)
    (node / "node.key").write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"secret"),
        )
    )
    assert "needs a passphrase" in failure(node)
    (node / "node.key").write_text(certificates.new_key()[0])
    assert "not a certificate and its key" in failure(node)
    (node / "node.key").chmod(0o644)
    assert "every user can read" in check(node / "agent.toml")
    (node / "node.key").unlink()
    assert "node.key: No such file" in failure(node)


def test_a_broker_that_was_not_reloaded(gateway):
    gateway.start()
    line = failure(gateway.enroll("a"), timeout=2)
    assert f"{ROOT}/probe/a:check did not come back" in line and "SIGHUP" in line


def test_an_acl_line_that_is_missing(gateway):
    node = gateway.enroll("a")
    edit(gateway.folder / "broker/acl", f"topic write {ROOT}/from/a/#\n", "")
    edit(gateway.folder / "broker/acl", f"topic write {ROOT}/to/+/#\n", "")
    gateway.start()
    assert f"does not let a publish on {ROOT}/from/a/" in failure(node)
    assert f"does not let coordinator publish on {ROOT}/to/" in check(gateway.config)


def test_a_state_folder_that_cannot_be_made(gateway):
    node = gateway.enroll("a")
    edit(node / "agent.toml", '"state"', '"ca.crt/state"')
    gateway.start()
    assert "cannot write in" in failure(node)


@contextmanager
def reporting(plug):
    done = threading.Event()

    def report():
        while not done.wait(0.05):
            assert plug.publish("tele/x", b'{"temperature": 21.5}')

    with ThreadPoolExecutor(1) as thread:
        sender = thread.submit(report)
        try:
            yield
        finally:
            done.set()
    sender.result()


def test_an_mqtt_sensor_is_heard_only_once_its_topic_is_granted(gateway):
    (gateway.folder / "sources.toml").write_text('[[sources]]\nkind = "mqtt"\ntopic = "tele/x"\n')
    config = gateway.enroll("a") / "agent.toml"
    gateway.enroll("plug", "--role", "device", "--write", "tele/x")
    with reporting(gateway.start().visit("plug")):
        assert "fleetfit enroll --read" in check(config, timeout=1)
    gateway.command("enroll", "a", "--read", "tele/x")
    gateway.reload()
    with reporting(gateway.visit("plug")):
        assert "ok    tele/x: temperature = 21.5" in check(config)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_users_own_broker_with_a_bare_openssl_ca_and_a_password(gateway):
    home, port = gateway.home, free_ports()
    config = f"listener {port} 127.0.0.1\npassword_file {home}/users\n"
    broker = Mosquitto(home, f"{config}certfile {home}/own.crt\nkeyfile {home}/own.key\n", port)
    for command in (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout own-ca.key -out own-ca.crt -subj /CN=ca",
        "openssl req -newkey rsa:2048 -nodes -keyout own.key -out own.csr -subj /CN=localhost",
        "openssl x509 -req -in own.csr -CA own-ca.crt -CAkey own-ca.key -set_serial 1 -out own.crt",
        "mosquitto_passwd -b -c users pi hunter2",
        "chmod 644 own.key users",
    ):
        subprocess.run(command.split(), cwd=home, check=True, capture_output=True)
    (home / "agent.toml").write_text(
        f'node = "a"\nbroker = "mqtts://pi:hunter2@localhost:{port}"\n'
        f'security.ca_file = "own-ca.crt"\n{SIMULATED}'
    )
    with broker:
        printed = check(home / "agent.toml")
        assert "FAIL" not in printed and "as pi took" in printed and "hunter2" not in printed
        edit(home / "agent.toml", "hunter2", "hunter3")
        assert "refused us: Not authorized" in failure(home)
        edit(home / "agent.toml", 'security.ca_file = "own-ca.crt"', "")
        assert "set ca_file" in failure(home)
