"""Settles the feature map, and where the path starts, before any round is spent.

Every kernel would need a run of its own, so the coordinator rehearses them on the surveys' samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.model import rbf
from fleetfit_core.learning.rows import Spec
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.sharing.features import FeatureMap
from fleetfit_core.learning.sharing.records import Setup
from fleetfit_core.learning.sharing.rehearsal import FAR, WORTH, Rehearsal, Sample, rehearse
from fleetfit_core.learning.survey import Survey

_GAMMAS = 4.0 ** np.arange(-3, 4)  # times 1 / features, smoothest first
_ROWS = 8_000
_POOL = 2_000  # readings that may become landmarks
_LANDMARKS = 256
_FEW_LANDMARKS = 16
_SPARED = 0.015  # the share of the loss that may be given up for fewer landmarks
_CELLS = 7_000_000  # the coordinator keeps a few width × width matrices for every node
_UNEXPLAINED = 1e-4  # of a reading's kernel value, at which it needs no landmark of its own
_REWEIGHINGS = 3
_LEAST_RELEVANCE = 0.02


@dataclass(frozen=True)
class Pilot:
    """`C` suits one fit on its own, and `pooled` says whether one fit for all did best."""

    setup: Setup
    C: float
    pooled: bool


def pilot(
    surveys: Sequence[Survey], spec: Spec, labels: tuple[str, ...], rng: np.random.Generator
) -> Pilot:
    """The setup that validates best on the samples of `surveys`."""
    scale = fleet_scale(surveys)
    linear = FeatureMap(scale.centre, scale.scale, np.zeros((0, len(scale.centre))))
    plain = Setup(spec, linear, labels, scale.target_centre, scale.target_scale)
    shuffled = [surveys[i].sample for i in rng.permutation(len(surveys))]
    labelled = (rows.coded(labels).labelled() for rows in shuffled)
    samples = [Sample.of(rows, plain) for rows in labelled if len(rows)]
    samples.sort(key=lambda sample: not sample.held.any())
    samples = samples[: 1 + np.searchsorted(np.cumsum([len(s.rows) for s in samples]), _ROWS)]
    # Nodes without labels help to place the landmarks, as their models must cover their readings.
    share = 1 + 2 * _POOL // len(surveys)
    pool = rng.permutation(np.vstack([rng.permutation(rows.X)[:share] for rows in shuffled]))
    # About √rows landmarks are enough for Nyström, and more would cost more bytes than the rows.
    affordable = min(2 * sum(survey.labelled for survey in surveys), _CELLS / len(surveys))
    most = min(max(int(affordable**0.5), _FEW_LANDMARKS), _LANDMARKS)
    kernels = _Kernels(plain, pool[:_POOL], most, rng)

    if not any(sample.held.any() for sample in samples):
        setup = kernels.setup(scale.scale, 0.25) if spec.kernel == "rbf" else plain
        return Pilot(setup, 1.0, True)
    best = kernels.best(samples) if spec.kernel == "rbf" else rehearse(plain, samples)
    if labels:
        return Pilot(best.setup, 1 / best.ridge, best.pooled)
    # Near a typical residual r, C·|r| pulls on the weights as r² / (2·ridge) does.
    residual = max(best.typical, 1e-3)
    return Pilot(replace(best.setup, epsilon=residual / 2), residual / best.ridge, best.pooled)


@dataclass(frozen=True, eq=False)
class _Kernels:
    """RBF setups with at most `most` landmarks, drawn from the raw readings `pool`."""

    plain: Setup
    pool: Floats
    most: int
    rng: np.random.Generator

    def setup(self, scale: Floats, sharpness: float) -> Setup:
        centre, gamma = self.plain.features.centre, sharpness / len(scale)
        Z = np.clip((self.pool - centre) / scale, -10 * FAR, 10 * FAR)
        landmarks = _landmarks(Z, gamma, self.most, self.rng)
        features = FeatureMap(centre, scale, landmarks, gamma, trend=not self.plain.labels)
        return replace(self.plain, features=features)

    def best(self, samples: Sequence[Sample]) -> Rehearsal:
        """Choose the kernel's width, then each feature's weight in it, then how few landmarks."""
        scale = self.plain.features.scale
        best, failures = None, 0
        for sharpness in _GAMMAS.tolist():
            tried = rehearse(self.setup(scale, sharpness), samples)
            failures += 1
            if best is None or _beats(tried, best):
                best, failures = tried, 0
            if failures == 2:
                break
        assert best is not None

        sharpness = best.setup.features.gamma * len(scale)
        for _ in range(_REWEIGHINGS if len(scale) > 1 else 0):
            tried = rehearse(
                self.setup(scale / _relevance(best, samples, scale), sharpness), samples
            )
            if not _beats(tried, best):
                break
            best = tried

        # A round's bytes grow with the landmarks, and its work with their cube.
        full = best
        while len(landmarks := best.setup.features.landmarks) > _FEW_LANDMARKS:
            fewer = replace(best.setup.features, landmarks=landmarks[: len(landmarks) * 2 // 3])
            tried = rehearse(replace(best.setup, features=fewer), samples)
            if tried.loss > (1 + _SPARED) * full.loss:
                break
            best = tried
        return best


def _beats(one: Rehearsal, other: Rehearsal) -> bool:
    return one.loss < (1 - WORTH) * other.loss


def _landmarks(Z: Floats, gamma: float, most: int, rng: np.random.Generator) -> Floats:
    """Rows of Z (n, d) by randomly pivoted Cholesky, so that any first few are a good choice too.

    Each is drawn in proportion to what the earlier ones leave unexplained.
    """
    factor = np.zeros((most, len(Z)))
    unexplained = np.ones(len(Z))
    chosen: list[int] = []
    while len(chosen) < most and unexplained.any():
        pivot = int(rng.choice(len(Z), p=unexplained / unexplained.sum()))
        done = factor[: len(chosen)]
        column = rbf(Z, Z[[pivot]], gamma)[:, 0] - done[:, pivot] @ done
        factor[len(chosen)] = column / np.sqrt(unexplained[pivot])
        unexplained -= factor[len(chosen)] ** 2
        # A landmark that adds next to nothing would make the model's coefficients huge.
        unexplained[unexplained < _UNEXPLAINED] = 0.0
        chosen.append(pivot)
    return Z[chosen]


def _relevance(fit: Rehearsal, samples: Sequence[Sample], scale: Floats) -> Floats:
    """(d,) how steeply the fit varies along each feature, per unit of `scale`; 1 is typical.

    Stretching the kernel by it spends the landmarks on the features that matter.
    """
    features = fit.setup.features
    squares = np.full(len(scale), 1e-30)
    for sample, weights in zip(samples, fit.weights, strict=True):
        Z = (sample.rows.X - features.centre) / features.scale
        kernel = rbf(Z, features.landmarks, features.gamma)
        model = features.model(weights, fit.setup.labels)
        for linear, dual in zip(model.linear.T, model.dual.T, strict=True):
            bent = (kernel * dual) @ features.landmarks - (kernel @ dual)[:, None] * Z
            squares += ((linear + 2 * features.gamma * bent) ** 2).sum(axis=0)
    squares *= (scale / features.scale) ** 2
    return np.asarray(np.maximum(np.sqrt(squares / squares.mean()), _LEAST_RELEVANCE))
