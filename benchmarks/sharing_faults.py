"""What it costs the survivors when a fifth of the nodes die and a tenth of the messages are lost.

python -m benchmarks.sharing_faults [--fleets arem gas] [--kernel rbf] [--seed 0]
"""

import argparse

import numpy as np

from benchmarks.sharing import FLEETS, survey
from benchmarks.sharing_baselines import figure, mean_error
from benchmarks.sharing_fleet import BadLink


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", nargs="+", choices=FLEETS, default=list(FLEETS))
    parser.add_argument("--kernel", choices=["rbf", "linear"], default="rbf")
    parser.add_argument("--methods", nargs="+", choices=["lasso", "mocha"], default=["lasso"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("The survivors' accuracy (%) or RMSE on test rows, with the run's rounds in brackets.\n")
    print("| fleet | method | clean | killed at round 3 | killed halfway |\n" + "|---" * 5 + "|")
    for name in options.fleets:
        fleet = FLEETS[name](options.seed)
        surveyed = survey(fleet, options.kernel, options.seed)
        rng = np.random.default_rng(options.seed)
        killed = set(rng.choice(list(fleet), len(fleet) // 5, replace=False).tolist())
        for method in options.methods:
            runs = [surveyed.finish(surveyed.start(method))]
            for at in (3, runs[0].progress.rounds // 2):
                link = BadLink(killed, at, 0.1, rng)
                runs.append(surveyed.finish(surveyed.start(method), link=link))
            cells = [name, method]
            for run in runs:
                models = {n: each.model for n, each in run.outcomes.items() if n not in killed}
                score = figure(mean_error(models, fleet), surveyed.spec)
                cells.append(f"{score} ({run.progress.rounds})")
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
