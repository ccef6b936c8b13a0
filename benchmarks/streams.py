"""Anomaly flags, intervals and drift alerts on replayed streams, with default settings.

One node starts with no readings, and runs the real logic on a made-up clock.
"""

import json
import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from fleetfit.datasets import load_fleet
from fleetfit_core.readings import Reading
from tests.memory import MemoryFleet, line

BATCH = 5  # readings between looks at the network
DAY = 8640  # readings


def replay(
    name: str, readings: Sequence[Reading], features: list[str], target: str | None, skip: int = 0
) -> None:
    """Print what the node said about its readings from number `skip` on, at one every 10 s."""
    with closing(MemoryFleet(task={"features": features, "target": target})) as fleet:
        for party in (fleet.start_coordinator(), fleet.start_agent("pi")):
            party.pace = 5
        for first in range(0, len(readings), BATCH):
            fleet.feed("pi", readings[first : first + BATCH])
            fleet.run(10 * BATCH)
    outputs, alerts = (
        [said for said in map(json.loads, fleet.payloads(leaf)) if said["reading"] >= skip]
        for leaf in ("/prediction", "/alert")
    )
    covered = [p["low"] <= p["actual"] <= p["high"] for p in outputs if p["low"] is not None]
    flagged = np.mean([p["anomaly"] for p in outputs])
    kinds = Counter(alert["kind"] for alert in alerts)
    print(
        f"{name}: {len(outputs):,} readings, {flagged:.1%} flagged, "
        + (f"intervals cover {np.mean(covered):.1%}, " if covered else "")
        + f"{kinds['drift']} drift and {kinds['stuck']} stuck alerts",
        flush=True,
    )


def main() -> None:
    logging.disable(logging.WARNING)
    replay("steady, independent", line(11_000), ["x"], "y", skip=1000)
    hour, noise = np.arange(6 * DAY) * 2 * np.pi / DAY, np.random.default_rng(0).normal
    x = np.round(55 + 15 * np.sin(hour) + noise(0, 0.5, len(hour)), 1).tolist()
    y = np.round(20 - 4 * np.sin(hour - 0.4) + noise(0, 0.1, len(hour)), 1).tolist()
    daily: list[Reading] = [{"x": a, "y": b} for a, b in zip(x, y, strict=True)]
    replay("a daily cycle, days 4 to 6", daily, ["x"], "y", skip=3 * DAY)
    data, features = Path(os.environ["FLEETFIT_DATA"]), ["co2", "light", "temperature"]
    boats = load_fleet(data / "gnfuv" / "experiment_1", target="temperature", features=["humidity"])
    for name, node in boats.nodes.items():
        replay(f"GNFUV {name}", node.readings, ["humidity"], "temperature")
    rooms = load_fleet(data / "keti", target="humidity", features=features)
    for name, node in list(rooms.nodes.items())[5::10]:
        replay(f"KETI {name}", node.readings, features, "humidity")
        replay(f"KETI {name}, no target", node.readings, features, None)


if __name__ == "__main__":
    main()
