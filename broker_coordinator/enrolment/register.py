"""The register: everyone who was ever enrolled. It holds no secret, so the coordinator reads it."""

import ipaddress
import re
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError

from fleetfit_core.config import explain, read_text
from fleetfit_core.errors import ConfigError
from fleetfit_core.protocol.topics import Level

# The gateway's own members, one of each, are named after their roles.
GatewayRole = Literal["broker", "coordinator", "operator"]
# A node shows a certificate. The others are other people's programs, and give a password.
GuestRole = Literal["node", "reader", "labeller", "device"]
GATEWAY: tuple[GatewayRole, ...] = ("broker", "coordinator", "operator")

# A certificate's name holds 64 characters, and `check_identity` adds six.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,57}")
_HOST = re.compile(r"(?=.{1,253}$)[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*")


class Member(BaseModel):
    model_config = ConfigDict(extra="forbid")

    role: GatewayRole | GuestRole
    read: list[str] = []  # topic filters outside the fleet's own tree
    write: list[str] = []
    public_key: str | None = None
    serials: list[int] = []  # of every certificate issued for that key
    expires: AwareDatetime | None = None  # the newest of them
    revoked: bool = False


class Register(BaseModel):
    model_config = ConfigDict(extra="forbid")

    fleet: Level
    hosts: list[str]  # the broker's names; bundles use the first
    port: int
    members: dict[str, Member] = {}
    revoked_serials: list[int] = []  # they outlive a member that is enrolled afresh

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(read_text(path))
        except ValidationError as error:
            raise ConfigError(f"{path} is damaged ({explain(error)}); restore a backup") from None

    @property
    def password_port(self) -> int:
        return self.port + 1

    @property
    def active(self) -> dict[str, Member]:
        return {name: member for name, member in self.members.items() if not member.revoked}


def check_identity(node: str) -> str:
    """Who `fleetfit check` is on a node. No member can have this name."""
    return f"{node}:check"


def require_name(name: str) -> None:
    if name in GATEWAY:
        raise ConfigError(f"the name {name!r} belongs to the gateway; choose another")
    if not _NAME.fullmatch(name):
        raise ConfigError(
            f"{name!r} cannot be a name: use up to 58 letters, digits, '.', '_' and '-', "
            "starting with a letter or a digit"
        )


def require_host(host: str) -> str:
    """`host` as it will stand in the broker's certificate."""
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        if _HOST.fullmatch(host.lower()):
            return host.lower()
    raise ConfigError(f"{host!r} is not a host name or an IP address; leave out scheme and port")
