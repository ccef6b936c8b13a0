from datetime import UTC, datetime, timedelta

from broker_coordinator.enrolment import certificates
from broker_coordinator.enrolment.expiry import expiry_warnings, revoked_nodes
from fleetfit_core.config import Connection, load_connection


def in_years(years):
    return datetime.now(UTC) + timedelta(days=365.25 * years)


def test_warnings_start_a_year_ahead_and_need_no_private_key(gateway):
    gateway.command("enroll", *"abcdefg", "--out", gateway.home)
    for key in gateway.folder.rglob("*.key"):
        key.unlink()
    config = load_connection(gateway.config)
    assert expiry_warnings(config, in_years(8.9)) == []
    first, second, *_, last = expiry_warnings(config, in_years(9.1))
    assert "the gateway's certificate expires on" in first
    assert "`fleetfit renew a`" in second
    assert last == "2 more nodes are due; run `fleetfit renew --all`"
    assert "expired on" in expiry_warnings(config, in_years(11))[0]


def test_renewing_or_revoking_ends_a_warning(gateway, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "LIFETIME", timedelta(days=30))
        gateway.enroll("a")
        gateway.enroll("b")
    config = load_connection(gateway.config)
    assert len(expiry_warnings(config)) == 2
    gateway.command("renew", "a", "--out", gateway.home)
    gateway.command("revoke", "b")
    assert expiry_warnings(config) == []


def test_without_a_register_the_configs_own_certificates_are_watched(gateway):
    config = load_connection(gateway.enroll("a") / "agent.toml")
    assert expiry_warnings(config) == []
    assert "node.crt expires on" in expiry_warnings(config, in_years(9.5))[0]


def test_a_node_counts_as_revoked_until_it_is_enrolled_afresh(gateway):
    config = load_connection(gateway.config)
    gateway.enroll("a")
    gateway.enroll("home", "--role", "reader")
    gateway.command("revoke", "a", "home")
    assert revoked_nodes(config) == {"a"}
    gateway.enroll("a")
    assert revoked_nodes(config) == set()


def test_neither_raises(gateway):
    plain = Connection(broker="mqtt://127.0.0.1")
    assert (expiry_warnings(plain), revoked_nodes(plain)) == ([], set())
    (gateway.folder / "register.json").write_bytes(bytes(50))
    config = load_connection(gateway.config)
    assert "register.json is damaged" in expiry_warnings(config)[0]
    assert revoked_nodes(config) == set()
