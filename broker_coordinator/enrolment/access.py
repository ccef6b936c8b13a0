"""What each member may read and write, as mosquitto's ACL and password files.

Every member has rules of its own. mosquitto's `pattern` lines would be shorter, but they apply to
everyone, so a read-only member could join as a node and be sent its neighbours' models.
"""

import base64
import hashlib
import re
import secrets

from broker_coordinator.enrolment.register import Member, Register, check_identity
from fleetfit_core.errors import ConfigError
from fleetfit_core.protocol.topics import ANY, Topics

Rule = tuple[str, str]  # read, write or readwrite, and a topic filter

_DISCOVERY = "homeassistant/#"
_FILTER = re.compile(r"(([^+#/]*|\+)/)*([^+#/]*|\+|#)")
_ITERATIONS = 101  # mosquitto's own; no more are needed, as the passwords are random


def acl_file(register: Register) -> str:
    topics = Topics(register.fleet)
    users: dict[str, list[Rule]] = {}
    for name, member in register.active.items():
        reads = [("read", topic) for topic in member.read]
        writes = [("write", topic) for topic in member.write]
        users[name] = _rules(topics, name, member) + reads + writes
        if member.role == "node":
            users[check_identity(name)] = _check_rules(topics, name) + reads
    lines = ["# Rewritten by fleetfit enroll and fleetfit revoke. What is not listed is denied."]
    for user, rules in users.items():
        if rules:
            lines += ["", f"user {user}", *(f"topic {right} {topic}" for right, topic in rules)]
    return "\n".join(lines) + "\n"


def _rules(topics: Topics, name: str, member: Member) -> list[Rule]:
    probe = ("readwrite", topics.probe(name))
    labelling = [
        ("write", topics.to_node(ANY, "label")),
        ("read", topics.from_node(ANY, "labelled")),
    ]
    results = [
        ("read", topics.from_node(ANY, "online")),
        ("read", topics.from_node(ANY, "status")),
        ("read", topics.from_task(ANY, ANY, "prediction")),
        ("read", topics.from_task(ANY, ANY, "alert")),
    ]
    match member.role:
        case "node":
            return [
                ("read", topics.announcement),
                ("read", topics.to_node(name, "#")),
                ("write", topics.from_node(name, "#")),
                probe,
            ]
        case "coordinator":
            return [
                ("readwrite", topics.announcement),
                ("write", topics.to_node(ANY, "#")),
                ("read", topics.from_node(ANY, "#")),
                ("read", topics.operator(ANY, "query")),
                ("write", topics.operator(ANY, "response")),
                ("readwrite", _DISCOVERY),
                probe,
            ]
        case "operator":
            return [
                ("write", topics.operator(ANY, "query")),
                ("read", topics.operator(ANY, "response")),
                *labelling,
                *results,
                probe,
            ]
        case "reader":
            return [*results, ("read", _DISCOVERY)]
        case "labeller":
            return labelling
        case "device" | "broker":
            return []


def _check_rules(topics: Topics, node: str) -> list[Rule]:
    return [
        ("read", topics.from_node(node, "online")),
        ("readwrite", topics.probe(check_identity(node))),
    ]


def require_own_topic(topic: str) -> None:
    """Refuse a grant that is no topic filter, or that would reach into any fleet's tree."""
    if not (topic and topic.isprintable() and topic == topic.strip() and _FILTER.fullmatch(topic)):
        raise ConfigError(f"{topic!r} is not a topic filter, such as tele/kitchen/SENSOR or tele/#")
    if topic.split("/")[0] in ("fleetfit", "+", "#"):
        raise ConfigError(
            f"{topic!r} would cover fleetfit's own topics; start it with another name, "
            "such as tele/#"
        )


def new_password() -> tuple[str, str]:
    """A random password, and its hash as `mosquitto_passwd` writes it."""
    password, salt = secrets.token_hex(16), secrets.token_bytes(12)  # Tasmota holds 32 characters
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ITERATIONS)
    encoded = (base64.b64encode(part).decode() for part in (salt, digest))
    return password, "$".join(["$7", str(_ITERATIONS), *encoded])


def password_file(register: Register, old_file: str, new_hashes: dict[str, str]) -> str:
    """The old file with the new hashes, and without anyone who was revoked."""
    hashes = dict(line.partition(":")[::2] for line in old_file.splitlines()) | new_hashes
    return "".join(
        f"{name}:{hashes[name]}\n"
        for name, member in register.active.items()
        if name in hashes and not member.public_key
    )
