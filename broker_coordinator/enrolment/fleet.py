"""Making a fleet, and changing who belongs to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from broker_coordinator.enrolment import access, configs
from broker_coordinator.enrolment.bundle import write_bundle
from broker_coordinator.enrolment.certificates import Authority, expiry_from, new_key
from broker_coordinator.enrolment.folder import Folder, account, make_folder, write
from broker_coordinator.enrolment.register import (
    GATEWAY,
    GuestRole,
    Member,
    Register,
    check_identity,
    require_host,
    require_name,
)
from fleetfit_core.config import read_text
from fleetfit_core.errors import ConfigError
from fleetfit_core.protocol.task import Task

# Who must be able to read each of the gateway's keys. The operator's stays with whoever ran init.
_ACCOUNTS = {"broker": "mosquitto", "coordinator": "fleetfit-coordinator"}


def create(folder: Folder, register: Register, task: Task) -> None:
    """Write a new fleet's CA, the gateway's certificates, and the configs that use them."""
    if not str(folder.root).isprintable():
        raise ConfigError(f"mosquitto's config cannot name the folder {str(folder.root)!r}")
    register.hosts = _hosts([*register.hosts, *configs.LOOPBACK])
    fleet = Fleet(folder, register, Authority.create(register.fleet))
    keys, certificates = {}, {}
    for role in GATEWAY:
        keys[role], public_key = new_key()
        register.members[role] = Member(role=role, public_key=public_key)
        certificates[role] = fleet.certify(role)

    make_folder(folder.root)
    with folder.locked():
        for path in (folder.ca_key, folder.register, folder.config, folder.broker_config):
            if path.exists():
                raise ConfigError(
                    f"{path} exists, and a new fleet would lock out the old one's nodes; "
                    "choose another folder"
                )
        make_folder(folder.broker)
        write(folder.ca_key, fleet.authority.key_pem, private=True)
        for path in (folder.ca_certificate, folder.broker_ca):
            write(path, fleet.authority.certificate_pem, private=False)
        for role in GATEWAY:
            owner = account(_ACCOUNTS[role]) if role in _ACCOUNTS else None
            write(folder.key(role), keys[role], private=True, owner=owner)
            write(folder.certificate(role), certificates[role], private=False)
        if not folder.sources.exists():
            write(folder.sources, configs.SOURCES, private=False)
        fleet.save()
        write(folder.broker_config, configs.mosquitto(folder, register), private=False)
        write(folder.config, configs.coordinator(register, task), private=False)


@contextmanager
def opened(folder: Folder) -> Iterator["Fleet"]:
    """The fleet in a folder, which no other command can change meanwhile."""
    if not folder.register.exists():
        raise ConfigError(
            f"{folder.root} holds no fleet: give --config the coordinator.toml that "
            "`fleetfit init` wrote"
        )
    with folder.locked():
        try:
            key = read_text(folder.ca_key)
        except ConfigError as error:
            raise ConfigError(f"{error}; this needs the CA's key (try sudo)") from None
        try:
            authority = Authority.parse(key, read_text(folder.ca_certificate))
        except (ValueError, TypeError):
            raise ConfigError(
                f"{folder.ca_key} is not the key of {folder.ca_certificate}; restore a backup"
            ) from None
        yield Fleet(folder, Register.read(folder.register), authority)


class Fleet:
    """Each change is checked in full before anything is written."""

    def __init__(self, folder: Folder, register: Register, authority: Authority) -> None:
        self.folder, self.register, self.authority = folder, register, authority
        self._new_hashes: dict[str, str] = {}

    def enroll(
        self,
        names: Sequence[str],
        role: GuestRole,
        out: Path,
        read: Sequence[str] = (),
        write: Sequence[str] = (),
    ) -> dict[str, Path | None]:
        """Each name's bundle, or None for a member that was only granted more topics."""
        for topic in (*read, *write):
            access.require_own_topic(topic)
        members, active = self.register.members, self.register.active
        bundles: dict[str, Path | None] = {}
        contents: dict[str, dict[str, str]] = {}
        for name in dict.fromkeys(names):
            require_name(name)
            path = out / f"{name}.tar.gz"
            if name in active and not (read or write):
                raise ConfigError(
                    f"{name} is already enrolled; for new credentials, revoke it first"
                )
            if name not in members and path.exists():
                raise ConfigError(f"{path} exists; move it away, or choose another --out")
            if name not in active:
                contents[name] = self._admit(name, role)
            bundles[name] = path if name in contents else None
            member = members[name]
            member.read = sorted({*member.read, *read})
            member.write = sorted({*member.write, *write})
        self._save_with(contents, out, ".tar.gz")
        return bundles

    def revoke(self, names: Sequence[str]) -> None:
        for name in names:
            require_name(name)
            if name not in self.register.members:
                raise ConfigError(f"{name} was never enrolled in {self.folder.root}")
            member = self.register.members[name]
            if not member.revoked:
                member.revoked = True
                self.register.revoked_serials += member.serials
        self.save()

    def renew_nodes(self, names: Sequence[str], out: Path) -> dict[str, Path]:
        """New certificates for the keys that the nodes have, so that no secret travels again."""
        active = self.register.active
        for name in names:
            if name not in active or active[name].role != "node":
                raise ConfigError(f"{name} is not an enrolled node, so it has nothing to renew")
        contents = {name: self._node_certificates(name) for name in names}
        return self._save_with(contents, out, ".renewal.tar.gz")

    def renew_gateway(self, hosts: Sequence[str] = ()) -> None:
        """New certificates for the gateway. The broker answers to `hosts` and to its old names."""
        self.register.hosts = _hosts([*hosts, *self.register.hosts])
        certificates = {role: self.certify(role) for role in GATEWAY}
        self.save()
        for role, certificate in certificates.items():
            write(self.folder.certificate(role), certificate, private=False)

    def certify(self, name: str, identity: str | None = None) -> str:
        """A certificate for a member's key, noted so that it can be revoked."""
        member = self.register.members[name]
        assert member.public_key
        member.expires = expiry_from(datetime.now(UTC))
        hosts = self.register.hosts if member.role == "broker" else ()
        certificate, serial = self.authority.issue(
            identity or name, member.public_key, member.expires, hosts
        )
        member.serials.append(serial)
        return certificate

    def save(self) -> None:
        """Write the register, and the broker's files that follow from it."""
        folder, register = self.folder, self.register
        old_passwords = read_text(folder.passwords) if folder.passwords.exists() else ""
        files = {
            folder.revocations: self.authority.revocation_list(register.revoked_serials),
            folder.passwords: access.password_file(register, old_passwords, self._new_hashes),
            folder.acl: access.acl_file(register),
        }
        text = register.model_dump_json(indent=2, exclude_defaults=True)
        write(folder.register, text + "\n", private=False)
        for path, text in files.items():
            write(path, text, private=True, owner=account(_ACCOUNTS["broker"]))

    def _admit(self, name: str, role: GuestRole) -> dict[str, str]:
        """Add a member, and return the files of its bundle."""
        member = self.register.members[name] = Member(role=role)
        files = {"ca.crt": self.authority.certificate_pem}
        if role == "node":
            files["node.key"], member.public_key = new_key()
            files["agent.toml"] = configs.agent(self.register, name, read_text(self.folder.sources))
            return files | self._node_certificates(name)
        password, self._new_hashes[name] = access.new_password()
        return files | {"login.toml": configs.login(self.register, name, password)}

    def _node_certificates(self, node: str) -> dict[str, str]:
        return {
            "node.crt": self.certify(node),
            "check.crt": self.certify(node, check_identity(node)),
        }

    def _save_with(
        self, contents: dict[str, dict[str, str]], out: Path, suffix: str
    ) -> dict[str, Path]:
        """Write bundles and the register, or neither: what it does not list cannot be revoked."""
        written: dict[str, Path] = {}
        make_folder(out)
        try:
            for name, files in contents.items():
                write_bundle(out / f"{name}{suffix}", name, files)
                written[name] = out / f"{name}{suffix}"
            self.save()
        except BaseException:
            for path in written.values():
                path.unlink()
            raise
        return written


def _hosts(hosts: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(require_host(host) for host in hosts))
