"""A bundle: the one private file that carries a member's credentials to its machine."""

import io
import os
import tarfile
import time
from pathlib import Path

from broker_coordinator.enrolment.folder import Owner, disk_error, write


def write_bundle(path: Path, name: str, files: dict[str, str]) -> None:
    """Write a .tar.gz that unpacks to a folder called `name`."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for filename, text in files.items():
            content = text.encode()
            entry = tarfile.TarInfo(f"{name}/{filename}")
            entry.size, entry.mode, entry.mtime = len(content), 0o600, int(time.time())
            archive.addfile(entry, io.BytesIO(content))
    try:
        write(path, packed.getvalue(), private=True, owner=_user_behind_sudo())
    except OSError as error:
        raise disk_error(error, path.parent) from None


def _user_behind_sudo() -> Owner | None:
    """They are the one who will copy the bundle, and could not read a private file of root's."""
    if os.geteuid() == 0 and "SUDO_UID" in os.environ:
        return int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", -1))
    return None
