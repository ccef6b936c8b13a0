"""What it costs the survivors when a fifth of the nodes die and a tenth of the messages are lost.

python -m benchmarks.sharing_faults [--fleets arem gas] [--kernel rbf] [--seeds 1]
"""

import argparse
from itertools import product
from typing import Literal

import numpy as np

from benchmarks.fleets import Splits
from benchmarks.sharing import FLEETS, survey
from benchmarks.sharing_baselines import figure, mean_error
from benchmarks.sharing_fleet import BadLink, Surveyed


def trial(
    fleet: Splits, surveyed: Surveyed, method: Literal["lasso", "mocha"]
) -> list[tuple[float, int]]:
    """The survivors' error and the rounds: of a clean run, and with deaths early and halfway."""
    rng = np.random.default_rng(surveyed.seed)
    killed = set(rng.choice(list(fleet), len(fleet) // 5, replace=False).tolist())
    runs = [surveyed.finish(surveyed.start(method))]
    for at in (3, runs[0].progress.rounds // 2):
        runs.append(surveyed.finish(surveyed.start(method), link=BadLink(killed, at, 0.1, rng)))
    found = []
    for run in runs:
        models = {node: each.model for node, each in run.outcomes.items() if node not in killed}
        found.append((mean_error(models, fleet), run.progress.rounds))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", nargs="+", choices=FLEETS, default=list(FLEETS))
    parser.add_argument("--kernel", choices=["rbf", "linear"], default="rbf")
    parser.add_argument("--methods", nargs="+", choices=["lasso", "mocha"], default=["lasso"])
    parser.add_argument("--seeds", type=int, default=1, help="how many to average")
    options = parser.parse_args()
    print("The survivors' accuracy (%) or RMSE on test rows, with the run's rounds in brackets.\n")
    print("| fleet | method | clean | killed at round 3 | killed halfway |\n" + "|---" * 5 + "|")
    for name, method in product(options.fleets, options.methods):
        trials = []
        for seed in range(options.seeds):
            fleet = FLEETS[name](seed)
            surveyed = survey(fleet, options.kernel, seed)
            trials.append(trial(fleet, surveyed, method))
        cells = (f"{figure(e, surveyed.spec)} ({n:.0f})" for e, n in np.mean(trials, axis=0))
        print("|", " | ".join([name, method, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
