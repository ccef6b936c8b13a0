"""How a run is going, in plain values for the status command and the dashboard."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class PathPoint:
    """Settings tried for `rounds` rounds. `score` is the nodes' mean RMSE or error rate."""

    lam: float
    C: float | None
    rounds: int
    score: float | None


@dataclass
class Progress:
    """`residuals` holds each round's primal and dual residual; Mocha's are its duality gap and 0.

    `lam` and `C` are those being tried, and at the end those chosen. `converged` says whether the
    last fit met its tolerance. `stopped` is None until the run ends, and then says why.
    """

    method: Literal["lasso", "mocha"]
    edges: tuple[tuple[str, str, float], ...]
    gamma: float | None
    landmarks: int
    epsilon: float | None
    lam: float | None = None
    C: float | None = None
    rounds: int = 0
    converged: bool = False
    residuals: list[tuple[float, float]] = field(default_factory=list)
    path: list[PathPoint] = field(default_factory=list)
    clusters: int | None = None
    stopped: str | None = None
