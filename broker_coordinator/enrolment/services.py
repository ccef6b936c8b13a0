"""Making a running gateway take up a change."""

import subprocess
from pathlib import Path
from typing import Literal

from broker_coordinator.enrolment.folder import Folder
from fleetfit_core.errors import ConfigError

INSTALLED = Path("/etc/fleetfit/gateway")  # the folder that the units in systemd/ use
_SYSTEMD = Path("/run/systemd/system")

BROKER, COORDINATOR = "fleetfit-broker.service", "fleetfit-coordinator.service"


def signal_units(
    folder: Folder, verb: Literal["reload-or-restart", "restart"], *units: str
) -> bool:
    """Whether systemd runs this fleet and has done it. Any other fleet is left to its user."""
    if folder.root != INSTALLED.resolve() or not _SYSTEMD.is_dir():
        return False
    command = ["systemctl", verb, *units]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        reason = done.stderr.strip().partition("\n")[0]
        raise ConfigError(
            f"the change is saved but not in force, as `{' '.join(command)}` failed: {reason}"
        )
    return True
