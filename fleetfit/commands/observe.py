"""The commands that read from a running fleet."""

from pathlib import Path
from typing import Annotated

import typer

from fleetfit.commands.options import CoordinatorFile


def status(
    config: CoordinatorFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show every node, its model, and what the coordinator is waiting for."""
    from fleetfit.remote import Remote

    with Remote(config) as remote:
        view = remote.ask("status").view
    assert view
    print(view.model_dump_json(indent=2) if as_json else view)


def export(config: CoordinatorFile, out: Path) -> None:
    """Write the nodes' models and their history to a folder."""
