"""The losses, as functions of scores and targets of one shape."""

from typing import Literal

import numpy as np

from fleetfit_core.learning.arrays import Floats

LossName = Literal["hinge", "epsilon_insensitive", "logistic"]


def smoothed(
    loss: LossName, epsilon: float, s: Floats, y: Floats, slope: Floats, sigma: float
) -> tuple[Floats, Floats]:
    """Slope and curvature of the loss's augmented Lagrangian around the multipliers `slope`."""
    if loss == "logistic":
        wrong = 0.5 - 0.5 * np.tanh(0.5 * y * s)
        return -y * wrong, wrong * (1 - wrong)
    raw = slope + sigma * (s - y)
    if loss == "hinge":
        new = np.clip(raw, np.minimum(-y, 0), np.maximum(-y, 0))
        return new, sigma * (new == raw)
    raw = raw - np.clip(raw, -sigma * epsilon, sigma * epsilon)
    return np.clip(raw, -1, 1), sigma * ((raw != 0) & (np.abs(raw) < 1))
