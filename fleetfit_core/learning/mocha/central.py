"""The coordinator's side of Mocha (Algorithm 1): it holds V and Ω, and measures the duality gap."""

from collections.abc import Sequence

import numpy as np

from fleetfit_core.learning.arrays import Floats, Ints
from fleetfit_core.learning.mocha.local import Ascent, Subproblem

# Without it WᵀW is singular when nodes outnumber features. With less, Ω locks onto early errors.
_EPSILON = 1e-2
_COUPLING = 10.0  # of a fixed Ω: how much more a difference between neighbours costs than a weight
_OUTSIZE = 4.0  # times the median node's norm
_GONE = 4  # silent rounds, after which a node's α fades toward 0
_RELEARN_GAP = 0.1  # Ω waits for weights that are near their optimum under the last Ω
_RELEARN_ROUNDS = 5
_EARLY_TRUST = 0.2


def graph_omega(nodes: int, edges: Ints, weights: Floats) -> Floats:
    """(nodes, nodes) the identity plus the graph's Laplacian, which pulls neighbours together."""
    links = np.zeros((nodes, nodes))
    links[edges[:, 0], edges[:, 1]] = links[edges[:, 1], edges[:, 0]] = _COUPLING * weights
    return np.asarray(np.diag(1 + links.sum(axis=1)) - links)


class Mocha:
    """Call `restart`, then `steps` and `absorb` in turn until `converged` or out of patience.

    `shape` is (p, k), that of one node's weights. With no `omega` (nodes, nodes), Ω is learnt.
    Either way it is scaled so that Ω⁻¹ has a trace of 1.
    """

    def __init__(
        self,
        nodes: int,
        shape: tuple[int, int],
        omega: Floats | None = None,
        tolerance: float = 1e-3,
        passes: float = 3.0,
    ) -> None:
        self._learns = omega is None
        self._tolerance = tolerance
        self._passes = passes
        self._V = np.zeros((nodes, *shape))
        self._duals = np.zeros(nodes)  # NaN where the node's rows have changed since
        self._silences = np.zeros(nodes, dtype=np.intp)
        self._relate(np.eye(nodes) if omega is None else np.asarray(np.linalg.inv(omega), float))
        self._lam = 1.0
        self.restart(1.0)

    def restart(self, lam: float, new_rows: bool = False) -> None:
        """Go on from the same α with another λ, or after the nodes' rows have changed."""
        # W grows as 1/λ, unless α shrinks too. The dual terms are concave, so they stay bounds.
        shrink = min(lam / self._lam, 1.0)
        self._V *= shrink
        self._duals *= np.nan if new_rows else shrink
        self._lam = lam
        self._gaps = np.zeros(len(self._V))
        self._losses = np.zeros(len(self._V))
        self._rounds_on_omega = 0
        self.gap = 1.0
        self.converged = False
        self._reweigh()

    def steps(self) -> list[Subproblem]:
        return [
            Subproblem(self.solution[t], self._V[t].copy(), stride, self._passes)
            for t, stride in enumerate((self._reach / self._lam).tolist())
        ]

    def absorb(self, answers: Sequence[Ascent | None]) -> None:
        """Take the answers to the last steps. A node that gave none keeps its α, as Θ = 1 allows.

        `gap` becomes the relative duality gap at the weights that those steps carried, with a
        silent node's share of it carried from its last answer.
        """
        if not any(answers):
            return
        self._silences += 1
        for t, answer in enumerate(answers):
            # Every real α obeys weak duality.
            if answer and answer.dual <= answer.loss + np.vdot(self.solution[t], answer.v) + 1e-6:
                self._take(t, answer)
        shares = self._losses + np.einsum("tpk,tpk->t", self.solution, self._V) / 2
        self.gap = min(float(self._gaps.sum() / max(shares.sum(), 1e-12)), 1.0)
        self._rounds_on_omega += 1
        self.converged = bool(
            self.gap <= self._tolerance
            # A broken sensor's loss can dwarf the gaps of all the other nodes.
            and np.median(self._gaps) <= 10 * self._tolerance * np.median(np.abs(shares)) + 1e-12
            # A learnt Ω must be the one that the weights themselves imply.
            and not (self._learns and self._rounds_on_omega > 1)
        )
        if self.converged:
            return
        # A dead node's v would push on the others for ever, whatever its loss had become.
        gone = self._silences >= _GONE
        for state in (self._V, self._duals, self._gaps, self._losses):
            state[gone] /= 2
        self._reweigh()
        if self._learns and (self.gap < _RELEARN_GAP or self._rounds_on_omega >= _RELEARN_ROUNDS):
            self._learn_omega()

    def _take(self, t: int, answer: Ascent) -> None:
        w, held = self.solution[t], self._V[t]
        gap = answer.loss - self._duals[t] + np.vdot(w, held)
        self._gaps[t] = answer.loss if np.isnan(gap) else max(gap, 0.0)
        self._losses[t], self._silences[t] = answer.loss, 0
        move = answer.v - held
        cost = np.vdot(move, w) + self._reach[t] / self._lam / 2 * np.vdot(move, move)
        # A node that restarted has lost its α, and may need some rounds to beat the old one.
        if np.isnan(gap) or answer.dual - self._duals[t] >= cost:
            self._V[t], self._duals[t] = answer.v, answer.dual

    def _learn_omega(self) -> None:
        """Ω⁻¹ = (WᵀW + εI)^½, by a thin SVD, as there may be far more nodes than weights."""
        W = self.solution.reshape(len(self._V), -1)
        # A broken sensor's huge weights would take all of the trace, and flatten every other model.
        norms = np.linalg.norm(W, axis=1, keepdims=True) + 1e-4
        W = W * np.minimum(1, _OUTSIZE * np.median(norms) / norms)
        U, values, _ = np.linalg.svd(W, full_matrices=False)
        S = (U * (np.sqrt(values**2 + _EPSILON) - _EPSILON**0.5)) @ U.T
        S[np.diag_indices(len(S))] += _EPSILON**0.5
        # Weights that are far from their optimum would lock Ω onto their errors, if trusted fully.
        trust = 1.0 if self.gap < _RELEARN_GAP else _EARLY_TRUST
        self._relate(trust * S / np.trace(S) + (1 - trust) * self._S)
        self._rounds_on_omega = 0
        self._reweigh()

    def _relate(self, S: Floats) -> None:
        self._S = S / np.trace(S)
        # σ′·S_tt, with σ′ taken for each node: diagonal dominance still makes every step safe.
        self._reach = np.abs(self._S).sum(axis=1)

    def _reweigh(self) -> None:
        self.solution: Floats = np.tensordot(self._S, self._V, axes=1) / self._lam
