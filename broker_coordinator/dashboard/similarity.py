"""The MMD matrix made fit to draw: a point for each node, and a heat map of bounded size."""

import base64
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fleetfit_core.learning.arrays import Floats
from fleetfit_core.protocol.codec import Record

_LANDMARKS = 200
_CELLS = 160  # along each side of the heat map


class Similarity(Record):
    """`names` and `points` are in the heat map's order. Points lie in the unit square.

    `shades` is base64 of (side, side) bytes, where 255 is an MMD of `farthest`. In a fleet of more
    than `side` nodes, a cell is the mean over a block of them.
    """

    names: tuple[str, ...]
    points: tuple[tuple[float, float], ...]
    side: int
    shades: str
    farthest: float


def arrange(names: Sequence[str], mmd: Floats, clusters: Mapping[str, int | None]) -> Similarity:
    """`mmd` is (nodes, nodes), in the order of `names`, which must not be empty."""
    order = _order(mmd, [clusters.get(name) for name in names])
    side = min(len(names), _CELLS)
    blocks = np.array_split(order, side)
    rows = np.array([mmd[block].mean(axis=0) for block in blocks])
    cells = np.array([rows[:, block].mean(axis=1) for block in blocks])
    farthest = float(cells.max())
    shades = np.rint(255 * cells / (farthest or 1)).astype(np.uint8)
    return Similarity(
        names=tuple(names[index] for index in order),
        points=embed(mmd)[order].round(3).tolist(),
        side=side,
        shades=base64.b64encode(shades.tobytes()).decode(),
        farthest=farthest,
    )


def embed(mmd: Floats) -> Floats:
    """(nodes, 2) points in the unit square, as far apart as `mmd` says, up to a common factor.

    This is landmark MDS (de Silva and Tenenbaum), whose cost is linear in the nodes.
    """
    chosen = np.linspace(0, len(mmd) - 1, min(len(mmd), _LANDMARKS)).astype(np.intp)
    squares = mmd[:, chosen] ** 2
    products = -(squares - squares[chosen].mean(axis=0)) / 2
    products -= products.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(products[chosen])
    points = np.zeros((len(mmd), 2))
    for axis, (value, vector) in enumerate(zip(values[:-3:-1], vectors.T[:-3:-1], strict=True)):
        if value > 1e-12:
            points[:, axis] = products @ vector / np.sqrt(value)
    # An eigenvector's sign is arbitrary, and the map should not flip whenever a node joins.
    points *= np.where(points[0] > 0, -1, 1)
    points -= (points.max(axis=0) + points.min(axis=0)) / 2
    return points / (np.ptp(points) or 1) + 0.5


def _order(mmd: Floats, clusters: Sequence[int | None]) -> NDArray[np.intp]:
    """Prim's order, which keeps like nodes together, then regrouped so that no cluster is split."""
    gap, left = mmd[mmd.sum(axis=1).argmax()].copy(), np.ones(len(mmd), dtype=bool)
    groups: dict[object, list[int]] = {}
    for _ in clusters:
        node = int(np.where(left, gap, np.inf).argmin())
        left[node] = False
        np.minimum(gap, mmd[node], out=gap)
        groups.setdefault(clusters[node], []).append(node)
    return np.concatenate(list(groups.values()))
