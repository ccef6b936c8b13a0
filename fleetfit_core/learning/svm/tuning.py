"""Tune and fit a node's own model, in about ten small fits.

Ridge regression searches the whole grid in closed form. The real estimator then walks from that
setting, one parameter at a time, for as long as cross-validation improves.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning

from fleetfit_core.errors import CannotFit
from fleetfit_core.learning.folds import Folds, count_rows, why_unfit
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.ridge import estimate
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.survey import Moments
from fleetfit_core.learning.svm.compact import compact
from fleetfit_core.learning.svm.estimators import Setting, fit_one
from fleetfit_core.learning.validation import FOLDS, Candidate, judge, predictions

_RIDGE_ROWS, _WALK_ROWS = 2000, 500
_FIT_ROWS = {"rbf": 5000, "linear": 100_000}
_FEW_ROWS = 250  # up to here a fit takes about a millisecond: threads would only slow it
_MOST_SETTINGS = 4
_TESTED = (1, FOLDS - 1)  # the folds that judge a step; ridge has already used all of them
_TUBE = 0.5  # epsilon as a share of the noise, near the best for Gaussian noise
# A step must cut the loss to this share, or it is only chasing noise. Mistakes are the noisier.
_WORTHWHILE_ERROR, _WORTHWHILE_MISTAKES = 0.99, 0.85
_BOUNDS = {"C": (1e-3, 30.0), "gamma": (1e-5, 50.0), "epsilon": (1e-3, 1.0)}

_Move = tuple[str, float]  # a parameter, and the factor of one step


def fit(rows: Rows, spec: Spec, jobs: int = 1) -> Candidate:
    """The best model of its kind for `rows`, or `CannotFit` with the reason."""
    require_fit(rows)
    full = Folds.of(rows, spec, _FIT_ROWS[spec.kernel])
    distinct = len(np.unique(full.twin))
    ridge, search = (
        Folds.of(rows, spec, most) if distinct > most else full
        for most in (_RIDGE_ROWS, _WALK_ROWS)
    )
    moments = full.moments()
    small = distinct <= _FEW_ROWS

    def fitted(folds: Folds, without: int | None, setting: Setting) -> Model:
        # scikit-learn's configuration belongs to the thread.
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return fit_one(*folds.pooled(folds.fold != without), moments, spec, setting)

    def fold_loss(fold: int, setting: Setting) -> float:
        return held_out_loss(fitted(search, fold, setting), search, fold)

    with unconverged_allowed(), Parallel(1 if small else jobs, backend="threading") as threads:
        best = _walk(
            _first_setting(ridge, moments, spec),
            spec,
            lambda setting: sum(threads(delayed(fold_loss)(fold, setting) for fold in _TESTED)),
        )
        # One after the other, as each of these fills a kernel cache.
        model, blind = (fitted(full, fold, best) for fold in (None, FOLDS - 1))
    error = np.sqrt(held_out_loss(blind, full, FOLDS - 1) / full.weights.sum() * FOLDS)
    return Candidate(compact(model, full.rows.X, error), judge(blind, rows, spec).losses)


def require_fit(rows: Rows) -> None:
    if reason := why_unfit(*count_rows(rows)):
        raise CannotFit(reason)


def held_out_loss(model: Model, folds: Folds, fold: int) -> float:
    """The summed, weighted loss of `model` on one fold."""
    held = folds.fold == fold
    predicted = predictions(model, folds.rows.take(held))
    return float(folds.losses(predicted, held) @ folds.weights[held])


@contextmanager
def unconverged_allowed() -> Iterator[None]:
    """Iterations are capped on purpose, and validation judges whatever the solver reached."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def _moves(spec: Spec) -> tuple[_Move, ...]:
    if spec.kernel == "linear":
        # With no tube, a linear SVR is the very ridge model that was cross-validated.
        return (("C", 0.2), ("C", 5.0)) if spec.classifies else ()
    # Ridge has few landmarks, so its kernel is if anything too wide.
    return ("gamma", 3.0), ("C", 5.0), (("C", 0.2) if spec.classifies else ("epsilon", 0.4))


def _first_setting(folds: Folds, moments: Moments, spec: Spec) -> Setting:
    """The setting at which a typical row pulls on the model as hard as in the best ridge."""
    ridge = estimate(folds, spec)
    if spec.model == "logistic":
        # Its loss is flatter than the squared hinge, and unlike libsvm it is quick at a large C.
        return Setting(4 / ridge.penalty, ridge.gamma)
    if spec.model == "svm":
        return Setting(_bounded("C", 1 / ridge.penalty), ridge.gamma)
    if spec.kernel == "linear":
        return Setting(0.5 / ridge.penalty)
    noise = np.sqrt(ridge.loss) / (moments.target_deviation or 1.0)
    pooled, weights = folds.pooled(folds.counts > 0)
    noise *= np.sqrt(len(pooled) / weights.sum())  # a mean of several readings is less noisy
    epsilon = _bounded("epsilon", _TUBE * noise)
    return Setting(_bounded("C", noise / ridge.penalty), ridge.gamma, epsilon, trend=True)


def _bounded(name: str, value: float) -> float:
    return float(np.clip(value, *_BOUNDS[name]))


def _walk(start: Setting, spec: Spec, loss: Callable[[Setting], float]) -> Setting:
    moves = _moves(spec)
    worthwhile = _WORTHWHILE_MISTAKES if spec.classifies else _WORTHWHILE_ERROR
    if not moves:
        return start
    best, losses = start, {start: loss(start)}
    for name, factor in moves:
        while len(losses) < _MOST_SETTINGS:
            change: dict[str, Any] = {name: _bounded(name, getattr(best, name) * factor)}
            step = replace(best, **change)
            if step not in losses:
                losses[step] = loss(step)
            if losses[step] >= worthwhile * losses[best]:
                break
            best = step
    return best
