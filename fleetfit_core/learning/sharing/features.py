"""The feature map that the whole fleet shares, in which every node's model is linear."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats, require_shape
from fleetfit_core.learning.model import Model, levelled, rbf

MOST_LANDMARKS = 512
_JITTER = 1e-8  # keeps the landmarks' kernel matrix positive definite on every platform


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Scaled readings z = (x − centre) / scale, or with landmarks, Nyström features of them.

    centre, scale: (d,). landmarks: (m, d) in the units of z, with m = 0 for linear models. With
    L·Lᵀ the landmarks' kernel matrix, the features are L⁻¹·rbf(landmarks, z): their inner products
    approximate the kernel, so ‖w‖ is the model's kernel norm. Each side derives L for itself,
    because it is unique and far larger than the landmarks. With a `trend`, z comes first, so that
    the model follows a line beyond its landmarks.
    """

    centre: Floats
    scale: Floats
    landmarks: Floats
    gamma: float = 1.0
    trend: bool = False

    def __post_init__(self) -> None:
        require_shape("centre", self.centre, None)
        require_shape("scale", self.scale, len(self.centre))
        require_shape("landmarks", self.landmarks, None, len(self.centre))
        if (self.scale <= 0).any() or not 0 < self.gamma < np.inf:
            raise DataError("a feature map's scale and gamma must be positive")
        if len(self.landmarks) > MOST_LANDMARKS:
            raise DataError(f"a feature map has at most {MOST_LANDMARKS} landmarks")

    @property
    def width(self) -> int:
        return self._straight + len(self.landmarks)

    @property
    def _straight(self) -> int:
        """How many of the features are z itself."""
        return len(self.centre) if self.trend or not len(self.landmarks) else 0

    @cached_property
    def _whitener(self) -> Floats:
        kernel = rbf(self.landmarks, self.landmarks, self.gamma)
        np.fill_diagonal(kernel, 1 + _JITTER)
        return np.asarray(np.linalg.inv(np.linalg.cholesky(kernel)).T, dtype=np.float64)

    def transform(self, X: Floats) -> Floats:
        """(n, d) raw readings to (n, width) features."""
        Z = (X - self.centre) / self.scale
        if not len(self.landmarks):
            return Z
        curved = rbf(Z, self.landmarks, self.gamma) @ self._whitener
        return np.hstack([levelled(Z), curved]) if self.trend else curved

    def model(self, weights: Floats, labels: tuple[str, ...]) -> Model:
        """The model of raw readings that has `weights` (width + 1, k), the intercept last."""
        straight, intercept = self._straight, weights[-1]
        linear, dual = np.zeros((len(self.centre), len(intercept))), weights[straight:-1]
        linear[:straight] = weights[:straight]
        if len(self.landmarks):
            dual = self._whitener @ dual
        return Model(
            self.centre, self.scale, linear, self.landmarks, dual, intercept, self.gamma, labels
        )
