"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

AgentFile = Annotated[Path, typer.Option("--config", "-c", help="The agent's TOML config.")]
CoordinatorFile = Annotated[
    Path, typer.Option("--config", "-c", help="The coordinator's TOML config.")
]
Node = Annotated[str, typer.Argument(help="A node's name.", metavar="NODE")]
