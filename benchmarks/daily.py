"""What one node sends and writes in a day of readings every ten seconds, under each policy.

The real logic and a real state file run on a made-up clock. Bytes sent count topics and payloads;
bytes written are those that the process hands to the kernel, SQLite's journal included.
"""

import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from fleetfit_core.state import Store
from tests.memory import MemoryFleet

INTERVAL, DAY = 10, 8640
POLICIES = [
    {},
    {"publish_interval": 300},
    {"deadband": 0.5},
    {"alerts_only": True},
    {"alerts_only": True, "heartbeat": 900},
]


def weather(seed: int) -> list[dict[str, float]]:
    rng = np.random.default_rng(seed)
    humidity = 55 + 15 * np.sin(np.arange(DAY) * 2 * np.pi / DAY) + rng.normal(0, 0.3, DAY)
    temperature = 38 - 0.3 * humidity + rng.normal(0, 0.2, DAY)
    return [
        {"x": round(x, 1), "y": round(y, 1)}
        for x, y in zip(humidity.tolist(), temperature.tolist(), strict=True)
    ]


def main() -> None:
    for policy in POLICIES:
        with tempfile.TemporaryDirectory() as folder, closing(MemoryFleet(nodes=policy)) as fleet:
            fleet.stores["pi"] = Store(path := Path(folder, "agent.db"))
            fleet.start_coordinator()
            fleet.start_agent("pi", weather(0), window=DAY)
            fleet.settle()
            fleet.sent.clear()
            before = psutil.Process().io_counters().write_chars
            for reading in weather(1):
                fleet.feed("pi", [reading])
                fleet.run(INTERVAL)
            written = psutil.Process().io_counters().write_chars - before
            sizes = [("/from/" in m.topic, len(m.topic) + len(m.payload)) for m in fleet.sent]
            up, down = (sum(size for own, size in sizes if own == way) for way in (True, False))
            print(
                f"{policy or 'defaults'}: sent {up / 1e3:,.0f} kB, received {down / 1e3:,.0f} kB, "
                f"wrote {written / 1e6:.0f} MB to a file of {path.stat().st_size / 1e6:.1f} MB"
            )


if __name__ == "__main__":
    main()
