"""The commands that read from a running fleet."""

from pathlib import Path
from typing import Annotated

import typer

from fleetfit.commands.options import CoordinatorFile

_UNWELL = 3  # an exit code


def status(
    config: CoordinatorFile,
    node: Annotated[str | None, typer.Argument(help="One node, in detail.", metavar="NODE")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON; with --watch, one line each time.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Ask again every two seconds, until Ctrl-C.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help=f"Exit with {_UNWELL} if anything needs attention.")
    ] = False,
) -> None:
    """Show every node, its model, and what the coordinator is waiting for.

    Exits with 0 when the coordinator answers, and with 1 when it does not.
    """
    if watch and check:
        raise typer.BadParameter("--watch never ends, so it has no exit code", param_hint="--check")
    from fleetfit import status

    if watch:
        status.watch(config, node, as_json)
    elif not status.show(config, node, as_json) and check:
        raise typer.Exit(_UNWELL)


def export(
    config: CoordinatorFile,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The folder to write.")],
    nodes: Annotated[
        list[str] | None, typer.Argument(help="By default, all.", metavar="NODE")
    ] = None,
) -> None:
    """Write the nodes' models as ONNX, and their history as CSV."""
    from fleetfit.export import export_fleet

    export_fleet(config, nodes or [], out)
