"""CPU time of whole commands: start-up, and reuse on GNFUV beside a grid search on every node."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.fleets import data_folder
from tests.brokers import Mosquitto
from tests.memory import line
from tests.processes import FLEETFIT
from tests.system.deployment import Deployment

GRID_SEARCH = """
import sys, time
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVR
from benchmarks import fleets
from fleetfit_core.learning.svm.published_grid import C_VALUES, EPSILONS

fleet = fleets.gnfuv(int(sys.argv[1]))
began = time.process_time()
for train, _ in fleet.values():
    GridSearchCV(SVR(), {"C": C_VALUES, "epsilon": EPSILONS}).fit(train.X, train.y)
print(time.process_time() - began)
"""


def cpu(*command: object) -> tuple[float, str]:
    """The seconds of a command and its children, and what it printed."""
    before = os.times()
    run = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True)
    return sum(os.times()[2:4]) - sum(before[2:4]), run.stdout


def start_up(folder: Path) -> None:
    with Mosquitto(folder) as broker, Deployment(folder, broker.url) as fleet:
        fleet.agent("pi", line(100))
        config = fleet.coordinator().config
        fleet.settle()
        for arguments in (["--help"], ["status", "--config", config]):
            print(f"fleetfit {arguments[0]}: {cpu(*FLEETFIT, *arguments)[0]:.2f} s")
    print(f"import sklearn.svm: {cpu(sys.executable, '-c', 'import sklearn.svm')[0]:.2f} s")


def reuse(folder: Path) -> None:
    task = "--features", "humidity", "--target", "temperature", "--strategy", "reuse"
    table = []
    for number in (1, 2, 3):
        data = data_folder() / "gnfuv" / f"experiment_{number}"
        ours, _ = cpu(*FLEETFIT, "simulate", data, *task, "--out", folder)
        theirs, printed = cpu(sys.executable, "-c", GRID_SEARCH, number)
        cycle = json.loads((folder / "result.json").read_text())["cpu"]
        table.append([[cycle, float(printed)], [ours, theirs]])
    names = "after imports", "whole process"
    for name, (ours, theirs) in zip(names, np.sum(table, axis=0), strict=True):
        times = f"simulate {ours:.2f} s, GridSearchCV {theirs:.1f} s"
        print(f"GNFUV, {name}: {times}: {theirs / ours:.1f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        start_up(Path(name))
        reuse(Path(name))
