"""Maximum mean discrepancy between every pair of nodes."""

from collections.abc import Sequence

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.scale import Scale
from fleetfit_core.learning.survey import Survey


def distances(surveys: Sequence[Survey], scale: Scale, seed: int) -> Floats:
    """(nodes, nodes) MMD, from 0 for the same distribution to at most 2. Not squared."""
    rng = np.random.default_rng(seed)
    d = len(scale.centre)
    labels = tuple(sorted({label for s in surveys for label in s.sample.labels}))
    W = rng.standard_normal((d + max(1, len(labels)), 128)) / np.sqrt(d + 1)
    alone, joint = np.zeros((2, len(surveys), 256))
    known = np.zeros(len(surveys), dtype=np.bool_)
    for i, survey in enumerate(surveys):
        angles = (survey.sample.X - scale.centre) / scale.scale @ W[:d]
        alone[i] = np.hstack([np.cos(angles), np.sin(angles)]).mean(axis=0)
        y = survey.sample.coded(labels).y if survey.sample.labels else survey.sample.y
        has = ~np.isnan(y)
        if has.any():
            known[i] = True
            t = (y[has, None] - scale.target_centre) / scale.target_scale
            angles = angles[has] + (W[d + y[has].astype(int)] if labels else t * W[d])
            joint[i] = np.hstack([np.cos(angles), np.sin(angles)]).mean(axis=0)
    return np.where(known & known[:, None], _between(joint), _between(alone))


def _between(means: Floats) -> Floats:
    gram = means @ means.T / 128
    norms = gram.diagonal()
    return np.asarray(np.sqrt(np.maximum(norms + norms[:, None] - 2 * gram, 0)))
