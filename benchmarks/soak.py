"""A million readings and 200 cycles through real processes: does anything keep growing?"""

import tempfile
from pathlib import Path

import psutil

from fleetfit.remote import Remote
from tests.brokers import Mosquitto
from tests.memory import line
from tests.system.deployment import Deployment

CYCLES, READINGS = 200, 1_000_000
WINDOW = 1000


def main() -> None:
    batch = READINGS // CYCLES
    with (
        tempfile.TemporaryDirectory() as name,
        Mosquitto(folder := Path(name)) as broker,
        Deployment(folder, broker.url) as fleet,
    ):
        for node in "ab":
            fleet.agent(node, line(WINDOW), f"window = {WINDOW}")
        config = fleet.coordinator("[nodes]\nheartbeat = 1\n[timing]\nflush_interval = 1").config
        fleet.settle()
        for turn in range(1, CYCLES + 1):
            # The law keeps moving a little, so that models are really replaced.
            fleet.append("a", line(batch, offset=turn / 20, seed=turn))
            rows = WINDOW + turn * batch
            done = fleet.wait(
                lambda v, n=rows: v.nodes["a"].rows == n and not v.busy, "readings"
            ).cycles
            with Remote(config) as remote:
                remote.ask("retrain")
            cycles = fleet.wait(lambda v, n=done: v.cycles > n, "a cycle").cycles
            if turn % 40 == 0 or turn == 10:
                print(f"{turn * batch:,} readings, {cycles} cycles")
                for service, state in [("a", "agent-a.db"), ("coordinator", "coordinator.db")]:
                    process = psutil.Process(fleet.services[service].process.pid)
                    print(
                        f"  {state}: {process.memory_info().rss / 1e6:.1f} MB resident, "
                        f"{process.num_threads()} threads, {process.num_fds()} descriptors, "
                        f"{(folder / 'state' / state).stat().st_size / 1e3:,.0f} kB on disk",
                        flush=True,
                    )
        node = fleet.view().nodes["a"]
        print(
            f"Outputs dropped by the node: {node.dropped}; missed by the coordinator: {node.missed}"
        )


if __name__ == "__main__":
    main()
