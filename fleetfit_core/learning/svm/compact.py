"""Fewer support vectors for the same answers.

An SVM keeps a share of its rows, so its bytes and its time for each reading would grow with the
window. Projected onto a few of them, its size follows only the shape that it has learnt.
"""

from dataclasses import replace

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import Model, decide, levelled, rbf

_SIZES = (64, 128, 256, 512)
_MOST_VECTORS = 1000
_MOST_CELLS = 100_000  # 800 kB of basis and coefficients, well inside one message
_BLOCK_ROWS = 256
_SMOOTHING = 1e-4  # of the kernel norm; without it, large coefficients cancel only near the rows
_STRAY = 0.1  # of the model's own RMSE, which adds 1% to its squared error
_DISSENT = 0.005  # the share of rows whose class may change


def compact(model: Model, X: Floats, error: float) -> Model:
    """The smallest projection that agrees with `model` on its rows X. `error` is its RMSE."""
    count, cells = len(model.basis), len(model.centre) + len(model.intercept)
    room = min(_MOST_CELLS // cells, _MOST_VECTORS)
    # A basis of most of the rows would agree on them by memory alone.
    sizes = [size for size in _SIZES if size < room and size <= count // 2]
    if count > room:
        sizes.append(room)
    if not sizes:
        return model
    wanted, support = model.scores(X), np.random.default_rng(0).permutation(model.basis)
    for size in sizes:
        small = _projected(model, support[:size], X, wanted)
        if _agrees(small.scores(X), wanted, len(model.labels), error):
            return small
    return small if count > room else model


def _agrees(scores: Floats, wanted: Floats, classes: int, error: float) -> bool:
    if classes:
        return bool(np.mean(decide(scores, classes) != decide(wanted, classes)) <= _DISSENT)
    return bool(np.mean((scores - wanted) ** 2) <= (_STRAY * error) ** 2)


def _projected(model: Model, basis: Floats, X: Floats, wanted: Floats) -> Model:
    """The trend may move a little too, as a few landmarks cannot span many features."""
    d, Z = len(model.centre), (X - model.centre) / model.scale
    gram = np.eye(d + 1 + len(basis))
    gram[d + 1 :, d + 1 :] *= 1e-8
    gram[d + 1 :, d + 1 :] += _SMOOTHING * rbf(basis, basis, model.gamma)
    moment = np.zeros((len(gram), len(model.intercept)))
    for start in range(0, len(Z), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        level = levelled(Z[block])
        F = np.column_stack([level, np.ones(len(level)), rbf(Z[block], basis, model.gamma)])
        gram += F.T @ F
        moment += F.T @ (wanted[block] - level @ model.linear - model.intercept)
    found = np.linalg.solve(gram, moment).astype(np.float64)
    linear, intercept = model.linear + found[:d], model.intercept + found[d]
    return replace(model, linear=linear, basis=basis, dual=found[d + 1 :], intercept=intercept)
