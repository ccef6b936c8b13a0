"""`fleetfit check`."""

from pathlib import Path
from typing import Annotated

import typer

from fleetfit.terminal import plain

_COLOURS = {"ok": typer.colors.GREEN, "note": typer.colors.YELLOW, "FAIL": typer.colors.RED}


def check(
    config: Annotated[
        Path, typer.Option("--config", "-c", help="An agent.toml or a coordinator.toml.")
    ],
    timeout: Annotated[
        float, typer.Option(min=0.1, max=3600, help="Seconds to wait for a sensor or the broker.")
    ] = 10,
) -> None:
    """Try a config: read each sensor once, and send a message through the broker and back."""
    from fleetfit.checkup import examine

    failed = False
    for verdict, subject, text in examine(config, timeout):
        mark = typer.style(f"{verdict:4}", fg=_COLOURS[verdict])
        typer.echo(f"{mark}  {plain(f'{subject}: {text}')}")
        failed |= verdict == "FAIL"
    raise typer.Exit(int(failed))
