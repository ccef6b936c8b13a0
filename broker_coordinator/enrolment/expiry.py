"""What the running coordinator learns from enrolment. None of it needs a private key."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from broker_coordinator.enrolment.folder import Folder
from broker_coordinator.enrolment.register import GATEWAY, Register
from fleetfit_core.config import Connection
from fleetfit_core.errors import ConfigError

NOTICE = timedelta(days=365)  # a boat may be in port only once a season

_NAMED = 5  # nodes in one warning


def expiry_warnings(config: Connection, now: datetime | None = None) -> list[str]:
    """A line for each kind of certificate that has expired or soon will. Never raises."""
    horizon = (now := now or datetime.now(UTC)) + NOTICE
    try:
        register = _register(config)
    except ConfigError as error:
        return [f"cannot tell when certificates expire: {error}"]
    if register is None:
        return [
            f"the certificate {path} {_when(expires, now)}; replace it"
            for path, expires in _own_certificates(config).items()
            if expires < horizon
        ]
    due = sorted(
        (member.expires, name)
        for name, member in register.active.items()
        if member.expires and member.expires < horizon
    )
    gateway = [expires for expires, name in due if name in GATEWAY]
    nodes = [(expires, name) for expires, name in due if name not in GATEWAY]
    warnings = [
        f"the certificate of {name} {_when(expires, now)}; run `fleetfit renew {name}`"
        for expires, name in nodes[:_NAMED]
    ]
    if len(nodes) > _NAMED:
        warnings.append(f"{len(nodes) - _NAMED} more nodes are due; run `fleetfit renew --all`")
    if gateway:
        when = _when(gateway[0], now)
        warnings.insert(0, f"the gateway's certificate {when}; run `fleetfit renew`")
    return warnings


def revoked_nodes(config: Connection) -> set[str]:
    """The nodes that are revoked and have not been enrolled afresh. Never raises."""
    try:
        register = _register(config)
    except ConfigError:
        return set()  # `expiry_warnings` reports it
    members = register.members if register else {}
    return {name for name, member in members.items() if member.revoked and member.role == "node"}


def _register(config: Connection) -> Register | None:
    """The register beside the CA's certificate. A CA of the user's own has none."""
    if config.security.ca_file is None:
        return None
    try:
        path = Folder(config.security.ca_file.parent).register
        return Register.read(path) if path.exists() else None
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename}: {error.strerror}") from None


def _own_certificates(config: Connection) -> dict[Path, datetime]:
    security, found = config.security, {}
    for path in filter(None, (security.ca_file, security.cert_file, security.cli_cert_file)):
        try:
            chain = x509.load_pem_x509_certificates(path.read_bytes())
        except (OSError, ValueError):
            continue  # connecting fails too, and says why
        # A file of several CAs serves until the last is gone; a client's own comes first.
        ends = [certificate.not_valid_after_utc for certificate in chain]
        found[path] = max(ends) if path == security.ca_file else ends[0]
    return found


def _when(expires: datetime, now: datetime) -> str:
    return f"{'expired' if expires < now else 'expires'} on {expires:%Y-%m-%d}"
