"""`fleetfit init`, `enroll`, `revoke` and `renew`."""

import socket
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fleetfit.commands.options import CoordinatorFile


class Role(StrEnum):
    node = "node"
    reader = "reader"
    labeller = "labeller"
    device = "device"


Out = Annotated[Path, typer.Option(help="The folder to write bundles in.")]
Hosts = Annotated[
    list[str] | None,
    typer.Option(help="A name or IP address of the gateway; may be repeated. Nodes use the first."),
]


def init(
    folder: Annotated[Path, typer.Argument(help="Where to keep the fleet's files.")] = Path(),
    host: Hosts = None,
    features: Annotated[
        str | None, typer.Option(help="Channels to learn from, separated by commas.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The channel to predict; without one, only anomalies.")
    ] = None,
    model: Annotated[str, typer.Option(help="svr, svm or logistic.")] = "svr",
    fleet: Annotated[str, typer.Option(help="The fleet's name in topics.")] = "default",
    port: Annotated[
        int, typer.Option(min=1, max=65534, help="For certificates; the next is for passwords.")
    ] = 8883,
) -> None:
    """Make a fleet: its CA, and the broker's and the coordinator's certificates and configs.

    With neither --features nor --target, it predicts temperature from humidity.
    """
    from pydantic import ValidationError

    from broker_coordinator.enrolment.fleet import create
    from broker_coordinator.enrolment.folder import Folder
    from broker_coordinator.enrolment.register import Register
    from broker_coordinator.enrolment.services import BROKER, COORDINATOR, signal_units
    from fleetfit_core.config import explain
    from fleetfit_core.errors import ConfigError
    from fleetfit_core.protocol.task import Task

    if features is None:
        if target:
            raise ConfigError("--target needs --features: the channels to predict it from")
        features, target = "humidity", "temperature"
    channels = [name.strip() for name in features.split(",")]
    try:
        task = Task.model_validate({"features": channels, "target": target, "model": model})
        register = Register(fleet=fleet, hosts=host or _own_names(), port=port)
    except ValidationError as error:
        raise ConfigError(explain(error)) from None
    files = Folder(folder)
    create(files, register, task)

    aim = f"predict {target} from" if target else "watch for anomalies in"
    typer.echo(f"Made the fleet in {files.root}. It will {aim} {', '.join(channels)}.")
    typer.echo(f"Nodes will look for the broker at {register.hosts[0]}, port {port}.")
    if signal_units(files, "restart", BROKER, COORDINATOR):
        typer.echo("The broker and the coordinator are running. Next: fleetfit enroll NODE")
        return
    if closed := files.closed_to_mosquitto():
        typer.echo(f"Warning: mosquitto gives up root, and then cannot enter {closed}.", err=True)
    typer.echo(
        f"Next:\n  fleetfit enroll NODE --config {files.config}\n"
        f"  mosquitto -c {files.broker_config}\n"
        f"  fleetfit coordinator --config {files.config}"
    )


def enroll(
    names: Annotated[list[str], typer.Argument(help="Who joins.")],
    config: CoordinatorFile = Path("coordinator.toml"),
    out: Out = Path(),
    role: Annotated[
        Role,
        typer.Option(
            help="A reader sees results, a labeller sends labels, and a device has only the "
            "topics given below. These three get a password."
        ),
    ] = Role.node,
    read: Annotated[
        list[str] | None, typer.Option(help="A topic of your own that it may subscribe to.")
    ] = None,
    write: Annotated[
        list[str] | None, typer.Option(help="A topic of your own that it may publish on.")
    ] = None,
) -> None:
    """Let nodes join, with one bundle to copy to each; or grant a member more topics."""
    from broker_coordinator.enrolment.fleet import opened
    from broker_coordinator.enrolment.folder import Folder
    from broker_coordinator.enrolment.services import BROKER, signal_units

    files = Folder(config.parent)
    with opened(files) as fleet:
        bundles = fleet.enroll(names, role.value, out, read or (), write or ())
    for name, bundle in bundles.items():
        typer.echo(f"{name}: {bundle or 'granted'}")
    if any(bundles.values()):
        typer.echo("A bundle is a secret: copy it to its machine, then delete it here.")
        if role is Role.node:
            typer.echo("There, run: sudo deploy/install.sh node BUNDLE")
    if not signal_units(files, "reload-or-restart", BROKER):
        typer.echo("If the broker is running, send it SIGHUP, or it will ignore this change.")


def revoke(
    names: Annotated[list[str], typer.Argument(help="Who is shut out.")],
    config: CoordinatorFile = Path("coordinator.toml"),
) -> None:
    """Shut out a node or any other member. Its name can be enrolled afresh."""
    from broker_coordinator.enrolment.fleet import opened
    from broker_coordinator.enrolment.folder import Folder
    from broker_coordinator.enrolment.services import BROKER, signal_units

    files = Folder(config.parent)
    with opened(files) as fleet:
        fleet.revoke(names)
    typer.echo(f"Revoked {', '.join(names)}.")
    if not signal_units(files, "restart", BROKER):
        typer.echo("Now restart the broker: it reads the list of revocations only as it starts.")


def renew(
    nodes: Annotated[
        list[str] | None, typer.Argument(help="With none, the gateway's own certificates.")
    ] = None,
    config: CoordinatorFile = Path("coordinator.toml"),
    out: Out = Path(),
    every_node: Annotated[bool, typer.Option("--all", help="Renew every node.")] = False,
    host: Hosts = None,
) -> None:
    """Issue certificates for ten more years, or give the gateway another name."""
    from broker_coordinator.enrolment.fleet import opened
    from broker_coordinator.enrolment.folder import Folder
    from broker_coordinator.enrolment.services import BROKER, COORDINATOR, signal_units
    from fleetfit_core.errors import ConfigError

    files = Folder(config.parent)
    if not (nodes or every_node):
        with opened(files) as fleet:
            fleet.renew_gateway(host or ())
        typer.echo(f"Renewed the gateway's certificates, for {', '.join(fleet.register.hosts)}.")
        if not signal_units(files, "restart", BROKER, COORDINATOR):
            typer.echo("Now restart the broker and the coordinator.")
        return
    if host:
        raise ConfigError("--host is for the gateway's certificate; give it without any node")
    with opened(files) as fleet:
        enrolled = [name for name, member in fleet.register.active.items() if member.role == "node"]
        bundles = fleet.renew_nodes(nodes or enrolled, out)
    for name, bundle in bundles.items():
        typer.echo(f"{name}: {bundle}")
    typer.echo("Copy each to its node, and there run: sudo deploy/install.sh bundle BUNDLE")


def _own_names() -> list[str]:
    name = socket.gethostname().removesuffix(".local")
    names = [name, f"{name}.local"]
    # Raspberry Pi OS announces the .local name, which needs no help from the router.
    return names[::-1] if Path("/run/avahi-daemon/socket").exists() else names
