"""The commands that change what a running fleet does."""

from pathlib import Path
from typing import Annotated

import typer

from fleetfit.commands.options import CoordinatorFile, Node
from fleetfit.terminal import plain


def retrain(
    config: CoordinatorFile,
    node: Annotated[str | None, typer.Argument(help="One node; by default, all.")] = None,
) -> None:
    """Run a cycle now. A node still switches only to a model that validates as well."""
    _order(config, "retrain", node)


def rollback(
    node: Node,
    config: CoordinatorFile,
    release: Annotated[
        bool, typer.Option("--release", help="Let the node take new models again.")
    ] = False,
) -> None:
    """Put a node back on its previous model, and hold it there until released."""
    _order(config, "release" if release else "rollback", node)


def forget(node: Node, config: CoordinatorFile) -> None:
    """Remove a retired node from the roster. To lock one out, use `revoke`."""
    _order(config, "forget", node)


def label(
    node: Node,
    value: Annotated[str, typer.Argument(help="The class or number that the target had.")],
    config: CoordinatorFile,
    seconds: Annotated[float | None, typer.Option(help="Label the last SECONDS.")] = None,
    ago: Annotated[float, typer.Option(help="End that span this many seconds ago.")] = 0,
    first: Annotated[int | None, typer.Option(help="Or label from this reading number,")] = None,
    last: Annotated[int | None, typer.Option(help="up to and including this one.")] = None,
) -> None:
    """Give a span of a node's readings their target value."""
    from fleetfit.remote import Remote

    with Remote(config) as remote:
        answer = remote.label(node, value=value, seconds=seconds, ago=ago, first=first, last=last)
    replaced = f", of which {answer.replaced:,} had a target already" if answer.replaced else ""
    print(f"Labelled {answer.readings:,} readings{replaced}.")


def _order(config: Path, kind: str, node: str | None) -> None:
    from fleetfit.remote import Remote

    with Remote(config) as remote:
        print(plain(remote.ask(kind, node).text or ""))
