"""The folder that `fleetfit init` makes: where each file is, and how one is written."""

import fcntl
import os
import pwd
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fleetfit_core.errors import ConfigError

Owner = tuple[int, int]  # user and group ids


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root = root.resolve()
        self.config = root / "coordinator.toml"
        self.sources = root / "sources.toml"
        self.register = root / "register.json"
        self.ca_certificate = root / "ca.crt"
        self.ca_key = root / "ca.key"
        # All that mosquitto needs is apart, so that a container can mount this alone.
        self.broker = root / "broker"
        self.broker_config = self.broker / "mosquitto.conf"
        self.broker_ca = self.broker / "ca.crt"
        self.revocations = self.broker / "crl.pem"
        self.acl = self.broker / "acl"
        self.passwords = self.broker / "passwords"

    def certificate(self, name: str) -> Path:
        """Of the broker, the coordinator or the operator."""
        return (self.broker if name == "broker" else self.root) / f"{name}.crt"

    def key(self, name: str) -> Path:
        return self.certificate(name).with_suffix(".key")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep two commands from losing each other's changes, and explain what the disk refuses."""
        try:
            descriptor = os.open(self.root, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
        except OSError as error:
            raise disk_error(error, self.root) from None

    def closed_to_mosquitto(self) -> Path | None:
        """A folder on the way here that mosquitto cannot enter once it has given up root."""
        if (mosquitto := account("mosquitto")) is None:
            return None
        for folder in (self.root, *self.root.parents):
            found = folder.stat()
            ids = {stat.S_IXUSR: found.st_uid == mosquitto[0], stat.S_IXOTH: True}
            ids[stat.S_IXGRP] = found.st_gid == mosquitto[1]
            if not any(applies and found.st_mode & bit for bit, applies in ids.items()):
                return folder
        return None


def disk_error(error: OSError, path: Path) -> ConfigError:
    hint = "; try again with sudo" if isinstance(error, PermissionError) else ""
    return ConfigError(f"cannot write in {path}: {error.strerror}{hint}")


def account(user: str) -> Owner | None:
    """The service account to give a file to, if there is one and we are root."""
    try:
        entry = pwd.getpwnam(user)
    except KeyError:
        return None
    return (entry.pw_uid, entry.pw_gid) if os.geteuid() == 0 else None


def make_folder(path: Path) -> None:
    """Make a folder that the services can enter, whatever the umask."""
    try:
        if not path.is_dir():
            make_folder(path.parent)
            path.mkdir()
            path.chmod(0o755)
    except OSError as error:
        raise disk_error(error, path) from None


def write(path: Path, content: str | bytes, *, private: bool, owner: Owner | None = None) -> None:
    """Replace a file so that a power cut leaves the old or the new, and a key is never exposed."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            if not private:
                os.fchmod(descriptor, 0o644)
            if owner:
                os.fchown(descriptor, *owner)
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
