"""The generated files in a real mosquitto."""

import pytest

from fleetfit_core import limits
from tests.broker_coordinator.enrolment.gateway import ROOT, Gateway, run

FROM_A = {f"{ROOT}/from/a/{leaf}" for leaf in ("online", "status", "main/prediction", "main/alert")}
SURVEY, LABELLED = f"{ROOT}/from/a/main/reply", f"{ROOT}/from/a/labelled"
LABEL, OFFER = f"{ROOT}/to/a/label", f"{ROOT}/to/a/main/request"
ANNOUNCEMENT = f"{ROOT}/coordinator"
QUERY, RESPONSE = f"{ROOT}/operator/1/query", f"{ROOT}/operator/1/response"
DISCOVERY, PLUG = "homeassistant/sensor/a/t/config", "tele/plug/SENSOR"

# Who may publish on each topic, and who then gets it.
TRAFFIC = {
    **{topic: ({"a"}, {"coordinator", "operator", "home"}) for topic in FROM_A},
    SURVEY: ({"a"}, {"coordinator"}),
    LABELLED: ({"a"}, {"coordinator", "operator", "button"}),
    LABEL: ({"coordinator", "operator", "button"}, {"a"}),
    OFFER: ({"coordinator"}, {"a"}),
    ANNOUNCEMENT: ({"coordinator"}, {"coordinator", "a", "b"}),
    QUERY: ({"operator"}, {"coordinator"}),
    RESPONSE: ({"coordinator"}, {"operator"}),
    DISCOVERY: ({"coordinator"}, {"coordinator", "home"}),
    PLUG: ({"plug"}, {"b"}),
    f"{ROOT}/probe/a": ({"a"}, {"a"}),
    f"{ROOT}/from/home/status": (set(), set()),  # a reader cannot join as a node
    f"{ROOT}/to/home/main/request": ({"coordinator"}, set()),
    "fleetfit/other/from/a/status": (set(), set()),
}


def test_each_member_writes_and_reads_only_what_its_role_needs(gateway):
    gateway.enroll("a")
    gateway.enroll("b", "--read", "tele/+/SENSOR")
    gateway.enroll("home", "--role", "reader")
    gateway.enroll("button", "--role", "labeller")
    gateway.enroll("plug", "--role", "device", "--write", "tele/plug/#")
    gateway.start()
    names = ("a", "b", "home", "button", "plug", "coordinator", "operator")
    members = {name: gateway.visit(name) for name in names}
    assert all(member.subscribe("#") for member in members.values())

    writers = {t: {name for name in names if members[name].publish(t)} for t in TRAFFIC}
    heard = {name: member.heard() for name, member in members.items()}
    assert {t: (writers[t], {n for n in names if t in heard[n]}) for t in TRAFFIC} == TRAFFIC


def test_only_this_fleets_credentials_get_in(gateway):
    gateway.enroll("a")
    gateway.enroll("home", "--role", "reader")
    gateway.start()
    with Gateway() as other:
        foreign = other.enroll("a")
        stranger = gateway.client(gateway.port, files=(foreign / "node.crt", foreign / "node.key"))
    own = (gateway.folder / "broker/broker.crt", gateway.folder / "broker/broker.key")
    assert not stranger.admitted
    assert not gateway.client(gateway.port, files=own).admitted
    for port in (gateway.port, gateway.port + 1):
        assert not gateway.client(port).admitted
        assert not gateway.client(port, login=("home", "wrong")).admitted
        assert not gateway.client(port, login=("coordinator", "")).admitted
    assert gateway.visit("a").admitted and gateway.visit("home").admitted


def test_nobody_is_evicted_by_another_who_takes_its_client_id(gateway):
    gateway.enroll("a")
    gateway.enroll("b")
    gateway.enroll("home", "--role", "reader")
    first = gateway.start().visit("a", client_id="a")
    assert gateway.visit("b", client_id="a").admitted
    assert gateway.visit("home", client_id="a").admitted
    assert first.publish(SURVEY)


def test_revoking_shuts_out_every_certificate_of_a_node_and_a_password(gateway):
    folder = gateway.enroll("a")
    gateway.enroll("b")
    gateway.enroll("home", "--role", "reader")
    first = folder / "first.crt"
    first.write_text((folder / "node.crt").read_text())
    gateway.command("renew", "a", "--out", gateway.home)
    gateway.unpack("a.renewal.tar.gz")
    assert gateway.start().visit("a").publish(SURVEY)

    assert "restart the broker" in gateway.command("revoke", "a", "home")
    gateway.restart()
    for certificate in (first, folder / "node.crt", folder / "check.crt"):
        assert not gateway.client(gateway.port, files=(certificate, folder / "node.key")).admitted
    assert not gateway.visit("home").admitted
    assert gateway.visit("b").admitted


def test_a_name_enrolled_afresh_does_not_revive_its_old_key(gateway):
    old = gateway.enroll("a").rename(gateway.home / "old")
    gateway.command("revoke", "a")
    gateway.enroll("a")
    assert gateway.start().visit("a").publish(SURVEY)
    assert not gateway.visit(old.name).admitted


def test_a_reload_lets_new_members_in_and_drops_nobody(gateway):
    gateway.enroll("b")
    connected = gateway.start().visit("b")
    gateway.enroll("a")
    gateway.enroll("home", "--role", "reader")
    gateway.command("enroll", "b", "--write", PLUG)
    gateway.reload()
    assert connected.publish(PLUG)
    assert gateway.visit("a").publish(SURVEY)
    assert gateway.visit("home").admitted


def test_old_bundles_work_after_the_gateway_is_renewed(gateway):
    gateway.enroll("a")
    before = (gateway.folder / "broker/broker.crt").read_text()
    gateway.command("renew")
    assert (gateway.folder / "broker/broker.crt").read_text() != before
    assert gateway.start().visit("a").publish(SURVEY)
    assert gateway.visit("coordinator").publish(ANNOUNCEMENT)


def test_the_broker_takes_the_largest_message_and_complains_of_no_file(gateway):
    gateway.enroll("a")
    assert gateway.start().visit("a").publish(SURVEY, bytes(limits.MESSAGE_BYTES))
    assert "Warning: File" not in gateway.broker.log.read_text()
    assert "Warning" not in gateway.printed


@pytest.mark.parametrize(
    ("host", "listener"),
    [("localhost", "listener 8883 127.0.0.1\n"), ("gateway.local", "listener 8883\n")],
)
def test_only_a_fleet_with_an_outside_name_listens_beyond_loopback(tmp_path, host, listener):
    run("init", tmp_path, "--host", host)
    assert listener in (tmp_path / "broker/mosquitto.conf").read_text()
