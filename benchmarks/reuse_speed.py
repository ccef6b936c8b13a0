"""CPU time of tuning, of a whole fleet's reuse, and of planning for 1,000 nodes.

python -m benchmarks.reuse_speed
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from benchmarks import fleets
from benchmarks.reuse_scores import EXPERIMENTS, reuse, score
from fleetfit_core.learning import mmd
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.reuse.check import Terms, check_offer
from fleetfit_core.learning.reuse.plan import ReusePlan, ReuseSettings
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.survey import Moments, Survey
from fleetfit_core.learning.svm import published_grid, tuning
from fleetfit_core.learning.svm.ocsvm import take_survey

T = TypeVar("T")

SPEC = Spec("svr", "rbf")
GRID = {"C": published_grid.C_VALUES, "epsilon": published_grid.EPSILONS}
NODES, GROUPS, ROWS, NOISE = 1000, 10, 200, 0.2
EXACT_NODES = 200


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def compare_tuning(name: str, splits: list[tuple[Rows, Rows]]) -> float:
    """Print the tuner beside the grid search, and return the grid search's seconds."""
    table = []
    for train, test in splits:
        grid, theirs = timed(partial(GridSearchCV(SVR(), GRID).fit, train.X, train.y))
        own, ours = timed(partial(tuning.fit, train, SPEC))
        _, check = timed(partial(check_offer, own.model, train, SPEC, Terms(Moments.of(train))))
        table.append([theirs, ours, check, grid.score(test.X, test.y), score(own.model, test)])
    theirs, ours, check, their_score, our_score = np.mean(table, axis=0)
    ratios = [row[0] / row[1] for row in table]
    print(
        f"{name}: GridSearchCV {theirs:.2f} s, R² {their_score:.3f}; "
        f"tuned fit {ours * 1e3:.0f} ms, R² {our_score:.3f}: {theirs / ours:.0f}x "
        f"({min(ratios):.0f}x to {max(ratios):.0f}x by node); one check {check * 1e3:.0f} ms",
        flush=True,
    )
    return float(theirs * len(splits))


def gnfuv() -> None:
    boats = [fleets.gnfuv(number, seed=0) for number in EXPERIMENTS]
    theirs = compare_tuning("GNFUV", [split for fleet in boats for split in fleet.values()])
    trains = [{node: train for node, (train, _) in fleet.items()} for fleet in boats]
    _, ours = timed(lambda: [reuse(fleet, SPEC) for fleet in trains])
    print(f"GNFUV fleets: GridSearchCV {theirs:.1f} s, reuse {ours:.2f} s: {theirs / ours:.0f}x")


def continuous() -> None:
    splits = []
    for size in (500, 1000, 2000):
        rows = Rows(*make_friedman1(size + 1000, 8, noise=1.0, random_state=size))
        splits.append((rows.take(slice(size)), rows.take(slice(size, None))))
    compare_tuning("Friedman 1", splits)


def readings(node: int, count: int, rng: np.random.Generator) -> Rows:
    """Each group has its own relation, and each node its own place within the group's."""
    direction = np.random.default_rng(node % GROUPS).normal(size=(2, 3))
    X = rng.normal(size=(count, 3)) + np.random.default_rng(GROUPS + node).normal(0, 0.1, 3)
    return Rows(X, X @ direction[0] + np.sin(X @ direction[1] / 2) + rng.normal(0, NOISE, count))


def run_plan(
    name: str, fleet: dict[str, Rows], surveys: dict[str, Survey], distances: Floats
) -> float:
    """Print how a plan came out, and return the coordinator's seconds within it."""
    seconds = 0.0

    def coordinator(call: Callable[..., T], *arguments: Any) -> T:
        nonlocal seconds
        result, spent = timed(partial(call, *arguments))
        seconds += spent
        return result

    plan = coordinator(ReusePlan, surveys, distances, SPEC, ReuseSettings())
    models: dict[str, Model] = {}
    steps = 0
    while step := coordinator(plan.next_step):
        steps += 1
        for node in step.train:
            own = tuning.fit(fleet[node], SPEC)
            models[node] = own.model
            coordinator(plan.trained, node, own.model, float(own.losses.mean()))
        for node, donor in step.offers.items():
            terms = coordinator(plan.terms, node, donor)
            _, evidence = check_offer(models[donor], fleet[node], SPEC, terms)
            coordinator(plan.checked, node, evidence)
    right = [(int(n) - int(d.donor)) % GROUPS == 0 for n, d in plan.decisions.items() if d.donor]
    print(
        f"{name}: {len(right)} of {len(fleet)} spared in {steps} steps, "
        f"{np.mean(right):.1%} by a donor of their own group",
        flush=True,
    )
    return seconds


def planning() -> None:
    rng = np.random.default_rng(0)
    fleet = {str(node): readings(node, ROWS, rng) for node in range(NODES)}
    surveys = {node: take_survey(rows, SPEC, 0) for node, rows in fleet.items()}
    listed = list(surveys.values())
    distances, ours = timed(lambda: mmd.distances(listed, fleet_scale(listed), 0))
    ours += run_plan(f"{NODES} nodes", fleet, surveys, distances)

    points = mmd.joint_points(listed, fleet_scale(listed))
    gamma = mmd.median_gamma(points, 0)
    pairs = np.triu_indices(EXACT_NODES, 1)
    squares, spent = timed(
        lambda: [mmd.exact(points[i], points[j], gamma) for i, j in zip(*pairs, strict=True)]
    )
    theirs = spent / len(squares) * NODES * (NODES - 1) / 2
    print(f"Planning {ours:.2f} s, exact MMD over all pairs {theirs:.0f} s: {theirs / ours:.0f}x")
    exact = np.zeros((EXACT_NODES, EXACT_NODES))
    exact[pairs] = np.sqrt(np.maximum(squares, 0))
    names = list(fleet)[:EXACT_NODES]
    part = {n: fleet[n] for n in names}, {n: surveys[n] for n in names}
    run_plan(f"{EXACT_NODES} nodes, exact MMD", *part, exact + exact.T)
    run_plan(f"{EXACT_NODES} nodes, random features", *part, distances[:EXACT_NODES, :EXACT_NODES])


if __name__ == "__main__":
    with threadpool_limits(1):
        gnfuv()
        continuous()
        planning()
