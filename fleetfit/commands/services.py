"""The two long-running commands."""

import logging

from fleetfit.commands.options import AgentFile, CoordinatorFile
from fleetfit.terminal import log_to_stderr


def agent(config: AgentFile) -> None:
    """Run a node: sample, predict, and learn with the fleet."""
    from agent.config import AgentConfig
    from agent.service import serve
    from fleetfit_core.config import load

    log_to_stderr(logging.INFO)
    serve(load(AgentConfig, config))


def coordinator(config: CoordinatorFile) -> None:
    """Run the gateway: plan reuse, run the rounds, and deliver models."""
    from broker_coordinator.config import CoordinatorConfig
    from fleetfit_core.config import load

    settings = load(CoordinatorConfig, config)
    from broker_coordinator.service import serve  # slow, so a bad config is reported first

    log_to_stderr(logging.INFO)
    serve(settings)
