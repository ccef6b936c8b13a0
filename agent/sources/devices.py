"""What the kernel's sensor interfaces share: finding a device, and reading an attribute."""

import errno
import grp
from collections.abc import Mapping
from contextlib import suppress
from math import isnan
from pathlib import Path

from fleetfit_core.errors import SourceError
from fleetfit_core.readings import number
from fleetfit_core.tables.row import excerpt

_HINTS = {
    errno.EIO: "the sensor sent a bad frame",
    errno.ETIMEDOUT: "the sensor did not answer; check its wiring",
}


def explain(path: Path, error: OSError) -> str:
    if error.errno not in (errno.EACCES, errno.EPERM):
        return f"cannot read {path}: {_HINTS.get(error.errno or 0) or error.strerror or error}"
    advice = "let the agent's user read it"
    with suppress(OSError, KeyError):
        if group := path.stat().st_gid:
            advice = f"add the agent's user to the group {grp.getgrgid(group).gr_name!r}"
    return f"no permission to read {path}; {advice}"


def read_text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError as error:
        raise SourceError(explain(path, error)) from error


def read_number(path: Path) -> float:
    text = read_text(path)
    if isnan(value := number(text)):
        raise SourceError(f"{path} holds {excerpt(text)}, not a number")
    return value


def find_named(root: Path, pattern: str, wanted: str | None, advice: str) -> Path:
    """A device's folder by its name or its bus address, as its number changes between boots."""
    devices = {
        folder: (read_text(folder / "name"), _address(folder))
        for folder in sorted(root.glob(pattern))
        if (folder / "name").exists()
    }
    return choose(root, devices, wanted, advice)


def choose(
    root: Path, devices: Mapping[Path, tuple[str, ...]], wanted: str | None, advice: str
) -> Path:
    """The one device that has `wanted` among its names, or the only one there is."""
    if not devices:
        raise SourceError(f"there is no sensor in {root}; {advice}")
    # The device tree adds the pin to a name, as in dht11@4.
    matches = [
        folder
        for folder, names in devices.items()
        if wanted is None or wanted in (*names, names[0].partition("@")[0])
    ]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(" or ".join(filter(None, names)) for names in devices.values())
    found = "several sensors" if matches else f"no sensor {wanted!r}"
    raise SourceError(f"{root} has {found}; set device to one of: {listed}")


def _address(folder: Path) -> str:
    if (folder / "device").exists():
        return (folder / "device").resolve().name
    return folder.resolve().parent.name if folder.is_symlink() else ""
