"""Scoring that the reuse benchmarks share."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from benchmarks.fleets import Splits
from fleetfit import ModelReuse
from fleetfit_core.learning.arrays import Bools, Floats
from fleetfit_core.learning.folds import count_rows, why_unfit
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.svm import tuning
from fleetfit_core.learning.validation import predictions

KERNELS: tuple[Literal["linear", "rbf"], ...] = ("linear", "rbf")
EXPERIMENTS = (1, 2, 3)
PAPERS_TEST: dict[str, Any] = {"measure": "score", "tolerance": 0.2}


def error(model: Model, rows: Rows) -> float:
    """RMSE, or 1 − balanced accuracy."""
    predicted = predictions(model, rows)
    if rows.labels:
        return float(np.mean([np.mean(predicted[rows.y == c] != c) for c in np.unique(rows.y)]))
    return float(np.sqrt(np.mean((predicted - rows.y) ** 2)))


def score(model: Model, rows: Rows) -> float:
    """The paper's score: R², or accuracy."""
    if rows.labels:
        return float(np.mean(predictions(model, rows) == rows.y))
    return float(1 - error(model, rows) ** 2 / rows.y.var())


def reuse(fleet: dict[str, Rows], spec: Spec, **settings: Any) -> ModelReuse:
    planner = ModelReuse(spec.model, spec.kernel, class_weight=spec.class_weight, **settings)
    return planner.fit(
        {node: rows.X for node, rows in fleet.items()},
        {
            node: np.array(rows.labels)[rows.y.astype(int)] if rows.labels else rows.y
            for node, rows in fleet.items()
        },
    )


@dataclass(frozen=True)
class Outcome:
    """On each node's test rows: the model that it was given, and the one it would have tuned."""

    reused: Bools
    error: Floats
    own_error: Floats
    score: Floats
    own_score: Floats


def outcome(fleets: list[Splits], spec: Spec, **settings: Any) -> Outcome:
    found = []
    for fleet in fleets:
        planner = reuse({node: train for node, (train, _) in fleet.items()}, spec, **settings)
        for node, given in planner.models_.items():
            train, test = fleet[node]
            if why_unfit(*count_rows(train)):
                continue  # it has no model of its own to compare with
            reused = planner.decisions_[node].donor is not None
            own = tuning.fit(train, spec).model if reused else given
            found.append([reused, *(f(m, test) for f in (error, score) for m in (given, own))])
    reused_column, *columns = np.array(found).T
    return Outcome(reused_column > 0, *columns)
