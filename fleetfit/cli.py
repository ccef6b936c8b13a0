"""The `fleetfit` command."""

import os
import sys
from typing import Annotated

import typer

from fleetfit.commands import check, enrol, observe, services, simulate, steer
from fleetfit.terminal import plain
from fleetfit_core.errors import FleetfitError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

for command in (
    simulate.simulate,
    services.agent,
    services.coordinator,
    check.check,
    observe.status,
    observe.export,
    steer.retrain,
    steer.rollback,
    steer.label,
    steer.forget,
    enrol.init,
    enrol.enroll,
    enrol.revoke,
    enrol.renew,
):
    # A label can be a negative number, which is no option.
    app.command(context_settings={"ignore_unknown_options": command is steer.label})(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("fleetfit"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A good model for every node of a sensor fleet, with little training and little traffic.

    Start with `fleetfit simulate`. Exit codes: 0 done, 1 failed, 2 wrong usage, 130 interrupted.
    """


def main() -> None:
    # The matrices here are small. A BLAS thread for each core would cost memory and gain nothing.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    try:
        app(prog_name="fleetfit")
    except FleetfitError as error:
        print(f"error: {plain(str(error))}", file=sys.stderr)
        sys.exit(1)
