"""How fast a file is read, and what sampling costs while a node idles.

Run with `python -m benchmarks.reading`. Times are CPU time.
"""

import csv
import random
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from agent.sources.file import File
from agent.sources.sampler import Sampler
from agent.sources.settings import SourceSettings
from agent.sources.simulated import Simulated
from fleetfit_core.tables.reader import TableReader, open_table

ROWS = 100_000
IDLE_SECONDS = 10
HEADER = "time,co2,humidity,light,pir,temperature\n"


def line(rng: random.Random) -> str:
    return "2024-03-01 10:00:00," + ",".join(f"{rng.uniform(0, 99):.2f}" for _ in range(5)) + "\n"


def rows_a_second(rows: Iterable[object]) -> float:
    started = time.process_time()
    return sum(1 for _ in rows) / (time.process_time() - started)


def share_of_a_core(source: SourceSettings, each_second: Callable[[], object]) -> float:
    sampler = Sampler([source], 1, {}, lambda batch: None)
    sampler.start()
    time.sleep(1)
    started = time.process_time()
    for _ in range(IDLE_SECONDS):
        each_second()
        time.sleep(1)
    sampler.stop()
    return (time.process_time() - started) / IDLE_SECONDS


def main() -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        path.write_text(HEADER + "".join(line(rng) for _ in range(ROWS)))
        with open_table(path) as file, path.open() as text:
            print(f"fleetfit's reader  {rows_a_second(TableReader(file)):9,.0f} rows a second")
            print(f"csv.DictReader     {rows_a_second(csv.DictReader(text)):9,.0f} rows a second")
        path.write_text(HEADER + "".join(line(rng) for _ in range(500)))
        with path.open("a", buffering=1) as log:
            share = share_of_a_core(File(kind="file", path=path), lambda: log.write(line(rng)))
        print(f"followed file      {share:9.2%} of a core at one reading a second")
    share = share_of_a_core(Simulated(kind="simulated"), lambda: None)
    print(f"polled sensor      {share:9.2%} of a core at one reading a second")


if __name__ == "__main__":
    main()
