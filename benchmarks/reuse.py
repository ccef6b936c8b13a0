"""Tables 3 to 7 of the reuse paper: its figures, its rule as we run it, and the default rule.

    python -m benchmarks.reuse [SAMPLES] [--unsigned]

The protocol is the published runs': outliers dropped, samples of one size, scores on the training
rows, and precision averaged over the pairs of a sample and then over samples. To keep it to
minutes, Table 2's grid is searched on a node's first sample and that point fitted on the others.
"""

import argparse
from collections import defaultdict
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from sklearn.svm import OneClassSVM
from threadpoolctl import threadpool_limits

from benchmarks import fleets
from benchmarks.reuse_scores import KERNELS, PAPERS_TEST, reuse, score
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.folds import Folds
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.reuse import published
from fleetfit_core.learning.reuse.settings import Kernel
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.svm import published_grid

MARGIN = 0.05
COLUMNS = ("MMD", "OCSVM strict", "OCSVM", "0.6 strict", "0.6", "0.8 strict", "0.8", "speedup")


class Case(NamedTuple):
    """A row of Table 1. Experiment 0 is the bank data."""

    experiment: int
    form: str
    similar: tuple[str, ...]
    kernel: Kernel
    bandwidth: float


# The paper's figures for `COLUMNS`; None where it gives none.
PAPER = {
    Case(1, "original", ("pi2", "pi4"), "rbf", 10):
        (1, 1, 1, 1, 1, 1, 1, 0.26),
    Case(2, "original", ("pi3", "pi5"), "rbf", 100):
        (None, 0.94, 0.95, 0.89, 0.9, 0.46, 0.47, 0.28),
    Case(3, "original", ("pi2", "pi4"), "rbf", 5):
        (None, 0.38, 0.98, 0.38, 0.98, 0.38, 0.98, 0.23),
    Case(1, "standardised", ("pi2", "pi3", "pi4"), "rbf", 0.5):
        (1, 0.39, 0.8, 0.39, 0.8, 0.39, 0.8, 0.23),
    Case(2, "standardised", ("pi2", "pi3", "pi5"), "rbf", 1):
        (None, 0.29, 0.33, 0.27, 0.29, 0.25, 0.25, 0.3),
    Case(3, "standardised", ("pi2", "pi4"), "rbf", 1):
        (1, 1, 1, 1, 1, 1, 1, 0.24),
    Case(0, "balanced", ("pi1", "pi2", "pi3"), "linear", 0.001):
        (None, 0.58, 0.99, 0.58, 0.99, 0.58, 0.99, 0.41),
    Case(0, "unbalanced", ("pi4", "pi5"), "linear", 0.001):
        (None, 0.56, 1, 0.56, 1, 0.56, 1, 0.29),
}  # fmt: skip
PAPER_AVERAGES = {
    "original": (0.78, 0.79, 0.97, 0.77, 0.95, 0.59, 0.77, 0.26),
    "standardised": (0.82, 0.47, 0.65, 0.46, 0.63, 0.45, 0.61, 0.26),
}


def points(rows: Rows) -> Floats:
    return rows.X if rows.labels else np.column_stack([rows.X, rows.y])


@cache
def inliers(case: Case) -> dict[str, Rows]:
    splits = fleets.gnfuv(case.experiment) if case.experiment else fleets.bank(0)
    fleet = {}
    for node, (train, test) in sorted(splits.items()):
        rows = Rows(np.vstack([train.X, test.X]), np.append(train.y, test.y), train.labels)
        if case.experiment:  # the published runs predict humidity from temperature
            rows = Rows(rows.y[:, None], rows.X[:, 0])
        if case.form == "standardised":
            Z = (points(rows) - points(rows).mean(axis=0)) / points(rows).std(axis=0)
            rows = Rows(Z[:, :-1], Z[:, -1])
        if case.form == "balanced":
            rare, common = sorted((np.flatnonzero(rows.y == code) for code in (0, 1)), key=len)
            rows = rows.take(np.append(rare, common[: len(rare)]))
        fleet[node] = rows.take(OneClassSVM(nu=0.1).fit_predict(points(rows)) > 0)
    return fleet


def sample(case: Case, seed: int) -> dict[str, Rows]:
    fleet, rng = inliers(case), np.random.default_rng(seed)
    smallest = min(map(len, fleet.values()))
    size = 2 * smallest // 3 if 2 * smallest // 3 > 500 else min(smallest, 500)
    return {node: rows.take(rng.permutation(len(rows))[:size]) for node, rows in fleet.items()}


def specs(case: Case) -> list[Spec]:
    if case.experiment:
        return [Spec("svr", kernel) for kernel in KERNELS]
    return [Spec("logistic", "linear", "balanced")]


@cache
def grid_point(case: Case, node: str, spec: Spec) -> published_grid.Point:
    rows = sample(case, 0)[node]
    return published_grid.best_point(Folds.of(rows, spec, len(rows)), spec)


def own_model(case: Case, node: str, rows: Rows, spec: Spec) -> Model:
    folds = Folds.of(rows, spec, len(rows))
    return published_grid.fit_point(folds, spec, grid_point(case, node, spec))


def published_pairs(case: Case, fleet: dict[str, Rows]) -> list[published.Pair]:
    samples = [points(rows) for rows in fleet.values()]
    mmds = published.mmd_matrix(samples, case.kernel, case.bandwidth)
    similar = [list(fleet).index(node) for node in case.similar]
    pairs = published.similar_pairs(mmds, published.asmmd(mmds, similar))
    ocsvms = {node: OneClassSVM(nu=0.1).fit(samples[node]) for node in set(np.ravel(pairs))}
    overlaps = {
        (x, y): float(np.mean(ocsvms[x].predict(samples[y]) > 0))
        for pair in pairs
        for x, y in permutations(pair)
    }
    return published.directed(pairs, overlaps)


def precision(forward: float, backward: float, recipient: float, donor: float) -> list[float]:
    """All of `COLUMNS` but the last, from each model's score on the other node and on its own."""
    directions = [forward >= backward, forward > backward - MARGIN]
    kept = forward / recipient
    combined = [right and kept > least for least in (0.6, 0.8) for right in directions]
    return [(kept if directions[0] else backward / donor) > 0.8, *directions, *combined]


def measure(case: Case, seed: int, unsigned: bool) -> dict[str, list[list[float]]]:
    """For each rule, one row of `COLUMNS` for each kind of model. NaN where there is no figure."""
    fleet = sample(case, seed)
    names = list(fleet)
    pairs = published_pairs(case, fleet)
    found = defaultdict(list)
    for spec in specs(case):
        own = {node: own_model(case, node, rows, spec) for node, rows in fleet.items()}
        judged = []
        for x, y in ((names[x], names[y]) for x, y in pairs):
            trials = (x, y), (y, x), (y, y), (x, x)
            scores = [score(own[model], fleet[node]) for model, node in trials]
            judged.append(precision(*(map(abs, scores) if unsigned else scores)))
        means = np.mean(judged, axis=0) if judged else np.full(len(COLUMNS) - 1, np.nan)
        found["published"].append([*means, len(published.replacements(pairs)) / len(fleet)])

        # The default rule has no pairs and directions to judge, only the models that it hands out.
        planner = reuse(fleet, spec, **PAPERS_TEST)
        shares = [
            score(planner.models_[node], rows) / score(own[node], rows)
            for node, rows in fleet.items()
            if planner.decisions_[node].donor
        ]
        loose, tight = (np.mean(np.greater(shares, t)) if shares else np.nan for t in (0.6, 0.8))
        found["default"].append(
            [*[np.nan] * 4, float(loose), np.nan, float(tight), len(shares) / len(fleet)]
        )
    return found


def print_rows(
    title: str, paper: tuple[float | None, ...], ours: dict[str, list[list[float]]]
) -> None:
    rows = {"paper": np.array(paper, dtype=float)}
    for rule, table in ours.items():
        rows[rule] = np.ma.masked_invalid(table).mean(axis=0).filled(np.nan)
    for rule, row in rows.items():
        cells = ["–" if np.isnan(value) else f"{value:.2f}" for value in row]
        if rule == "published":
            far = np.abs(row - rows["paper"]) > 0.1
            cells = [cell + " †" * bool(mark) for cell, mark in zip(cells, far, strict=True)]
        print(f"| {title if rule == 'paper' else ''} | {rule} | {' | '.join(cells)} |", flush=True)


def main(samples: int, unsigned: bool) -> None:
    print(f"| data | rule | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 2)}|")
    pooled: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for case, figures in PAPER.items():
        ours: dict[str, list[list[float]]] = defaultdict(list)
        for seed in range(samples):
            for rule, rows in measure(case, seed, unsigned).items():
                ours[rule] += rows
                pooled[case.form][rule] += rows
        name = f"GNFUV {case.experiment}" if case.experiment else "bank"
        print_rows(f"{name}, {case.form}", figures, ours)
    for form, paper in PAPER_AVERAGES.items():
        print_rows(f"GNFUV, all {form}", paper, pooled[form])
    print("\n† more than 0.1 from the paper: docs/benchmarks.md gives the reasons.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="?", type=int, default=100)
    parser.add_argument("--unsigned", action="store_true", help="drop the sign of each R²")
    with threadpool_limits(1):
        main(**vars(parser.parse_args()))
