import shutil
import subprocess
from datetime import UTC, datetime

import pytest

from broker_coordinator.enrolment.certificates import expiry_from
from fleetfit_core.errors import ConfigError
from tests.broker_coordinator.enrolment.gateway import run

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")


@pytest.fixture
def verifies(tmp_path):
    """OpenSSL's strictest opinion of a certificate in a new fleet."""
    run("init", tmp_path, "--host", "Gateway.local", "--host", "192.0.2.7", "--host", "2001:db8::7")

    def verify(certificate, *options):
        command = ["openssl", "verify", "-x509_strict", "-CAfile", "ca.crt", "-crl_check"]
        command += ["-CRLfile", "broker/crl.pem", *options, certificate]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0

    return verify


def test_the_broker_answers_to_each_given_name_and_no_other(verifies, tmp_path):
    def named(host):
        kind = "-verify_ip" if host[0].isdigit() else "-verify_hostname"
        return verifies("broker/broker.crt", "-purpose", "sslserver", kind, host)

    assert all(map(named, ["gateway.local", "192.0.2.7", "2001:db8::7", "localhost", "127.0.0.1"]))
    assert not any(map(named, ["broker", "192.0.2.8"]))
    run("renew", "--config", tmp_path / "coordinator.toml", "--host", "192.0.2.8")
    assert named("192.0.2.8") and named("gateway.local")


def test_a_client_cannot_serve_as_the_broker(verifies):
    assert verifies("operator.crt", "-purpose", "sslclient")
    assert not verifies("operator.crt", "-purpose", "sslserver")


def test_a_pi_that_boots_in_1970_accepts_the_chain_and_the_revocation_list(verifies):
    assert verifies("broker/broker.crt", "-attime", "60")


def test_a_gateway_with_no_idea_of_the_date_issues_nothing():
    with pytest.raises(ConfigError, match="the clock says 1970-01-01"):
        expiry_from(datetime(1970, 1, 1, tzinfo=UTC))
