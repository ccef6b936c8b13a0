"""Settles the feature map, and where the path starts, before any round is spent.

Every kernel width would need a run of its own. So the coordinator tries them on the surveys'
samples instead, with ridge regression standing in for the real loss: it fits each sample's older
rows, pooled and node by node, and validates on the newest, as the nodes do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fleetfit_core.learning.arrays import Bools, Floats
from fleetfit_core.learning.model import rbf
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.sharing.features import FeatureMap
from fleetfit_core.learning.sharing.records import Setup
from fleetfit_core.learning.survey import Survey
from fleetfit_core.learning.validation import row_weights, validation_mask

_GAMMAS = 4.0 ** np.arange(-3, 4)  # times 1 / features, smoothest first
_RIDGES = 10.0 ** np.arange(3, -2.6, -0.5)  # strongest first
_WORTH = 0.005  # the share of the loss that a less smooth model must save
_ROWS = 6_000
_LANDMARKS = 256
_LANDMARK_POOL = 2_000
_UNEXPLAINED = 1e-4  # of the kernel's trace, at which more landmarks add nothing
_FAR = 10.0  # scaled units, beyond which a reading must not steer a least-squares fit


@dataclass(frozen=True)
class Pilot:
    """`C` suits one fit on its own, and `pooled` says whether one fit for all did best."""

    setup: Setup
    C: float
    pooled: bool
    loss: float


@dataclass(frozen=True, eq=False)
class _Sample:
    X: Floats
    Y: Floats
    weights: Floats
    held: Bools


def survey_settings(
    surveys: Sequence[Survey], spec: Spec, labels: tuple[str, ...], rng: np.random.Generator
) -> Pilot:
    """The setup that validates best on the samples of `surveys`."""
    scale = fleet_scale(surveys)
    d = len(scale.centre)
    linear = FeatureMap(scale.centre, scale.scale, np.zeros((0, d)))
    plain = Setup(spec, linear, labels, scale.target_centre, scale.target_scale)
    shuffled = [surveys[i].sample for i in rng.permutation(len(surveys))]
    samples = [rows for each in shuffled if len(rows := each.coded(labels).labelled())]
    samples = samples[: 1 + np.searchsorted(np.cumsum([len(rows) for rows in samples]), _ROWS)]
    if spec.kernel == "linear":
        return _try(plain, samples)

    share = max(1, 2 * _LANDMARK_POOL // len(surveys))
    pool = linear.transform(np.vstack([rng.permutation(rows.X)[:share] for rows in shuffled]))
    pool = np.clip(rng.permutation(pool)[:_LANDMARK_POOL], -10 * _FAR, 10 * _FAR)
    tried: list[Pilot] = []
    best = 0
    for gamma in (_GAMMAS / d).tolist():
        features = replace(linear, landmarks=_landmarks(pool, gamma, rng), gamma=gamma)
        tried.append(_try(replace(plain, features=features), samples))
        if tried[-1].loss < (1 - _WORTH) * tried[best].loss:
            best = len(tried) - 1
        elif len(tried) > best + 2:
            break
    return tried[best]


def _landmarks(Z: Floats, gamma: float, rng: np.random.Generator) -> Floats:
    """Rows of Z (n, d) by randomly pivoted Cholesky: each drawn where the rest explain little."""
    factor = np.zeros((_LANDMARKS, len(Z)))
    unexplained = np.ones(len(Z))
    chosen: list[int] = []
    while len(chosen) < _LANDMARKS and unexplained.mean() > _UNEXPLAINED:
        pivot = int(rng.choice(len(Z), p=unexplained / unexplained.sum()))
        done = factor[: len(chosen)]
        column = rbf(Z, Z[[pivot]], gamma)[:, 0] - done[:, pivot] @ done
        factor[len(chosen)] = column / np.sqrt(unexplained[pivot])
        unexplained -= factor[len(chosen)] ** 2
        # A landmark that adds next to nothing would make the model's coefficients huge.
        unexplained[unexplained < _UNEXPLAINED] = 0.0
        chosen.append(pivot)
    return Z[chosen]


def _try(setup: Setup, samples: Sequence[Rows]) -> Pilot:
    """The best of pooled and local ridge fits in one feature map, over all the ridges."""
    nodes = []
    for rows in samples:
        X, Y = (np.clip(part, -_FAR, _FAR) for part in setup.design(rows))
        nodes.append(_Sample(X, Y, row_weights(rows, setup.spec), validation_mask(rows)))
    if not any(node.held.any() for node in nodes):
        return Pilot(replace(setup, epsilon=0.1), 1.0, True, 0.0)

    judged = [node for node in nodes if node.held.any()]
    ends = np.cumsum([node.held.sum() for node in judged])[:-1]
    together = np.split(_ridge_predictions(nodes), ends, axis=1)
    alone = [_ridge_predictions([node]) for node in judged]
    errors = np.array(
        [
            [
                _errors(node, scores, bool(setup.labels))
                for node, scores in zip(judged, fits, strict=True)
            ]
            for fits in (together, alone)
        ]
    )
    means = errors.mean(axis=1)
    good = means <= (1 + _WORTH) * means.min()
    local = int(not good[0].any())
    ridge = int(good[local].argmax())
    # Near a typical residual r, C·|r| pulls on the weights as r² / (2·ridge) does.
    residual = 1.0 if setup.labels else max(float(np.median(errors[local, :, ridge])), 1e-3)
    setup = setup if setup.labels else replace(setup, epsilon=residual / 2)
    return Pilot(setup, residual / float(_RIDGES[ridge]), not local, float(means.min()))


def _ridge_predictions(nodes: Sequence[_Sample]) -> Floats:
    """(ridges, held rows, outputs) from one fit to the other rows of all `nodes`."""
    X, Y, weights, held = (
        np.concatenate(parts)
        for parts in zip(*((n.X, n.Y, n.weights, n.held) for n in nodes), strict=True)
    )
    weights = weights[~held]
    x_mean, y_mean = weights @ X[~held] / weights.sum(), weights @ Y[~held] / weights.sum()
    root = np.sqrt(weights)[:, None]
    A, B = root * (X[~held] - x_mean), root * (Y[~held] - y_mean)
    if len(A) < A.shape[1]:
        values, vectors = np.linalg.eigh(A @ A.T)
        left, right = (X[held] - x_mean) @ A.T @ vectors, vectors.T @ B
    else:
        values, vectors = np.linalg.eigh(A.T @ A)
        left, right = (X[held] - x_mean) @ vectors, vectors.T @ (A.T @ B)
    return np.asarray(left @ (right / (values + _RIDGES[:, None])[:, :, None]) + y_mean)


def _errors(node: _Sample, scores: Floats, classifies: bool) -> Floats:
    """(ridges,) the RMSE on a node's held rows; for classes, the Brier score, as it is smooth."""
    if classifies:
        scores = np.clip(scores, -1, 1)
    squares = ((scores - node.Y[node.held]) ** 2).sum(axis=2)
    means = np.average(squares, axis=1, weights=node.weights[node.held])
    return np.asarray(means if classifies else np.sqrt(means))
