"""The coordinator's own words for what it is doing and has done."""

from collections.abc import Iterable, Mapping

from fleetfit_core.learning.reuse.plan import Decision
from fleetfit_core.learning.sharing.progress import Progress

_NAMED = 5  # nodes in a sentence


def some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _NAMED:,} more" if len(ordered) > _NAMED else ""
    return ", ".join(ordered[:_NAMED]) + more


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def reuse(decisions: Mapping[str, Decision]) -> str:
    donors = [decision.donor for decision in decisions.values() if decision.donor]
    if not donors:
        return "Reuse: no node's model suited another, so nothing was reused."
    lenders = count(len(set(donors)), "donor")
    return f"Reuse: {len(donors):,} of {count(len(decisions), 'node')} took a model from {lenders}."


def sharing(progress: Progress, adopted: int) -> str:
    rounds, clusters = count(progress.rounds, "round"), count(progress.clusters or 0, "cluster")
    fit = "" if progress.converged else ", short of convergence"
    return (
        f"{progress.method.capitalize()}: {rounds}{fit}; λ = {progress.lam or 0:.3g}, {clusters}; "
        f"better for {count(adopted, 'node')}. It ended because {progress.stopped}."
    )
