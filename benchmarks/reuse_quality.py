"""How many nodes the default rule spares, and how good their models are on rows that no step saw.

python -m benchmarks.reuse_quality [SEEDS]
"""

import sys

import numpy as np

from benchmarks import fleets
from benchmarks.reuse_scores import EXPERIMENTS, KERNELS, PAPERS_TEST, outcome
from fleetfit_core.learning.arrays import Bools
from fleetfit_core.learning.rows import Spec


def report(name: str, reused: Bools, good: Bools, test: str) -> None:
    print(
        f"{name:32} spared {reused.mean():6.1%}; "
        f"{good[reused].sum()} of {reused.sum()} reused models {test}",
        flush=True,
    )


def main(seeds: int) -> None:
    gnfuv = [fleets.gnfuv(number, seed) for seed in range(seeds) for number in EXPERIMENTS]
    for kernel in KERNELS:
        found = outcome(gnfuv, Spec("svr", kernel), **PAPERS_TEST)
        good = found.score >= 0.8 * found.own_score
        report(f"GNFUV, {kernel}, paper's test", found.reused, good, "reach 0.8 of own R²")
    for kernel in KERNELS:
        found = outcome(gnfuv, Spec("svr", kernel))
        good = found.error <= 1.25 * found.own_error
        report(f"GNFUV, {kernel}, defaults", found.reused, good, "within 1.25x of own RMSE")
    for kernel in KERNELS:
        bank = [fleets.bank(seed) for seed in range(max(1, seeds // 4))]
        found = outcome(bank, Spec("logistic", kernel))
        lost = found.error - found.own_error
        gain = -100 * lost[found.reused].mean()
        test = f"within 3 points of own balanced accuracy (mean {gain:+.1f})"
        report(f"bank, {kernel}, defaults", found.reused, lost <= 0.03, test)
    for name, fleet in (("KETI", fleets.keti()), ("FMI", fleets.fmi())):
        for kernel in KERNELS:
            found = outcome([fleet], Spec("svr", kernel))
            given, own = np.mean(found.error), np.mean(found.own_error)
            print(
                f"{f'{name}, {kernel}, by time':32} spared {found.reused.mean():6.1%}; "
                f"mean RMSE {given:.3f} against {own:.3f} alone ({given / own - 1:+.1%})",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
