"""The coordinator as a process: its logic joined to the broker, the disk and systemd."""

import logging
import time
from contextlib import ExitStack, closing

from broker_coordinator.config import CoordinatorConfig
from broker_coordinator.coordinator import Coordinator
from broker_coordinator.dashboard.server import dashboard
from broker_coordinator.enrolment.expiry import expiry_warnings, revoked_nodes
from broker_coordinator.home_assistant import DiscoverableCoordinator
from fleetfit_core.loop import Loop
from fleetfit_core.protocol.link import Link
from fleetfit_core.protocol.topics import Topics
from fleetfit_core.state import Store
from fleetfit_core.systemd import supervise

log = logging.getLogger(__name__)

_CERTIFICATE_CHECK = 30  # seconds


def serve(config: CoordinatorConfig) -> None:
    """Run until SIGTERM or SIGINT."""
    with (
        Loop() as loop,
        closing(Store(config.state_dir / "coordinator.db")) as store,
        ExitStack() as web,
    ):
        loop.stop_on_signals()
        kind = DiscoverableCoordinator if config.home_assistant else Coordinator
        coordinator = kind(config, Topics(config.fleet), store, time.monotonic())
        if config.dashboard.enabled:
            page = dashboard(loop, coordinator, config.dashboard, f"Fleet {config.fleet}")
            log.info("the dashboard is at %s", web.enter_context(page))

        def check_certificates() -> None:
            coordinator.notices = expiry_warnings(config)
            for node in revoked_nodes(config) & coordinator.roster.members.keys():
                coordinator.forget(node, time.monotonic())

        check_certificates()
        loop.every(_CERTIFICATE_CHECK, check_certificates)
        # The id is new at each start, so that two coordinators hear each other instead of evicting.
        with closing(Link(loop, config, f"fleetfit-coordinator-{coordinator.run}", coordinator)):
            supervise(loop)
            loop.run()
        coordinator.save(time.monotonic())
