"""The agent as a process: its logic joined to sensors, broker, worker, disk and systemd."""

import ctypes
import logging
import platform
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from agent.config import AgentConfig
from agent.jobs import Finished
from agent.journal import BACKLOG
from agent.node import Agent
from agent.sources.sampler import Batch, Sampler
from agent.worker_process import WorkerProcess
from fleetfit_core.loop import Loop
from fleetfit_core.protocol.link import Link
from fleetfit_core.protocol.topics import Topics, file_name
from fleetfit_core.state import Store
from fleetfit_core.systemd import supervise

log = logging.getLogger(__name__)

_BATCHES_WAITING = 4
_TRIM_SECONDS = 5


def serve(config: AgentConfig) -> None:
    """Run until SIGTERM or SIGINT."""
    with ExitStack() as stack:
        loop = stack.enter_context(Loop())
        loop.stop_on_signals()
        path = config.state_dir / f"agent-{file_name(config.node)}.db"
        stack.enter_context(
            closing(Service(config, loop, stack.enter_context(closing(Store(path)))))
        )
        supervise(loop)
        if platform.libc_ver()[0] == "glibc":  # which otherwise keeps a cycle's freed arrays
            loop.every(_TRIM_SECONDS, partial(ctypes.CDLL(None).malloc_trim, 0))
        loop.run()


class Service:
    def __init__(self, config: AgentConfig, loop: Loop, store: Store) -> None:
        self._loop, self._topics = loop, Topics(config.fleet)
        self._room = threading.Semaphore(_BATCHES_WAITING)
        self._worker = WorkerProcess(lambda finished: loop.post(partial(self._finish, finished)))
        self.agent = Agent(config, self._topics, store, self._worker.submit, time.monotonic())
        cursors = dict(self.agent.intake.cursors)
        self._sampler = Sampler(config.sources, config.interval, cursors, self.deliver)
        self.agent.overhear(self._sampler.topics, self._sampler.message)
        self.link = Link(loop, config, self._topics.client_id(config.node), self.agent)
        self._sampler.start()

    def close(self) -> None:
        self.agent.save(time.monotonic())
        self.link.close()
        self._worker.close()
        self._sampler.stop()

    def deliver(self, batch: Batch) -> None:
        """Called on the sources' threads, which wait here when they run ahead of the loop."""
        self._room.acquire()
        self._loop.post(partial(self._take, batch))

    def _take(self, batch: Batch) -> None:
        self.agent.count_faults(
            batch.skipped, batch.first_skipped, batch.errors, batch.last_error, time.monotonic()
        )
        self.agent.read(batch.readings, time.monotonic(), batch.cursors)
        self.link.flush()
        self._when_drained(len(batch.readings) >= BACKLOG, self._room.release)

    def _when_drained(self, wait: bool, then: Callable[[], None]) -> None:
        # A file can wait its turn, so its backlog need not overflow the outbox on a live link.
        if wait and self.agent.online and self.agent.outbox.backlog > 0.25:
            self._loop.after(0.02, partial(self._when_drained, wait, then))
        else:
            then()

    def _finish(self, finished: Finished) -> None:
        self.agent.job_finished(finished, time.monotonic())
        self.link.flush()
