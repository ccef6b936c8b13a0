"""Whether each node should switch to its shared model.

A node's own validation rows are few, and following them alone would pick the luckier model as often
as the better one. So each node's paired gain is shrunk toward the fleet's, by as much as it is
noisy beside the real differences between nodes (a random-effects model).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from fleetfit_core.learning.model import Model
from fleetfit_core.learning.sharing.path import yardsticks
from fleetfit_core.learning.sharing.records import Score

FEWEST_CHECKS = 3  # validation rows, below which a model counts as unverified

_WORTH = 0.01  # of a yardstick, so about 2% of a typical loss: less is not worth a new model
# An incumbent was tuned or accepted on the very rows that now judge it. Being the better of just
# two equal models there flatters it by 1/√(2π) standard errors, which no fleet averages out.
_FLATTERY = 0.4
_PRIOR_ROWS = 10  # the weight of the fleet's noise in the estimate of one node's
_FEWEST_PEERS = 4
_CLEARLY = 2.5  # standard errors at which a node's own rows overrule the fleet


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a run gives one node.

    `loss` is the mean loss on `rows` validation rows of a fit that had not seen them, and
    `incumbent_loss` that of the model in force. `model` was then refitted on all the rows. A node
    that was not in the fit took its model from `neighbours`.
    """

    model: Model
    adopt: bool
    verified: bool
    loss: float | None
    cluster: int
    rows: int = 0
    incumbent_loss: float | None = None
    neighbours: tuple[str, ...] = ()

    def sentence(self) -> str:
        """The decision and its evidence, in plain words."""
        source = "the shared model"
        if self.neighbours:
            source = f"a model from its neighbours ({', '.join(self.neighbours)})"
        decision = f"Takes {source}" if self.adopt else f"Keeps its model over {source}"
        if self.loss is None:
            return f"{decision}, which is unverified: the node has not scored it."
        evidence = f"{'error' if self.model.labels else 'RMSE'} {self._figure(self.loss)}"
        if self.incumbent_loss is not None:
            evidence += f" against its model's {self._figure(self.incumbent_loss)}"
        evidence += f" on {self.rows:,} validation row{'s' * (self.rows != 1)}"
        if not self.verified:
            evidence += ", too few to verify it"
        if self.incumbent_loss is not None and self.adopt != (self.loss < self.incumbent_loss):
            evidence += "; that could be chance, so the fleet's result decides"
        return f"{decision}: {evidence}."

    def _figure(self, loss: float) -> str:
        return f"{loss:.1%}" if self.model.labels else f"{loss**0.5:.3g}"


def switchers(scores: Mapping[str, Score]) -> tuple[set[str], bool]:
    """The nodes that can expect to gain by switching, and whether the fleet as a whole can."""
    paired = {node: score for node, score in scores.items() if score.incumbent is not None}
    if not paired:
        return set(), False
    # Nodes with few rows have the most to gain, and the precise ones with many would outvote them.
    sizes = {node: score.rows.bit_length() for node, score in paired.items()}
    found, fleet_gains = _gainers(paired)
    for size in set(sizes.values()):
        peers = {node: score for node, score in paired.items() if abs(sizes[node] - size) <= 1}
        if _FEWEST_PEERS <= len(peers) < len(paired):
            found |= {node for node in _gainers(peers)[0] if sizes[node] == size}
    return found, fleet_gains


def _gainers(paired: Mapping[str, Score]) -> tuple[set[str], bool]:
    rows, new, old, errors = np.array(
        [(s.rows, s.loss, s.incumbent, s.error) for s in paired.values()], dtype=np.float64
    ).T
    yardstick = np.maximum(yardsticks(old, new), errors)
    gains = (old + _FLATTERY * errors - new) / yardstick
    # Five rows on which two models agree show no noise, and yet say little.
    per_row = rows * (errors / yardstick) ** 2
    noise = (rows * per_row + _PRIOR_ROWS * per_row.mean()) / (rows + _PRIOR_ROWS) / rows + 1e-12
    # A node that is far apart from the rest neither speaks for them nor follows them.
    middle = np.median(gains)
    chance = np.sqrt(np.minimum(noise, per_row.mean() / rows + 1e-12))
    reach = _CLEARLY * np.maximum(1.5 * np.median(np.abs(gains - middle)), chance)
    usual = np.abs(gains - middle) <= reach
    precision = usual / noise
    spread = np.average(
        (gains - np.average(gains, weights=precision)) ** 2 - noise, None, precision
    )
    between = max(float(spread), 0.0)
    precision = usual / (noise + between)
    # λ was chosen on these same rows, so the fleet's gain is taken one standard error down.
    fleet = float(np.average(gains, weights=precision) - precision.sum() ** -0.5)
    shrunk = fleet + between / (between + noise) * (gains - fleet)
    expected = np.where(usual & (gains**2 <= _CLEARLY**2 * noise), shrunk, gains)
    return set(compress(paired, expected > _WORTH)), fleet > _WORTH
