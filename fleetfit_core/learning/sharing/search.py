"""The rounds of a run, written straight through: each `yield` asks the nodes and gets results.

The nodes fit without their validation rows while λ and then C are walked, and with them at the end.
"""

from collections.abc import Generator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from fleetfit_core.learning.arrays import Floats, Ints
from fleetfit_core.learning.sharing.methods import Method
from fleetfit_core.learning.sharing.path import gain
from fleetfit_core.learning.sharing.progress import PathPoint, Progress
from fleetfit_core.learning.sharing.records import Result, Round, Score
from fleetfit_core.learning.sharing.settings import SharingSettings

T = TypeVar("T")
Script = Generator[dict[str, Round], Mapping[str, Result], T]

_SETTLED = 0.002  # a change in validation from one round to the next that is not worth another
_C_FACTOR, _C_STEPS = 8.0, 2
_ASKINGS = 2
_SILENT_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Fit:
    """The members' `weights` (members, width + 1, outputs), and how they validated.

    `losses` is each member's RMSE or error rate, and NaN where it gave no score.
    """

    weights: Floats
    clusters: Ints
    fused: bool
    scores: dict[str, Score]
    losses: Floats


class Search:
    """Drives `method` over the nodes named in `members`, and keeps `progress` up to date."""

    def __init__(
        self,
        method: Method,
        members: Sequence[str],
        classifies: bool,
        settings: SharingSettings,
        progress: Progress,
    ) -> None:
        self._method, self._members = method, members
        self._classifies, self._settings, self._progress = classifies, settings, progress
        self._final_rounds = min(2 * method.rounds_per_fit, settings.max_rounds // 2)
        self._silence = 0
        self.heard: set[str] = set()  # the members that have answered a step
        self.scorers: set[str] = set()  # and those that have given a score
        self.cut_short: str | None = None  # why, if a walk could not go to its end

    def choose_lam(self) -> Script[Fit]:
        """Leaves the method as it was at the best λ, so that what follows starts warm."""
        path, best, warm = self._method.path(), None, self._method
        while path.value is not None:
            fit = yield from self._fit(path.value)
            # With no scores there is nothing to compare, and nothing to gain by going on.
            if (fit.scores or not best) and path.record(fit.losses, fit.fused):
                best, warm = fit, deepcopy(self._method)
            if not fit.scores or (path.value and not self._can_try_another()):
                break
        assert best is not None
        self._method, self._progress.lam = warm, path.best
        return best

    def choose_C(self, best: Fit) -> Script[Fit]:
        """C began as large as one fused fleet needs, so smaller clusters may do better with less.

        λ falls with it, which keeps the sharing as it is and changes only the smoothness.
        """
        if best.fused or not self._method.may_lower_C:
            return best
        progress = self._progress
        for _ in range(_C_STEPS):
            C, lam = progress.C, progress.lam
            if not (C and lam and best.scores and self._can_try_another()):
                break
            warm = deepcopy(self._method)
            progress.C = self._method.C = C / _C_FACTOR
            fit = yield from self._fit(lam / _C_FACTOR)
            if gain(best.losses, fit.losses)[0] < _SETTLED:
                self._method, progress.C, progress.lam = warm, C, lam
                break
            best = fit
        return best

    def ask_scores(self, questions: Mapping[str, Round]) -> Script[dict[str, tuple[Score, ...]]]:
        """Rounds that hold only trials, asked again of the nodes that did not answer."""
        scores: dict[str, tuple[Score, ...]] = {}
        for _ in range(_ASKINGS):
            number = self._progress.rounds
            due = {n: replace(r, number=number) for n, r in questions.items() if n not in scores}
            if not due or not self._spare(1):
                break
            silence = self._silence
            results = yield from self._ask(due)
            self._silence = silence  # these few being gone says nothing of the rest
            scores |= {node: result.scores for node, result in results.items()}
        return scores

    def refit(self, held_out: Fit) -> Script[Fit]:
        """Fit all the rows. Short of convergence, keep whichever round the nodes scored best."""
        most = self._final_rounds if self._settings.lam is None else self._settings.max_rounds
        self._method.restart(self._progress.lam or 0.0, final=True)
        best = held_out
        for done in range(most):
            if not self._spare(0):
                break
            fit = yield from self._round(final=True, scored=done > 0)
            if self._progress.converged:
                return self._now()
            if fit.scores and gain(best.losses, fit.losses)[0] >= -_SETTLED:
                best = fit
        return best if held_out.scores else self._now()

    def _fit(self, lam: float) -> Script[Fit]:
        """Go on until the fit converges or validation settles."""
        began, self._progress.lam = self._progress.rounds, lam
        self._method.restart(lam, final=False)
        fit = yield from self._round(final=False, scored=False)
        # The first fit starts from nothing, and the later ones from it.
        most = self._method.rounds_per_fit * (1 if began else 2)
        for _ in range(1, most):
            if not self._spare(self._final_rounds):
                break
            last, fit = fit, (yield from self._round(final=False, scored=True))
            level = last.scores and abs(gain(last.losses, fit.losses)[0]) < _SETTLED
            settled = level and sum(self._progress.residuals[-1]) < self._method.near
            # A lost score is stood in for by the node's last, from nearly the same weights.
            fit = self._scored(fit, last.scores | fit.scores)
            if settled or self._progress.converged:
                break
        score = float(np.nanmean(fit.losses)) if fit.scores else None
        rounds = self._progress.rounds - began
        self._progress.path.append(PathPoint(lam, self._method.C, rounds, score))
        return fit

    def _round(self, final: bool, scored: bool) -> Script[Fit]:
        """One round. If `scored`, the nodes also score the solution that it starts from."""
        before = self._now()
        rounds = self._method.rounds(Round(self._progress.rounds, final=final))
        results = yield from self._ask(
            {
                node: replace(round, trials=(weights,)) if scored else round
                for node, round, weights in zip(self._members, rounds, before.weights, strict=True)
            }
        )
        self.heard |= {node for node, result in results.items() if result.lasso or result.mocha}
        residuals = self._method.absorb([results.get(node) for node in self._members])
        self._progress.residuals.append(residuals)
        self._progress.converged = bool(results) and self._method.converged
        scores = {node: result.scores[0] for node, result in results.items() if result.scores}
        self.scorers |= scores.keys()
        return self._scored(before, scores)

    def _ask(self, rounds: dict[str, Round]) -> Script[Mapping[str, Result]]:
        results = yield rounds
        self._progress.rounds += 1
        self._silence = 0 if results else self._silence + 1
        return results

    def _can_try_another(self) -> bool:
        """A fit takes two rounds at the least, and must leave those of the final fit."""
        return self._spare(self._final_rounds + 1)

    def _spare(self, reserve: int) -> bool:
        """Whether another round can be had, with `reserve` more to follow."""
        if self._silence >= _SILENT_ROUNDS:
            self.cut_short = f"no node answered for {_SILENT_ROUNDS} rounds"
        elif self._progress.rounds + reserve >= self._settings.max_rounds:
            self.cut_short = f"it had used its max_rounds of {self._settings.max_rounds}"
        else:
            return True
        return False

    def _now(self) -> Fit:
        method, unknown = self._method, np.full(len(self._members), np.nan)
        return Fit(method.solution.copy(), method.clusters(), method.fused, {}, unknown)

    def _scored(self, fit: Fit, scores: dict[str, Score]) -> Fit:
        losses = np.array([scores[n].loss if n in scores else np.nan for n in self._members])
        return replace(fit, scores=scores, losses=losses if self._classifies else np.sqrt(losses))
