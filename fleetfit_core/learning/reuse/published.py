"""The rule of Skotti, Kolomvatsos and Anagnostopoulos (2022), Algorithms 1 to 4.

Where their published runs differ from their text, this follows the runs. Nodes are indices.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.mmd import median_gamma
from fleetfit_core.learning.model import rbf
from fleetfit_core.learning.reuse.rule import Progress, overlap
from fleetfit_core.learning.reuse.settings import Kernel, ReuseSettings
from fleetfit_core.learning.survey import Survey, divisor

Pair = tuple[int, int]

_MARGIN = 1.05


def mmd_matrix(samples: Sequence[Floats], kernel: Kernel, bandwidth: float) -> Floats:
    """(nodes, nodes) MMD² of samples with two or more rows each.

    The kernels are exp(−d² / (2·bandwidth)) and bandwidth·xᵀy. Unlike equation 2, the sums keep
    their diagonal terms, so the result is positive and "5% more" is always a looser threshold.
    """

    def total(A: Floats, B: Floats) -> float:
        if kernel == "linear":
            return float(bandwidth * A.sum(axis=0) @ B.sum(axis=0))
        return float(rbf(A, B, 0.5 / bandwidth).sum())

    within = [total(A, A) / (len(A) * (len(A) - 1)) for A in samples]
    mmds = np.zeros((len(samples), len(samples)))
    for (i, A), (j, B) in combinations(enumerate(samples), 2):
        mmds[i, j] = mmds[j, i] = within[i] + within[j] - 2 * total(A, B) / (len(A) * len(B))
    return mmds


def find_similar(mmds: Floats) -> list[int]:
    """For the paper's choice by eye: the closest pair, grown up to the widest gap in MMD."""
    first, second = np.triu_indices(len(mmds), 1)
    values = mmds[first, second]
    ordered = np.sort(values)
    edge = ordered[np.diff(ordered).argmax() if len(ordered) > 1 else 0]
    similar = [int(first[values.argmin()]), int(second[values.argmin()])]
    for node in np.argsort(mmds[similar].max(axis=0)).tolist():
        if node not in similar and mmds[node, similar].max() <= edge:
            similar.append(node)
    return similar


def asmmd(mmds: Floats, similar: Sequence[int]) -> float:
    """Algorithm 1: the average MMD of similar pairs, starting from those among `similar`."""
    others = [node for node in range(len(mmds)) if node not in similar]
    values = [mmds[pair] for pair in combinations(similar, 2)]
    total, count = sum(values), len(values)
    for pair in (*product(others, similar), *combinations(others, 2)):
        if mmds[pair] < _MARGIN * total / count:
            total, count = total + mmds[pair], count + 1
    return float(total / count)


def similar_pairs(mmds: Floats, threshold: float) -> list[Pair]:
    """Algorithm 2."""
    return [pair for pair in combinations(range(len(mmds)), 2) if mmds[pair] < _MARGIN * threshold]


def directed(pairs: Sequence[Pair], overlaps: Mapping[Pair, float]) -> list[Pair]:
    """Algorithm 3: each pair as (donor, recipient), the donor being the one that overlaps more."""
    return [(x, y) if overlaps[x, y] >= overlaps[y, x] else (y, x) for x, y in pairs]


def replacements(pairs: Sequence[Pair]) -> dict[int, list[int]]:
    """Algorithm 4: the nodes that need not train, each with the donors that it may use.

    As printed, it can leave a node whose only donor trains nothing. Here a node is spared only if
    it has a donor that trains, and no spared node depends on it alone.
    """
    options: dict[int, list[int]] = {}
    served: dict[int, list[int]] = {}
    for donor, recipient in pairs:
        options.setdefault(recipient, []).append(donor)
        served.setdefault(donor, []).append(recipient)
    spared: dict[int, list[int]] = {}
    for node in sorted(options, key=lambda node: len(served.get(node, ()))):
        donors = [donor for donor in options[node] if donor not in spared]
        dependants = [spared[other] for other in served.get(node, ()) if other in spared]
        if donors and all(len(theirs) > 1 for theirs in dependants):
            spared[node] = donors
            for theirs in dependants:
                theirs.remove(node)
    return spared


class Published:
    """The four algorithms on the surveys' samples. All donors train, then all offers go out."""

    def __init__(
        self, surveys: Sequence[Survey], similar: Sequence[int], settings: ReuseSettings
    ) -> None:
        self._replacements: dict[int, list[int]] = {}
        points = {i: _points(survey, settings.standardise) for i, survey in enumerate(surveys)}
        nodes = [node for node, sample in points.items() if len(sample) > 1]
        if len(nodes) < 2:
            return
        samples = [points[node] for node in nodes]
        bandwidth = settings.bandwidth or 0.5 / median_gamma(samples, seed=0)
        mmds = mmd_matrix(samples, settings.mmd_kernel, bandwidth)
        given = [position for position, node in enumerate(nodes) if node in similar]
        threshold = asmmd(mmds, given if len(given) > 1 else find_similar(mmds))
        pairs = [(nodes[x], nodes[y]) for x, y in similar_pairs(mmds, threshold)]
        overlaps = {
            (x, y): overlap(surveys[x].ocsvm, surveys[y].sample.X)
            for pair in pairs
            for x, y in (pair, pair[::-1])
        }
        self._replacements = replacements(directed(pairs, overlaps))

    def choose(self, progress: Progress) -> tuple[list[int], dict[int, int]]:
        able = [node for node in progress.waiting if node not in progress.unfit]
        train = [node for node in able if node not in self._replacements]
        offers = {}
        for node in progress.waiting:
            for donor in self._replacements.get(node, ()):
                if donor in progress.donors and donor not in progress.tried[node]:
                    offers[node] = donor
                    break
        return (train if train or offers else able), offers


def _points(survey: Survey, standardise: bool) -> Floats:
    """The sample's labelled inliers, with a numeric target as one more column."""
    rows = survey.sample.labelled()
    rows = rows.take(survey.ocsvm.scores(rows.X)[:, 0] >= 0)
    points = rows.X if rows.labels else np.column_stack([rows.X, rows.y])
    if standardise and len(points):
        return np.asarray((points - points.mean(axis=0)) / divisor(points.std(axis=0)))
    return points
