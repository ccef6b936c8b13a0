"""The coordinator's guess, from surveys alone, at how each check would come out.

MMD says that two nodes' readings differ, but not whether the difference would hurt a model. So a
small ridge model is fitted to each sample and scored on the others, as it is and moved. The guess
only orders the work: the recipient's own check decides.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from fleetfit_core.learning.arrays import Floats, Ints
from fleetfit_core.learning.reuse.check import allowed_loss
from fleetfit_core.learning.reuse.settings import ReuseSettings
from fleetfit_core.learning.ridge import signs
from fleetfit_core.learning.rows import Spec
from fleetfit_core.learning.scale import fleet_labels, fleet_scale
from fleetfit_core.learning.survey import SAMPLE_ROWS, Survey, divisor, fences, some_of
from fleetfit_core.learning.validation import row_weights

_Singles = npt.NDArray[np.float32]

_WAVES = 24
_PENALTY = 0.1
_FARTHEST = 1e4
_BLOCK_CELLS = 1 << 19
_EXACT = 1e-3  # a share of the target's variance below which losses are not told apart


class Forecast:
    """Nodes are indices into `surveys`. Samples are padded to one length with rows of no weight."""

    def __init__(self, surveys: Sequence[Survey], spec: Spec, settings: ReuseSettings) -> None:
        scale, labels = fleet_scale(surveys), fleet_labels(surveys)
        d, k = len(scale.centre), len(labels) if len(labels) > 2 else 1
        length = min(SAMPLE_ROWS, max(len(survey.sample) for survey in surveys))
        # The first axis is the view: in the fleet's scale (as it is), or the node's own (moved).
        Z = np.zeros((2, len(surveys), length, d), dtype=np.float32)
        self._targets = np.zeros((2, len(surveys), length, k), dtype=np.float32)
        self._weights = np.zeros((len(surveys), length), dtype=np.float32)
        self._units = np.ones((2, len(surveys)))  # turns a view's loss into the fleet's units
        for node, survey in enumerate(surveys):
            rows = (survey.sample.coded(labels) if labels else survey.sample).labelled()
            if not len(rows):
                continue
            rows, own = rows.take(some_of(len(rows), length)), survey.moments
            Z[0, node, : len(rows)] = _standard(rows.X, scale.centre, scale.scale)
            Z[1, node, : len(rows)] = _standard(rows.X, own.mean, divisor(own.deviation))
            targets = self._targets[:, node, : len(rows)]
            if labels:
                targets[:] = signs(rows)
            else:
                y, unit = (
                    np.clip(rows.y, *fences(rows.y)),
                    own.target_deviation or scale.target_scale,
                )
                targets[0, :, 0] = _standard(y, scale.target_centre, scale.target_scale)
                targets[1, :, 0] = _standard(y, own.target_mean or 0.0, unit)
                self._units[1, node] = np.clip(unit / scale.target_scale, 1e-9, 1e9) ** 2
            self._weights[node, : len(rows)] = row_weights(rows, spec) / len(rows)
        self._features = _expand(Z, spec)
        self._solutions, own_losses = self._fit()
        mean = np.einsum("nr,nrk->nk", self._weights, self._targets[1])[:, None]
        variance = np.einsum("nr,nrk->n", self._weights, (self._targets[1] - mean) ** 2)
        ceiling = variance * self._units[1]
        reference = np.minimum((own_losses * self._units).min(axis=0), ceiling)
        reference = np.maximum(reference, _EXACT * ceiling + 1e-12)
        self._allowed = allowed_loss(
            reference, ceiling, settings.tolerance, settings.measure, squared=not labels
        )

    def excess(self, donors: Ints, recipients: Ints, may_move: bool = True) -> Floats:
        """(donors, recipients) expected loss over the most allowed. Under 1 should pass."""
        losses = np.empty((1 + may_move, len(donors), len(recipients)))
        _, _, length, k = self._targets.shape
        step = max(1, _BLOCK_CELLS // (length * max(k * len(donors), self._features.shape[-1])))
        for view, found in enumerate(losses):
            solutions = np.hstack(list(self._solutions[view, donors]))
            for start in range(0, len(recipients), step):
                block = recipients[start : start + step]
                errors = (self._features[view, block] @ solutions).reshape(
                    len(block), length, -1, k
                )
                errors -= self._targets[view, block, :, None]
                errors *= errors
                summed = self._weights[block, None] @ errors.reshape(len(block), length, -1)
                loss = summed.reshape(len(block), -1, k).sum(axis=-1).T
                found[:, start : start + step] = loss * self._units[view, block]
        return np.asarray(losses.min(axis=0) / self._allowed[recipients])

    def _fit(self) -> tuple[_Singles, Floats]:
        """Each sample's (view, node, features, k) ridge solution and (view, node) expected loss."""
        views, nodes, length, width = self._features.shape
        solutions = np.empty((views, nodes, width, self._targets.shape[-1]), dtype=np.float32)
        losses = np.empty((views, nodes))
        rows = np.maximum(np.count_nonzero(self._weights, axis=1), 1)
        penalty = np.diag(np.append(np.full(width - 1, _PENALTY), 1e-6))
        step = max(1, _BLOCK_CELLS // (views * max(length, width) * width))
        for start in range(0, nodes, step):
            block = slice(start, start + step)
            F, targets = self._features[:, block].astype(np.float64), self._targets[:, block]
            weights = self._weights[block] * rows[block, None]
            weighted = (F * weights[..., None]).swapaxes(-1, -2)
            gram = weighted @ F
            inverse = np.linalg.inv(gram * (1 + 1e-12 * np.eye(width)) + penalty)
            solutions[:, block] = solution = inverse @ (weighted @ targets)
            fitted = np.einsum("nr,vnrk->vn", self._weights[block], (F @ solution - targets) ** 2)
            # Generalised cross-validation: a fit looks better than it is by the freedom it used.
            freedom = (inverse * gram).sum(axis=(-1, -2)) / rows[block]
            losses[:, block] = fitted / np.maximum(1 - freedom, 1e-3) ** 2
        return solutions, losses


def _standard(values: Floats, centre: Floats | float, scale: Floats | float) -> Floats:
    return np.asarray(np.clip((values - centre) / scale, -_FARTHEST, _FARTHEST))


def _expand(Z: _Singles, spec: Spec) -> _Singles:
    """The features themselves, random Fourier features if the kernel is RBF, and a constant."""
    d, waves = Z.shape[-1], _WAVES if spec.kernel == "rbf" else 0
    features = np.ones((*Z.shape[:-1], d + waves + 1), dtype=np.float32)
    features[..., :d] = Z
    if waves:
        rng = np.random.default_rng(0)
        angles = Z @ rng.normal(0, np.sqrt(2 / d), (d, waves)).astype(np.float32)
        angles += rng.uniform(0, 2 * np.pi, waves).astype(np.float32)
        np.multiply(np.cos(angles, out=angles), np.float32(np.sqrt(2 / waves)), features[..., d:-1])
    return features
