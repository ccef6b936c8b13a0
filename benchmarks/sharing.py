"""Does `auto` match the better of tuned local and tuned pooled models, and at what cost?

python -m benchmarks.sharing [--fleets arem gas] [--kernels rbf] [--seed 0]
"""

import argparse
import time
from collections.abc import Callable

from benchmarks import fleets
from benchmarks import sharing_baselines as baselines
from benchmarks.fleets import Splits
from benchmarks.sharing_baselines import figure, mean_error
from benchmarks.sharing_fleet import Meter, Surveyed
from fleetfit_core.learning.rows import Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.protocol.codec import pack

FLEETS: dict[str, Callable[[int], Splits]] = {
    "arem": fleets.arem,
    "unsw": fleets.unsw,
    "gas": fleets.gas,
    "keti": lambda seed: fleets.keti(),
    "fmi": lambda seed: fleets.fmi(),
}


def survey(fleet: Splits, kernel: str, seed: int) -> Surveyed:
    rows = {node: train for node, (train, _) in fleet.items()}
    model = "svm" if next(iter(rows.values())).labels else "svr"
    return Surveyed.of(rows, Spec(model, kernel), seed)


def compare(fleet: Splits, kernel: str, seed: int) -> list[str]:
    began = time.process_time()
    surveyed = survey(fleet, kernel, seed)
    spec, incumbents = surveyed.spec, surveyed.reuse()
    reused = time.process_time()
    meter = Meter()
    run = surveyed.finish(surveyed.start(incumbents=incumbents), incumbents, meter)
    shared = time.process_time()

    before = {node: candidate.model for node, candidate in incumbents.items()}
    adopted = {node: outcome.model for node, outcome in run.outcomes.items() if outcome.adopt}
    auto = mean_error(before | adopted, fleet)
    local = baselines.local(fleet, spec)
    pooled = baselines.pooled(fleet, spec, fleet_scale(list(surveyed.surveys.values())))
    picked = min(local, pooled, key=lambda baseline: baseline.validation)
    allowed = picked.test + 0.01 if spec.classifies else picked.test * 1.03
    return [
        *(figure(each.test, spec) + "*" * (each is picked) for each in (local, pooled)),
        figure(mean_error(before, fleet), spec),
        figure(auto, spec),
        "yes" if auto <= allowed else "NO",
        f"{len(adopted)}/{len(fleet)}",
        str(run.progress.rounds),
        f"{(meter.bytes / len(fleet) + len(pack(run.setup))) / 1000:,.0f}",
        f"{local.seconds:.1f}",
        f"{reused - began:.1f} + {shared - reused:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", nargs="+", choices=FLEETS, default=list(FLEETS))
    parser.add_argument(
        "--kernels", nargs="+", choices=["rbf", "linear"], default=["rbf", "linear"]
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("Accuracy (%) or RMSE on test rows. * marks the baseline that validation picks.\n")
    print(
        "| fleet | kernel | local | pooled | after reuse | auto | matches | switched | rounds "
        "| kB a node | CPU s, local | CPU s, reuse + lasso |\n" + "|---" * 12 + "|"
    )
    for kernel in options.kernels:
        for name in options.fleets:
            cells = compare(FLEETS[name](options.seed), kernel, options.seed)
            print("|", " | ".join([name, kernel, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
