"""`fleetfit simulate` with its defaults over mosquitto, as nodes and then rows grow tenfold."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.processes import FLEETFIT

SIZES = [(100, 300), (1000, 300), (20, 700), (20, 7000)]  # nodes, and rows on each


def write_fleet(path: Path, nodes: int, rows: int, seed: int) -> None:
    """Five climates, each with a law of its own, and a small offset on each node."""
    rng = np.random.default_rng(seed)
    laws = rng.normal(size=(5, 2, 3))
    with path.open("w") as file:
        file.write("node,a,b,c,y\n")
        for node in range(nodes):
            slope, bend = laws[node % len(laws)]
            X = rng.normal(node % len(laws) / 2, 1, (rows, 3))
            y = X @ slope + np.sin(X @ bend) + rng.normal(rng.normal(0, 0.1), 0.3, rows)
            np.savetxt(file, np.column_stack([X, y]), fmt=f"pi{node},%.3f,%.3f,%.3f,%.3f")


def measure(nodes: int, rows: int, seed: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name:
        write_fleet(data := Path(name, "fleet.csv"), nodes, rows, seed)
        options = ["--node-column", "node", "--target", "y", "--out", name]
        started = time.perf_counter()
        process = subprocess.Popen(
            [*FLEETFIT, "simulate", data, *options], stdout=subprocess.DEVNULL
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds, megabytes = time.perf_counter() - started, usage.ru_maxrss / 1e3
        result = json.loads(Path(name, "result.json").read_text())
    scores = np.mean(
        [[n[k]["rmse"] for k in ("held_out", "alone")] for n in result["nodes"].values()], axis=0
    )
    gateway = sum(cost["coordinator_cpu"] for cost in result["costs"].values())
    print(
        f"{nodes:,} nodes of {rows:,} rows: {seconds:.1f} s, {megabytes:.0f} MB, "
        f"{result['rounds']} rounds, {gateway:.1f} s of the coordinator's CPU; "
        f"RMSE {scores[0]:.3f}, alone {scores[1]:.3f}"
    )
    steps = (
        f"{step} {cost['bytes_up'] / nodes / 1e3:.1f}/{cost['bytes_down'] / nodes / 1e3:.1f}"
        for step, cost in result["costs"].items()
    )
    print("  kB a node, up/down:", ", ".join(steps), flush=True)
    return seconds, megabytes


def main() -> None:
    seed = int(sys.argv[1]) if sys.argv[1:] else secrets.randbelow(1000)
    print(f"Seed {seed}, which gives every size the same laws")
    few, many, short, long = (np.array(measure(*size, seed)) for size in SIZES)
    for what, (seconds, memory) in {"nodes": many / few, "rows": long / short}.items():
        print(f"Ten times the {what}: {seconds:.1f} times the time, {memory:.1f} times the memory")


if __name__ == "__main__":
    main()
