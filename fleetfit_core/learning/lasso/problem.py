"""A caller's arrays, checked and turned into each node's rows and a graph."""

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

from fleetfit_core import limits
from fleetfit_core.errors import DataError
from fleetfit_core.learning.arrays import Floats, Ints
from fleetfit_core.learning.rows import Rows

Classes = npt.NDArray[np.generic]


def numbers(name: str, given: npt.ArrayLike) -> Floats:
    """`given` as finite floats of any shape."""
    try:
        array = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise DataError(f"{name} must be an array of numbers, with rows of one length") from None
    if not (usable := np.abs(array) <= limits.MAGNITUDE).all():
        row = np.argwhere(~np.atleast_1d(usable))[0, 0]
        raise DataError(
            f"{name} holds NaN, infinity or a value past {limits.MAGNITUDE:g} in row {row}; "
            "drop or mend that row"
        )
    return array


def fleet_rows(
    Xs: Iterable[npt.ArrayLike], ys: Iterable[npt.ArrayLike], classifies: bool
) -> tuple[list[Rows], Classes | None]:
    """Each node's rows, and the sorted classes that their y indexes, or None in regression."""
    matrices = _matrices([numbers(f"Xs[{t}]", X) for t, X in enumerate(Xs)])
    targets = [np.asarray(y) if classifies else numbers(f"ys[{t}]", y) for t, y in enumerate(ys)]
    if len(targets) != len(matrices):
        raise DataError(f"Xs has {len(matrices)} nodes but ys has {len(targets)}; give one each")
    for t, (X, y) in enumerate(zip(matrices, targets, strict=True)):
        if y.shape != (len(X),):
            raise DataError(
                f"ys[{t}] has shape {y.shape}; give one value for each of {len(X)} rows"
            )
    if not classifies:
        return [Rows(X, y) for X, y in zip(matrices, targets, strict=True)], None
    classes, codes = _classes([y for y in targets if len(y)])
    labels = tuple(map(str, range(len(classes))))
    coded = np.split(codes.astype(np.float64), np.cumsum([len(y) for y in targets])[:-1])
    return [Rows(X, y, labels) for X, y in zip(matrices, coded, strict=True)], classes


def _matrices(Xs: list[Floats]) -> list[Floats]:
    if len(Xs) > limits.NODES:
        raise DataError(f"Xs has {len(Xs)} nodes; give at most {limits.NODES}")
    columns = None
    for t, X in enumerate(Xs):
        if X.shape == (0,):
            continue
        if X.ndim != 2:
            raise DataError(f"Xs[{t}] has shape {X.shape}; give each node a (rows, features) array")
        columns = X.shape[1] if columns is None else columns
        if X.shape[1] != columns:
            raise DataError(f"Xs[{t}] has {X.shape[1]} features, but earlier nodes have {columns}")
    if columns is None or not any(map(len, Xs)):
        raise DataError("Xs holds no rows; give a (rows, features) array for each node")
    if not 0 < columns <= limits.FEATURES:
        raise DataError(f"Xs has {columns} features; give 1 to {limits.FEATURES}")
    return [X.reshape(-1, columns) for X in Xs]


def _classes(ys: list[Classes]) -> tuple[Classes, Ints]:
    if len({y.dtype.kind in "US" for y in ys if y.dtype != object}) > 1:
        raise DataError("ys mixes text and numbers as labels; use one kind on every node")
    try:
        classes, codes = np.unique(np.concatenate(ys), return_inverse=True)
    except TypeError:
        raise DataError("ys holds labels that cannot be compared; remove any None") from None
    if (classes != classes).any():
        raise DataError("ys holds NaN as a label; drop the rows that have no label")
    if not 2 <= len(classes) <= limits.CLASSES:
        raise DataError(
            f"a classifier needs 2 to {limits.CLASSES} classes over all nodes, and ys holds "
            f'{len(classes)}; for a numeric target, use loss="epsilon_insensitive"'
        )
    return classes, codes


def graph(
    edges: Iterable[npt.ArrayLike], weights: npt.ArrayLike | None, nodes: int
) -> tuple[Ints, Floats]:
    """Each undirected edge once, as (E, 2), with its weight (E,).

    Edges that add nothing to the objective, being loops or weighing nothing, are left out.
    """
    pairs = numbers("edges", np.array(list(edges), dtype=object))
    if len(pairs) and pairs.shape[1:] != (2,):
        raise DataError(f"edges has shape {pairs.shape}; give (j, k) pairs, and weights apart")
    pairs = pairs.reshape(-1, 2)
    if (wrong := ((pairs < 0) | (pairs >= nodes) | (pairs % 1 != 0)).any(axis=1)).any():
        j, k = pairs[wrong][0]
        raise DataError(f"the edge ({j:g}, {k:g}) must join nodes numbered from 0 to {nodes - 1}")
    given = np.ones(len(pairs)) if weights is None else numbers("weights", weights)
    if given.shape != (len(pairs),) or (given < 0).any():
        raise DataError(f"weights must hold a number from 0 up for each of {len(pairs)} edges")
    ends = np.sort(pairs.astype(np.intp), axis=1)
    distinct, first, which = np.unique(ends, axis=0, return_index=True, return_inverse=True)
    if (clash := given != given[first][which]).any():
        j, k = ends[clash][0]
        raise DataError(f"the edge ({j}, {k}) is listed twice with different weights; keep one")
    kept = (distinct[:, 0] != distinct[:, 1]) & (given[first] > 0)
    return distinct[kept], given[first][kept]
