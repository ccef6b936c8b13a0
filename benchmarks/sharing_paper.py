"""Table I and Figure 4 of Abeysekara, Dong and Qin (2020), on splits that leak nothing.

python -m benchmarks.sharing_paper [--seeds 3] [--kernel linear] [--plot figure4.png]

As in the paper, 100 nodes lie at random on a map, and each is linked to its five nearest.
"""

import argparse
from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from benchmarks import fleets
from benchmarks import sharing_baselines as baselines
from benchmarks.fleets import Splits
from benchmarks.sharing import survey
from benchmarks.sharing_baselines import mean_error
from benchmarks.sharing_fleet import Surveyed
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.sharing.learner import Learner
from fleetfit_core.learning.sharing.records import Result, Round
from fleetfit_core.learning.sharing.run import Run
from fleetfit_core.learning.sharing.settings import SharingSettings

MODELS = ("global", "local", "mocha", "lasso")
# Each data set, with the paper's accuracies in the order of MODELS.
PAPER = {
    "UNSW-NB15": (fleets.unsw, (99.96, 82.17, 83.0, 100.0)),
    "gas": (fleets.gas, (56.53, 50.23, 50.85, 61.89)),
    "AReM": (fleets.arem, (75.32, 73.69, 73.93, 76.7)),
}
NOISES = (0.0, 0.2)  # the paper does not say how many labels it flipped

Curve = dict[int, float]  # accuracy after so many rounds


def trace(surveyed: Surveyed, run: Run, fleet: Splits) -> Curve:
    """Test accuracy of the weights that each round asks the nodes to score, and of the outcome."""
    models: dict[int, dict[str, Model]] = defaultdict(dict)

    def link(node: str, round: Round, learner: Learner) -> Result:
        if round.trials and (round.lasso or round.mocha):
            models[round.number][node] = run.setup.model(round.trials[0])
        return learner.answer(round)

    surveyed.finish(run, link=link)
    models[run.progress.rounds] = {node: outcome.model for node, outcome in run.outcomes.items()}
    return {number: 100 * (1 - mean_error(each, fleet)) for number, each in models.items()}


def experiment(fleet: Splits, kernel: str, seed: int) -> dict[str, Curve]:
    surveyed = survey(fleet, kernel, seed)
    scale = fleet_scale(list(surveyed.surveys.values()))
    curves = {
        "global": {0: 100 * (1 - baselines.pooled(fleet, surveyed.spec, scale).test)},
        "local": {0: 100 * (1 - baselines.local(fleet, surveyed.spec).test)},
    }
    places = np.random.default_rng(seed).uniform((-37.9, 144.9), (-37.7, 145.1), (len(fleet), 2))
    positions = dict(zip(fleet, map(tuple, places.tolist()), strict=True))
    for method in ("mocha", "lasso"):
        run = surveyed.start(method, SharingSettings(graph="position"), positions)
        curves[method] = trace(surveyed, run, fleet)
    return curves


def row(name: str, noise: float, runs: list[dict[str, Curve]]) -> str:
    cells = [name, f"{noise:.0%}"]
    for model, published in zip(MODELS, PAPER[name][1], strict=True):
        ends = [run[model][max(run[model])] for run in runs]
        cells.append(f"{np.mean(ends):.1f} ± {np.std(ends):.1f} ({published:.1f})")
    cells += [f"{np.mean([max(run[model]) for run in runs]):.0f}" for model in MODELS[2:]]
    return "| " + " | ".join(cells) + " |"


def plot(results: dict[tuple[str, float], list[dict[str, Curve]]], path: str) -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(len(NOISES), len(PAPER)).T.flat
    for axes, ((name, noise), runs) in zip(panels, results.items(), strict=True):
        for colour, model in enumerate(MODELS):
            curves = [run[model] for run in runs]
            rounds = np.arange(1, 1 + max(max(curve) for run in runs for curve in run.values()))
            mean = np.mean([np.interp(rounds, list(c), list(c.values())) for c in curves], axis=0)
            axes.plot(rounds, mean, f"C{colour}{'--' if colour < 2 else '-'}", label=model)
        axes.set(title=f"{name}, {noise:.0%} flipped", xlabel="rounds", ylabel="test accuracy (%)")
    figure.axes[0].legend()
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--kernel", choices=["linear", "rbf"], default="linear")
    parser.add_argument("--plot", default="figure4.png")
    options = parser.parse_args()
    print("Test accuracy (%): mean ± deviation over seeds, and the paper's in brackets.\n")
    print("| data | flipped |", " | ".join(MODELS), "| Mocha's rounds | lasso's rounds |")
    print("|---" * 8 + "|")
    results = {}
    for name, (load, _) in PAPER.items():
        for noise in NOISES:
            seeds = range(options.seeds)
            results[name, noise] = [experiment(load(s, noise), options.kernel, s) for s in seeds]
            print(row(name, noise, results[name, noise]), flush=True)
    plot(results, options.plot)


if __name__ == "__main__":
    main()
