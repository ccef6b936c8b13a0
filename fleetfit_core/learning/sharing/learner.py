"""A node's side of a run. It lives in the resident agent, so it is small whatever the window."""

import numpy as np

from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats, require_shape
from fleetfit_core.learning.lasso.wstep import WStep
from fleetfit_core.learning.mocha.local import DualAscent
from fleetfit_core.learning.model import decide
from fleetfit_core.learning.rows import Rows
from fleetfit_core.learning.sharing.records import LARGEST_LOSS, Result, Round, Score, Setup
from fleetfit_core.learning.survey import some_of
from fleetfit_core.learning.validation import (
    Candidate,
    predictions,
    row_losses,
    row_weights,
    validation_mask,
)

_CELLS = 1 << 20  # of the features that a node fits on: 8 MB
_MOST_ROWS = 8_192
_SPELLS = 8  # stretches of validation rows that are taken to err independently


class Learner:
    """Answers rounds from one node's `rows`, which may lack labels or some classes.

    `incumbent` is the node's model in force, with its losses on the validation rows of `rows`.
    """

    def __init__(self, setup: Setup, rows: Rows, incumbent: Candidate | None) -> None:
        require_shape("the readings", rows.X[:0], 0, len(setup.features.centre))
        if bool(rows.labels) != bool(setup.labels) and len(rows.labelled()):
            raise DataError("the run and the readings disagree on whether the target is a class")
        self._setup = setup
        self._rows = rows.labelled()
        self._held = validation_mask(self._rows)
        self._incumbent = incumbent
        self._solver: WStep | DualAscent | None = None
        self._solver_is_final = False
        held = self._rows.take(self._held)
        if incumbent and incumbent.losses.shape != (len(held),):
            raise DataError("the incumbent was judged on other rows than these")
        self._check = _Check(setup, held, incumbent.losses if incumbent else None)

    def answer(self, round: Round) -> Result:
        """Raises `DataError` if the round does not fit the setup."""
        scores = (self._check_of_all() if round.guest else self._check).scores(round.trials)
        lasso = mocha = None
        solver = self._solver_for(round) if round.lasso or round.mocha else None
        if round.lasso and isinstance(solver, WStep):
            require_shape("a step's weights", round.lasso.z, *self._setup.shape)
            solver.C = round.C
            [lasso] = solver.answer([round.lasso])
        elif round.mocha and isinstance(solver, DualAscent):
            mocha = solver.answer(round.mocha)
        return Result(round.number, lasso, mocha, scores, self._incumbent is not None)

    def _solver_for(self, round: Round) -> WStep | DualAscent | None:
        """The solver over the round's rows, warm if it has been used; None if there are none."""
        if self._solver is None or self._solver_is_final != round.final:
            self._solver, self._solver_is_final = None, round.final
            setup = self._setup
            rows = self._rows if round.final else self._rows.take(~self._held)
            rows = rows.coded(setup.labels).labelled()
            if not len(rows):
                return None
            rows, weights = _condense(rows, row_weights(rows, setup.spec), _most_rows(setup))
            X, Y = setup.design(rows)
            if round.lasso:
                self._solver = WStep([X], [Y], [weights], setup.loss, round.C, setup.epsilon)
            else:
                self._solver = DualAscent(X, Y, weights, setup.loss, setup.epsilon)
        return self._solver

    def _check_of_all(self) -> "_Check":
        rows, losses = self._rows, None
        if self._incumbent and len(rows):
            losses = row_losses(predictions(self._incumbent.model, rows), rows, self._setup.spec)
        return _Check(self._setup, rows, losses)


class _Check:
    """Scores weights on labelled `rows`, beside the incumbent's `losses` (n,) on the same rows."""

    def __init__(self, setup: Setup, rows: Rows, losses: Floats | None) -> None:
        kept = some_of(len(rows), _most_rows(setup) // 2)
        self._setup = setup
        self._features = setup.features.transform(rows.X[kept])
        self._y = rows.coded(setup.labels).y[kept]
        self._costs = row_weights(rows, setup.spec)[kept]
        self._incumbent = None if losses is None else np.minimum(losses[kept], LARGEST_LOSS)

    def scores(self, trials: tuple[Floats, ...]) -> tuple[Score, ...]:
        return tuple(map(self._score, trials)) if len(self._y) else ()

    def _score(self, weights: Floats) -> Score:
        require_shape("a trial", weights, *self._setup.shape)
        raw = self._setup.raw(weights)
        predicted = decide(self._features @ raw[:-1] + raw[-1], len(self._setup.labels))
        if self._setup.labels:
            losses = self._costs * (predicted != self._y)
        else:
            losses = np.minimum(np.abs(predicted - self._y), LARGEST_LOSS**0.5) ** 2
        if self._incumbent is None:
            return Score(len(losses), float(losses.mean()))
        error = _standard_error(self._incumbent - losses)
        return Score(len(losses), float(losses.mean()), float(self._incumbent.mean()), error)


def _most_rows(setup: Setup) -> int:
    return min(_MOST_ROWS, _CELLS // sum(setup.shape))


def _condense(rows: Rows, weights: Floats, most: int) -> tuple[Rows, Floats]:
    """At most `most` distinct rows, with weights that stand for all of them.

    Sensors quantise, so merging repeats is often enough, and then the fit is unchanged. Otherwise
    rows are drawn at even steps of their running weight, which spans the window and keeps the share
    of every class.
    """
    if len(rows) > 4 * most:
        rows, weights = _draw(rows, weights, 4 * most)
    table = np.column_stack([rows.X, rows.y])
    _, first, which = np.unique(table, axis=0, return_index=True, return_inverse=True)
    rows, weights = rows.take(first), np.bincount(which, weights).astype(np.float64)
    return _draw(rows, weights, most) if len(rows) > most else (rows, weights)


def _draw(rows: Rows, weights: Floats, count: int) -> tuple[Rows, Floats]:
    order = np.argsort(rows.y, kind="stable")
    step = weights.sum() / count
    marks = np.searchsorted(np.cumsum(weights[order]), step * (np.arange(count) + 0.5))
    drawn, times = np.unique(order[marks], return_counts=True)
    return rows.take(drawn), step * times


def _standard_error(values: Floats) -> float:
    """Of the mean of a series. Neighbouring readings err alike, which rows alone would hide."""
    if len(values) < 2:
        return float(np.abs(values[0]))
    spells = min(_SPELLS, len(values))
    means = values[: len(values) // spells * spells].reshape(spells, -1).mean(axis=1)
    return float(np.sqrt(max(values.var(ddof=1) / len(values), means.var(ddof=1) / spells)))
