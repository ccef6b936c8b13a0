"""Network lasso on arrays in one process: the fleet's own solver, with no broker."""

import warnings
from collections.abc import Iterable
from copy import deepcopy
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

import numpy as np
import numpy.typing as npt

from fleetfit_core.errors import CannotFit, ConfigError, DataError
from fleetfit_core.learning.arrays import Floats, Ints
from fleetfit_core.learning.lasso import problem
from fleetfit_core.learning.lasso.admm import MAX_ROUNDS, TOLERANCE, Consensus
from fleetfit_core.learning.lasso.losses import LossName
from fleetfit_core.learning.lasso.wstep import WStep
from fleetfit_core.learning.model import decide
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.sharing.path import Path
from fleetfit_core.learning.validation import row_losses, row_weights, validation_mask

ClassWeight = Literal["none", "auto", "balanced"]

_LARGEST = 1e12  # of a setting
_PATH_TOLERANCE = 3e-3  # validation cannot tell finer fits apart
_PATH_ROUNDS = 30  # for one value of lam


class NetworkLasso:
    """A linear model for each node of a graph, drawn towards its neighbours' until they fuse.

    On the data as given, with each undirected edge counted once, it minimises

        Σ_t [ ½‖w_t‖² + C Σ_i loss(y_ti, w_t·x_ti + b_t) ]
            + lam Σ_(j,k) a_jk ‖(w_j, b_j) − (w_k, b_k)‖

    to within the share `tolerance`. `lam="auto"` lets the nodes' own validation choose. More than
    two classes are fitted one against the rest, with one norm over all of an edge's differences.
    `class_weight` weighs the classes within each node. After `fit`:

    - `coef_`, `intercept_`: (nodes, d) and (nodes,), or (nodes, classes, d) and (nodes, classes).
    - `classes_`: sorted, and of two the second scores above zero. None in regression.
    - `clusters_`: (nodes,) labels, shared by nodes that have fused. `lam_`: the value used.
    - `n_rounds_`: all rounds, a search for lam included. `converged_`: whether the last fit did.
    """

    def __init__(
        self,
        loss: LossName = "hinge",
        C: float = 1.0,
        lam: float | Literal["auto"] = 1.0,
        *,
        epsilon: float = 0.1,
        class_weight: ClassWeight = "none",
        tolerance: float = TOLERANCE,
        max_rounds: int = MAX_ROUNDS,
    ) -> None:
        self.loss, self.C, self.lam, self.epsilon = loss, C, lam, epsilon
        self.class_weight, self.tolerance, self.max_rounds = class_weight, tolerance, max_rounds

    def fit(
        self,
        Xs: Iterable[npt.ArrayLike],
        ys: Iterable[npt.ArrayLike],
        edges: Iterable[npt.ArrayLike],
        weights: npt.ArrayLike | None = None,
    ) -> Self:
        """Each node's (n, d) rows, oldest first, and (n,) targets; (j, k) pairs and their a_jk.

        A node may have no rows, one class, or no edges.
        """
        self._check_settings()
        fleet, classes = problem.fleet_rows(Xs, ys, self.loss != "epsilon_insensitive")
        pairs, strengths = problem.graph(edges, weights, len(fleet))
        columns, outputs = fleet[0].X.shape[1], _targets(fleet[0]).shape[1]
        consensus = Consensus(len(fleet), columns, outputs, pairs, strengths)
        self.n_rounds_ = 0
        if self.lam != "auto":
            self.lam_ = float(self.lam)
        elif len(pairs):
            degree = 2 * float(strengths.sum()) / len(np.unique(pairs))
            self.lam_, consensus = self._choose_lam(consensus, fleet, degree)
        else:
            self.lam_ = 0.0
        consensus.tolerance, consensus.max_rounds = self.tolerance, self.max_rounds
        self._run(consensus, self._wstep(fleet), self.lam_)

        self._solution, self.classes_ = consensus.solution, classes
        by_class = consensus.solution.mT if outputs > 1 else consensus.solution[..., 0]
        self.coef_: Floats = by_class[..., :-1]
        self.intercept_: Floats = by_class[..., -1]
        self.clusters_: Ints = consensus.clusters()
        self.converged_ = consensus.converged
        if not self.converged_:
            warnings.warn(
                f"network lasso stopped at {consensus.rounds} rounds, up to "
                f"{sum(consensus.residuals[-1]):.2%} from the optimum; raise max_rounds or lower C",
                RuntimeWarning,
                stacklevel=2,
            )
        return self

    def predict(self, node: int, X: npt.ArrayLike) -> npt.NDArray[Any]:
        """(n,) targets, or labels as they were given, for (n, d) rows of that node."""
        if not hasattr(self, "_solution"):
            raise CannotFit("there is no model yet; call fit first")
        if not isinstance(node, Integral) or not 0 <= node < len(self._solution):
            raise DataError(f"node must be a number from 0 to {len(self._solution) - 1}")
        rows, w = problem.numbers("X", X), self._solution[node]
        if rows.shape[1:] != (len(w) - 1,):
            raise DataError(f"X has shape {rows.shape}; give (rows, {len(w) - 1})")
        if self.classes_ is None:
            return _predicted(w, rows, 0)
        return self.classes_[_predicted(w, rows, len(self.classes_)).astype(np.intp)]

    def _check_settings(self) -> None:
        for name, kind in (("loss", LossName), ("class_weight", ClassWeight)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise ConfigError(f"{name} must be one of {get_args(kind)}, not {value!r}")
        lowest = {"C": 1 / _LARGEST, "epsilon": 0, "tolerance": 0, "max_rounds": 1}
        for name, least in (lowest if self.lam == "auto" else lowest | {"lam": 0}).items():
            value = getattr(self, name)
            if not isinstance(value, Real) or not least <= float(value) <= _LARGEST:
                other = ', or "auto"' if name == "lam" else ""
                raise ConfigError(f"{name} is {value!r}; give {least:g} to {_LARGEST:g}{other}")

    def _wstep(self, fleet: list[Rows]) -> WStep:
        spec = Spec(class_weight=self.class_weight)
        Xs, weights = [rows.X for rows in fleet], [row_weights(rows, spec) for rows in fleet]
        return WStep(Xs, list(map(_targets, fleet)), weights, self.loss, self.C, self.epsilon)

    def _run(self, consensus: Consensus, wstep: WStep, lam: float) -> None:
        consensus.restart(lam)
        while not consensus.done:
            consensus.absorb(wstep.answer(consensus.steps()))
        if consensus.gone.any():
            node = consensus.gone.argmax()
            raise DataError(f"node {node}'s values are too large to fit; scale them down")
        self.n_rounds_ += consensus.rounds

    def _choose_lam(
        self, consensus: Consensus, fleet: list[Rows], degree: float
    ) -> tuple[float, Consensus]:
        """The lam to fit all rows with, and the solver as it stood where validation was best."""
        masks = [validation_mask(rows) for rows in fleet]
        held = [rows.take(mask) for rows, mask in zip(fleet, masks, strict=True)]
        if not any(map(len, held)):
            raise DataError('no node has enough rows to validate lam="auto"; give lam a number')
        kept = [rows.take(~mask) for rows, mask in zip(fleet, masks, strict=True)]
        wstep, best = self._wstep(kept), consensus
        consensus.tolerance, consensus.max_rounds = _PATH_TOLERANCE, _PATH_ROUNDS

        # Start where a node's edges pull about as hard as the noise in its own rows does.
        strain = np.mean([answer.strain for answer in wstep.answer(consensus.steps())])
        spread = np.median([np.sqrt(len(r) * (r.X.var(axis=0).sum() + 1)) for r in kept if len(r)])
        lam = float(self.C * (strain + 1e-12) * spread / degree)
        # The best value often lies just short of where unlike nodes fuse, so a fine walk follows.
        for factor, most in ((3.0, 12), (1.25, 4)):
            path, consensus = Path(lam, factor, most), best
            while path.value is not None:
                self._run(consensus, wstep, path.value)
                losses = np.array(list(map(self._validate, consensus.solution, held)))
                if path.record(losses, consensus.fused):
                    best = deepcopy(consensus)
            lam = path.best
        # The final fit has more rows, and that noise grows as their square root.
        return lam * float(np.sqrt(sum(map(len, fleet)) / sum(map(len, kept)))), best

    def _validate(self, w: Floats, rows: Rows) -> float:
        """A node's RMSE or error rate, or NaN if it has no rows to tell by."""
        if not len(rows):
            return np.nan
        predicted = _predicted(w, rows.X, len(rows.labels))
        mean = float(row_losses(predicted, rows, Spec(class_weight=self.class_weight)).mean())
        return mean if rows.labels else float(np.sqrt(mean))


def _targets(rows: Rows) -> Floats:
    """(n, outputs): the real target, or ±1 for each class that has a score of its own."""
    if not rows.labels:
        return rows.y[:, None]
    scored = np.arange(len(rows.labels)) if len(rows.labels) > 2 else np.ones(1)
    return np.where(rows.y[:, None] == scored, 1.0, -1.0)


def _predicted(w: Floats, X: Floats, classes: int) -> Floats:
    return decide(X @ w[:-1] + w[-1], classes)
