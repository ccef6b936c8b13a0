"""The `simulate` command's options."""

import logging
import signal
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fleetfit.terminal import log_to_stderr
from fleetfit_core import limits

Model = StrEnum("Model", "svr svm logistic")
Kernel = StrEnum("Kernel", "rbf linear")
Strategy = StrEnum("Strategy", "auto reuse lasso mocha local")
Rule = StrEnum("Rule", "auto published")
Graph = StrEnum("Graph", "mmd position")


def simulate(
    data: Annotated[
        Path | None,
        typer.Argument(
            help="A folder with one file for each node, or one file with --node-column. "
            "Leave it out for a synthetic fleet."
        ),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COL", help="What to predict. None: find anomalies.")
    ] = None,
    features: Annotated[
        str | None, typer.Option(metavar="A,B", help="By default, every measured column.")
    ] = None,
    node_column: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that names each row's node.")
    ] = None,
    model: Annotated[
        Model | None, typer.Option(help="By default svr, or svm for a target that is text.")
    ] = None,
    kernel: Annotated[
        Kernel | None, typer.Option(help="By default rbf, or linear for logistic.")
    ] = None,
    strategy: Annotated[Strategy, typer.Option(help="auto is reuse, then lasso.")] = Strategy.auto,
    tolerance: Annotated[
        float, typer.Option(help="The extra error that a node accepts in a reused model.")
    ] = 0.1,
    rule: Annotated[
        Rule, typer.Option(help="How reuse is planned: ours, or the paper's.")
    ] = Rule.auto,
    graph: Annotated[Graph, typer.Option(help="What makes nodes neighbours.")] = Graph.mmd,
    holdout: Annotated[
        float, typer.Option(help="The share of each node's last rows kept for scoring.")
    ] = 0.3,
    window: Annotated[
        int, typer.Option(min=50, max=limits.WINDOW_ROWS, help="The most rows a node learns from.")
    ] = 5000,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    broker: Annotated[
        str | None, typer.Option(metavar="URL", help="By default, a private one on loopback.")
    ] = None,
    allow_plaintext: Annotated[
        bool, typer.Option("--allow-plaintext", help="Allow an mqtt:// broker on another machine.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write models, report and result here.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Then keep streaming readings, and serve the dashboard.")
    ] = False,
) -> None:
    """Run a whole fleet on this machine, over a real broker, and score its models."""
    from fleetfit.simulation.scenario import Options, prepare

    # So that the broker is stopped on the way out, as it is after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log_to_stderr(logging.ERROR)
    options = Options(
        data=data,
        target=target,
        features=[name for name in (features or "").split(",") if name.strip()],
        node_column=node_column,
        model=model and model.value,
        kernel=kernel and kernel.value,
        strategy=strategy.value,
        tolerance=tolerance,
        rule=rule.value,
        graph=graph.value,
        holdout=holdout,
        window=window,
        seed=seed,
    )
    scenario = prepare(options)
    from fleetfit.simulation.run import run  # slow, so bad input is reported first

    run(scenario, broker, allow_plaintext, out, live)
