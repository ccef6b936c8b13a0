"""The text of the config files that enrolment writes. Users may edit them afterwards."""

import json

from broker_coordinator.enrolment.folder import Folder
from broker_coordinator.enrolment.register import Register
from fleetfit_core import limits
from fleetfit_core.protocol.task import Task

LOOPBACK = ("localhost", "127.0.0.1")

SOURCES = """\
# The node's sensors. This is a DHT11, DHT22 or BME280 behind its kernel driver;
# docs/sensors.md has the other kinds.
[[sources]]
kind = "iio"
"""


def mosquitto(folder: Folder, register: Register) -> str:
    # A fleet that has only loopback names is a trial on one machine, and opens no port to others.
    interface = " 127.0.0.1" if set(register.hosts) <= set(LOOPBACK) else ""
    tls = f"""\
certfile {folder.certificate("broker")}
keyfile {folder.key("broker")}
cafile {folder.broker_ca}
# So that nobody can evict another by taking its client id.
use_username_as_clientid true"""
    return f"""\
# For mosquitto 2.0 and 2.1. Written once, by fleetfit init.

allow_anonymous false
acl_file {folder.acl}
password_file {folder.passwords}

# Both sides can rebuild all that the broker holds, and a damaged database keeps it from starting.
persistence false
set_tcp_nodelay true
max_packet_size {limits.MESSAGE_BYTES + 100_000}
max_queued_messages 100000

# Nodes, the coordinator and commands: a certificate each.
listener {register.port}{interface}
{tls}
require_certificate true
use_identity_as_username true
crlfile {folder.revocations}

# Readers, labellers and devices: a password each.
listener {register.password_port}{interface}
{tls}
"""


def coordinator(register: Register, task: Task) -> str:
    keys = task.model_dump(include={"features", "target", "model"}, exclude_none=True)
    table = "\n".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()
    )
    return f"""\
broker = "mqtts://127.0.0.1:{register.port}"
fleet = "{register.fleet}"
state_dir = "state"

[security]
ca_file = "ca.crt"
cert_file = "coordinator.crt"
key_file = "coordinator.key"
cli_cert_file = "operator.crt"
cli_key_file = "operator.key"

[task]
{table}
"""


def agent(register: Register, node: str, sources: str) -> str:
    return f"""\
node = "{node}"
broker = "{_url(register.hosts[0], register.port)}"
fleet = "{register.fleet}"
state_dir = "state"
security.ca_file = "ca.crt"
security.cert_file = "node.crt"
security.key_file = "node.key"
security.cli_cert_file = "check.crt"
security.cli_key_file = "node.key"

{sources}"""


def login(register: Register, name: str, password: str) -> str:
    return f"""\
broker = "{_url(register.hosts[0], register.password_port)}"
username = "{name}"
password = "{password}"
ca_file = "ca.crt"
"""


def _url(host: str, port: int) -> str:
    return f"mqtts://[{host}]:{port}" if ":" in host else f"mqtts://{host}:{port}"
