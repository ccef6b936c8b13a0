"""Model reuse on arrays: the coordinator's planner and the agents' work, with no broker."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, get_args, get_type_hints

import numpy as np
import numpy.typing as npt

from fleetfit_core import limits
from fleetfit_core.errors import CannotFit, ConfigError, DataError
from fleetfit_core.learning import mmd
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.reuse.check import check_offer
from fleetfit_core.learning.reuse.plan import ReusePlan
from fleetfit_core.learning.reuse.settings import ReuseSettings
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.svm import published_grid, tuning
from fleetfit_core.learning.svm.ocsvm import take_survey

Arrays = Mapping[str, npt.ArrayLike | None] | Sequence[npt.ArrayLike | None]


class ModelReuse:
    """Give every node a model while few of them train.

    `settings` are those of `ReuseSettings`, such as `tolerance` and `rule`. After `fit`, keyed by
    node name (its position as text, if the nodes came as a list):

    - `models_`: each node's `Model`. A node that could get none is absent.
    - `decisions_`: each node's `Decision`, whose `sentence()` says why.
    - `distances_`: (nodes, nodes) MMD. `n_steps_`: round trips that a broker would have carried.
    - `summary_`: one sentence about the fleet.
    """

    def __init__(
        self,
        model: Literal["svr", "svm", "logistic"] = "svr",
        kernel: Literal["rbf", "linear"] = "rbf",
        *,
        class_weight: Literal["auto", "balanced", "none"] = "auto",
        seed: int = 0,
        **settings: Any,
    ) -> None:
        self.spec = Spec(model, kernel, class_weight)
        for name, kind in get_type_hints(Spec).items():
            if (value := getattr(self.spec, name)) not in get_args(kind):
                raise ConfigError(f"{name} must be one of {get_args(kind)}, not {value!r}")
        self.settings = ReuseSettings(**settings)
        self.seed = seed

    def fit(self, Xs: Arrays, ys: Arrays) -> Self:
        """Each node's (n, d) readings, oldest first, and (n,) targets, as dicts or lists.

        NaN or None marks a missing target, and None in place of the array a missing sensor.
        """
        fleet = self._fleet(_named(Xs), _named(ys))
        if unknown := set(self.settings.similar_nodes) - fleet.keys():
            raise ConfigError(f"similar_nodes names {min(unknown)!r}, which is not a node")
        surveys = {node: take_survey(rows, self.spec, self.seed) for node, rows in fleet.items()}
        listed = list(surveys.values())
        self.distances_ = mmd.distances(listed, fleet_scale(listed), self.seed)
        plan = ReusePlan(surveys, self.distances_, self.spec, self.settings)
        self.models_: dict[str, Model] = {}
        self.n_steps_ = 0
        while step := plan.next_step():
            self.n_steps_ += 1
            for node in step.train:
                self._train(plan, node, fleet[node])
            for node, donor in step.offers.items():
                terms = plan.terms(node, donor)
                adopted, evidence = check_offer(self.models_[donor], fleet[node], self.spec, terms)
                plan.checked(node, evidence)
                if adopted:
                    self.models_[node] = adopted.model
        self.decisions_, self.summary_ = plan.decisions, plan.sentence()
        return self

    def predict(self, node: str | int, X: npt.ArrayLike) -> npt.NDArray[Any]:
        """The node's (n,) predictions in raw units, or its classes as they were given to `fit`."""
        node = str(node)
        if node not in self.decisions_:
            raise DataError(f"there is no node {node!r}")
        if node not in self.models_:
            raise CannotFit(f"node {node!r}: {self.decisions_[node].sentence()}")
        model, readings = self.models_[node], _readings(node, X)
        if readings.shape[1] != len(model.centre):
            raise DataError(
                f"the model takes {len(model.centre)} features, not {readings.shape[1]}"
            )
        predicted = model.predict(readings)
        if not model.labels:
            return predicted
        return np.array([self._classes[label] for label in model.labels])[predicted.astype(np.intp)]

    def _train(self, plan: ReusePlan, node: str, rows: Rows) -> None:
        trainer = published_grid if self.settings.rule == "published" else tuning
        candidate = trainer.fit(rows, self.spec)
        self.models_[node] = candidate.model
        loss = float(candidate.losses.mean()) if len(candidate.losses) else None
        plan.trained(node, candidate.model, loss)

    def _fleet(self, Xs: dict[str, Any], ys: dict[str, Any]) -> dict[str, Rows]:
        if not 1 <= len(Xs) <= limits.NODES:
            raise DataError(f"a fleet has 1 to {limits.NODES:,} nodes, not {len(Xs):,}")
        if odd := Xs.keys() ^ ys.keys():
            raise DataError(f"node {min(odd)!r} is in only one of Xs and ys")
        readings = {node: _readings(node, X) for node, X in Xs.items()}
        first, width = next((node, X.shape[1]) for node, X in readings.items())
        targets = {}
        for node, X in readings.items():
            if X.shape[1] != width:
                raise DataError(
                    f"node {node!r} has {X.shape[1]} features and {first!r} has {width}"
                )
            if not 1 <= len(X) <= limits.WINDOW_ROWS:
                raise DataError(
                    f"node {node!r} has {len(X):,} rows: give 1 to {limits.WINDOW_ROWS:,}"
                )
            y = np.full(len(X), np.nan) if ys[node] is None else ys[node]
            targets[node] = np.asarray(y, dtype=object if self.spec.classifies else None)
            if targets[node].shape != (len(X),):
                raise DataError(f"node {node!r} needs one target for each of its {len(X):,} rows")
        if self.spec.classifies:
            return self._coded(readings, targets)
        return {node: Rows(X, _numbers(node, "y", targets[node])) for node, X in readings.items()}

    def _coded(
        self, readings: dict[str, Floats], targets: dict[str, npt.NDArray[Any]]
    ) -> dict[str, Rows]:
        # NaN is the one value that differs from itself.
        found = {each for y in targets.values() for each in y if each is not None and each == each}
        self._classes = {str(each): each for each in sorted(found, key=str)}
        if len(found) > limits.CLASSES:
            raise DataError(
                f"y has {len(found):,} classes and the limit is {limits.CLASSES}: "
                'use model="svr" for a quantity'
            )
        labels = tuple(self._classes)
        codes = {each: float(labels.index(str(each))) for each in found}
        return {
            node: Rows(X, np.array([codes.get(each, np.nan) for each in targets[node]]), labels)
            for node, X in readings.items()
        }


def _named(arrays: Arrays) -> dict[str, Any]:
    pairs = arrays.items() if isinstance(arrays, Mapping) else enumerate(arrays)
    return {str(node): array for node, array in pairs}


def _numbers(node: str, name: str, values: npt.ArrayLike) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"node {node!r}: {name} must be numbers: {error}") from None
    if (np.abs(array) > limits.MAGNITUDE).any():
        raise DataError(f"node {node!r}: {name} holds a value beyond ±{limits.MAGNITUDE:g}")
    return array


def _readings(node: str, X: npt.ArrayLike) -> Floats:
    array = _numbers(node, "X", X)
    if array.ndim != 2 or not 1 <= array.shape[1] <= limits.FEATURES:
        raise DataError(
            f"node {node!r}: X must be (rows, 1 to {limits.FEATURES} features), not {array.shape}"
        )
    if np.isnan(array).any():
        row = int(np.isnan(array).any(axis=1).argmax())
        raise DataError(f"node {node!r}: row {row} of X holds NaN: drop the row or fill it")
    return array
