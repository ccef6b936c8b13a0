"""The coordinator as a process: its logic joined to the broker, the disk and systemd."""

import time
from contextlib import closing

from broker_coordinator.config import CoordinatorConfig
from broker_coordinator.coordinator import Coordinator
from broker_coordinator.enrolment.expiry import expiry_warnings, revoked_nodes
from fleetfit_core.loop import Loop
from fleetfit_core.protocol.link import Link
from fleetfit_core.protocol.topics import Topics
from fleetfit_core.state import Store
from fleetfit_core.systemd import supervise

_CERTIFICATE_CHECK = 30  # seconds


def serve(config: CoordinatorConfig) -> None:
    """Run until SIGTERM or SIGINT."""
    with Loop() as loop, closing(Store(config.state_dir / "coordinator.db")) as store:
        loop.stop_on_signals()
        coordinator = Coordinator(config, Topics(config.fleet), store, time.monotonic())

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
