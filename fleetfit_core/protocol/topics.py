"""The topic tree. `docs/protocol.md` says what travels on each branch."""

import hashlib
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote, unquote

from pydantic import StringConstraints

from fleetfit_core import limits

# The name of a fleet or a task, which stands in topics as it is.
Level = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
# The name of a node is any text; `escape` makes it one topic level.
NodeName = Annotated[str, StringConstraints(min_length=1, max_length=limits.NAME_CHARACTERS)]

ANY = None  # in place of a node or a task: MQTT's single-level wildcard
ONLINE, OFFLINE = b"online", b"offline"

_STEM_BYTES = 200


def escape(name: str) -> str:
    """`name` as one topic level that matches nothing else, whatever it holds."""
    return _encode(name, "%/+# ")  # NATS, for one, allows no spaces


def file_name(name: str) -> str:
    """`name` as the stem of a file that stays in its folder, on any system."""
    stem = _encode(name, '%/\\:*?"<>|')
    if len(stem.encode()) > _STEM_BYTES:
        return stem[: _STEM_BYTES // 5] + hashlib.sha256(name.encode()).hexdigest()[:16]
    return stem


@dataclass(frozen=True)
class Topics:
    """The topics of one fleet."""

    fleet: str

    @property
    def root(self) -> str:
        return f"fleetfit/{self.fleet}"

    @property
    def announcement(self) -> str:
        return f"{self.root}/coordinator"

    def from_node(self, node: str | None, leaf: str) -> str:
        """`online`, `status` or `labelled`: what a node says whatever the task."""
        return f"{self.root}/from/{_level(node)}/{leaf}"

    def from_task(self, node: str | None, task: str | None, leaf: str) -> str:
        """`reply`, `prediction` or `alert`."""
        return self.from_node(node, f"{task or '+'}/{leaf}")

    def to_node(self, node: str | None, leaf: str) -> str:
        """`announcement`, `hold` or `label`; `#` for all that a node must hear."""
        return f"{self.root}/to/{_level(node)}/{leaf}"

    def request(self, node: str | None, task: str | None) -> str:
        return self.to_node(node, f"{task or '+'}/request")

    def operator(self, client: str | None, leaf: str) -> str:
        """A command's `query`, or the coordinator's `response`."""
        return f"{self.root}/operator/{_level(client)}/{leaf}"

    def client_id(self, node: str) -> str:
        """Fixed, so that a restarted node replaces its old connection and no late will follows."""
        return f"fleetfit-{self.fleet}-{quote(node, safe='')}"

    def probe(self, identity: str) -> str:
        """Where `fleetfit check` sends itself a message."""
        return f"{self.root}/probe/{escape(identity)}"


def parse(topic: str) -> tuple[str, str, str]:
    """The branch under the fleet, the node or client in it (if any), and the last level."""
    levels = topic.split("/")
    return levels[2], unquote(levels[3]) if len(levels) > 3 else "", levels[-1]


def _encode(name: str, reserved: str) -> str:
    if name.isalnum():
        return name
    return "".join(quote(c, safe="") if c in reserved or not c.isprintable() else c for c in name)


def _level(name: str | None) -> str:
    return "+" if name is ANY else escape(name)
