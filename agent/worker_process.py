"""Starting the worker when there is a job, and letting it go when there is none."""

import logging
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from agent.frames import read_frame, write_frame
from agent.jobs import Finished, Job
from fleetfit_core.protocol.codec import pack, unpack
from fleetfit_core.protocol.work import Failed

log = logging.getLogger(__name__)

IDLE_SECONDS = 20  # long enough to span the steps of a cycle
_JOB_SECONDS = 1800  # after which the worker is taken to hang
_ATTEMPTS = 2


class WorkerProcess:
    """Runs jobs one at a time, and calls `finished` from its own thread."""

    def __init__(self, finished: Callable[[Finished], None]) -> None:
        self._finished = finished
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        threading.Thread(target=self._serve, name="worker", daemon=True).start()

    def submit(self, job: Job) -> None:
        self._jobs.put(job)

    def close(self) -> None:
        self._closed = True
        if process := self._process:
            process.kill()
            process.wait()

    def _serve(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=IDLE_SECONDS if self._process else None)
            except queue.Empty:
                self._reap()
            else:
                self._finished(self._run(pack(job)))
                del job

    def _run(self, job: bytes) -> Finished:
        reason = "the agent is stopping"
        for _ in range(_ATTEMPTS):
            if self._closed:
                break
            try:
                if frame := self._exchange(job):
                    return unpack(Finished, frame)
                reason = f"the worker ended with status {self._reap()}"
            except OSError as error:
                self._reap()
                reason = f"the worker could not be run: {error.strerror}"
            if not self._closed:
                log.warning("%s", reason)
        return Finished(answer=Failed(reason=reason))

    def _exchange(self, job: bytes) -> bytes | None:
        if not self._process:
            # -P: a folder named "agent" in the working directory must not shadow the package.
            command = [sys.executable, "-P", "-m", "agent.worker"]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        hung = threading.Timer(_JOB_SECONDS, self._process.kill)
        hung.daemon = True
        hung.start()
        try:
            write_frame(self._process.stdin, job)
            return read_frame(self._process.stdout)
        finally:
            hung.cancel()

    def _reap(self) -> int | None:
        process, self._process = self._process, None
        if not process:
            return None
        with suppress(OSError), process:  # leaving the block closes its input, which ends it
            pass
        return process.wait()
