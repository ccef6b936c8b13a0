"""Maximum mean discrepancy: how far apart two nodes' readings are, as distributions.

Exact MMD needs a kernel matrix for every pair of nodes. With random Fourier features each node is
one mean vector, and all the pairs are one matrix product.
"""

from collections.abc import Sequence

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import rbf
from fleetfit_core.learning.scale import Scale, fleet_labels
from fleetfit_core.learning.survey import Survey, some_of

_FREQUENCIES = 256
_BANDWIDTH_ROWS = 400
_FARTHEST = 1e4  # in fleet scales; beyond it float32 angles mean nothing
_FLOOR = 0.1


def exact(A: Floats, B: Floats, gamma: float) -> float:
    """The unbiased MMD² (the paper's equation 2) of samples (m, d) and (n, d), RBF kernel."""
    m, n = len(A), len(B)
    within = (rbf(A, A, gamma).sum() - m) / (m * (m - 1))
    within += (rbf(B, B, gamma).sum() - n) / (n * (n - 1))
    return float(within - 2 * rbf(A, B, gamma).mean())


def distances(surveys: Sequence[Survey], scale: Scale, seed: int) -> Floats:
    """(nodes, nodes) MMD, not squared: 0 for one distribution, and about 1.4 at most.

    It is over features and target together, or over features alone where either has no target.
    """
    joint = joint_points(surveys, scale)
    known = np.array([len(points) > 0 for points in joint])
    found = np.zeros((len(surveys), len(surveys)))
    if not known.all():
        found = _approximate([_features(survey.sample.X, scale) for survey in surveys], seed)
    if known.any():
        found[np.ix_(known, known)] = _approximate([p for p in joint if len(p)], seed)
    return found


def joint_points(surveys: Sequence[Survey], scale: Scale) -> list[Floats]:
    """Each sample's labelled rows in fleet scale. The target weighs as much as all features."""
    labels = fleet_labels(surveys)
    points = []
    for survey in surveys:
        rows = (survey.sample.coded(labels) if labels else survey.sample).labelled()
        y = rows.y[:, None]
        if labels:
            target = np.asarray(y == np.arange(len(labels)), dtype=np.float64)
        else:
            target = np.clip((y - scale.target_centre) / scale.target_scale, -_FARTHEST, _FARTHEST)
        points.append(np.hstack([_features(rows.X, scale), target]))
    return points


def median_gamma(samples: Sequence[Floats], seed: int) -> float:
    """The RBF gamma at which two typical rows of the fleet have a kernel value of 1/e."""
    samples = [samples[i] for i in some_of(len(samples), _BANDWIDTH_ROWS, seed)]
    each = _BANDWIDTH_ROWS // len(samples)
    pooled = np.vstack([sample[some_of(len(sample), each, seed)] for sample in samples])
    partners = np.random.default_rng(seed).integers(len(pooled), size=(8, len(pooled)))
    squares = ((pooled - pooled[partners]) ** 2).sum(axis=-1)
    squares = squares[squares > 1e-12]
    return 1 / float(np.median(squares)) if len(squares) else 1.0


def _features(X: Floats, scale: Scale) -> Floats:
    Z = np.clip((X - scale.centre) / scale.scale, -_FARTHEST, _FARTHEST)
    return np.asarray(Z / np.sqrt(X.shape[1]))


def _approximate(samples: Sequence[Floats], seed: int) -> Floats:
    spread = np.sqrt(2 * median_gamma(samples, seed))
    shape = samples[0].shape[1], _FREQUENCIES
    # Single precision, because its sines are many times faster and sampling noise is far larger.
    frequencies = np.random.default_rng(seed).normal(0, spread, shape).astype(np.float32)
    means = np.empty((len(samples), 2, _FREQUENCIES))
    for mean, sample in zip(means, samples, strict=True):
        angles = sample.astype(np.float32) @ frequencies
        average = np.full(len(sample), 1 / len(sample), dtype=np.float32)
        mean[:] = average @ np.cos(angles), average @ np.sin(angles)
    flat = means.reshape(len(samples), -1) / np.sqrt(_FREQUENCIES)
    squares = flat @ flat.T
    norms = squares.diagonal().copy()
    squares *= -2
    squares += np.add.outer(norms, norms)
    # Each row's kernel with itself makes small samples look far from everything: take it out.
    bias = (1 - norms) / np.maximum([len(sample) - 1 for sample in samples], 1)
    # That can go below zero. A floor that keeps the order spares the lasso's graph from ties.
    np.maximum(squares - np.add.outer(bias, bias), _FLOOR * squares, out=squares)
    np.fill_diagonal(squares, 0.0)
    return np.asarray(np.sqrt(squares.clip(min=0.0)))
