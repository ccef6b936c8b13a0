"""The public data sets as fleets: each node's training and test rows, in raw units.

The files are found through FLEETFIT_DATA. `docs/data.md` says how each fleet is split, and why.
"""

import io
import os
import zipfile
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from fleetfit.columns import numbers
from fleetfit.datasets import Fleet, load_fleet
from fleetfit_core.errors import ConfigError
from fleetfit_core.learning.arrays import Floats, Ints
from fleetfit_core.learning.rows import Rows
from fleetfit_core.readings import Reading, channel
from fleetfit_core.tables.reader import TableReader, open_table

Splits = dict[str, tuple[Rows, Rows]]

NODES = 100
TRAIN_SHARE = 0.7


def data_folder() -> Path:
    if "FLEETFIT_DATA" not in os.environ:
        raise ConfigError("set FLEETFIT_DATA to the folder of public data sets")
    return Path(os.environ["FLEETFIT_DATA"])


def gnfuv(experiment: int, seed: int | None = None) -> Splits:
    """Temperature from humidity on four boats. Test rows are a file's last, or random by seed."""
    folder = data_folder() / "gnfuv" / f"experiment_{experiment}"
    return _split_nodes(_load(folder, "temperature", ("humidity",)), seed)


def bank(seed: int) -> Splits:
    """The reuse paper's five nodes: "yes" or "no" from three principal components."""
    fleet = _load(data_folder() / "bank" / "nodes.csv", "label", ("x", "y", "z"), "pi")
    return _split_nodes(fleet, seed)


def keti() -> Splits:
    """Humidity from CO2, light and temperature in 45 rooms, split by time."""
    return _split_nodes(_load(data_folder() / "keti", "humidity", ("co2", "light", "temperature")))


def fmi() -> Splits:
    """A day's highest temperature from its lowest at each weather station, split by time."""
    return _split_nodes(_fmi())


def fmi_positions() -> dict[str, tuple[float, float]]:
    """The latitude and longitude of each station of `fmi`, in degrees."""
    return {node: data.position for node, data in _fmi().nodes.items() if data.position}


def arem(seed: int, noise: float = 0) -> Splits:
    """Walking or not, from six radio features, on 100 nodes of 100 to 300 rows."""
    rng = np.random.default_rng(seed)
    return _deal(_arem(), rng.integers(100, 301, NODES), rng, noise)


def unsw(seed: int, noise: float = 0) -> Splits:
    """Attack or not, from 39 numeric features, on 100 nodes.

    Sizes are drawn from the paper's 200 to 2,000, then scaled to the distinct rows that there are.
    """
    rng = np.random.default_rng(seed)
    rows = _unsw()
    return _deal(rows, _shares(len(rows), rng.integers(200, 2001, NODES)), rng, noise)


def gas(seed: int, noise: float = 0) -> Splits:
    """Wine or banana, from ten sensors, on 100 small nodes.

    Minutes of one induction are near copies, so 30% of each class's inductions give all the test
    rows. Sizes are in proportion to draws from 100 to 2,000, above a floor of a few rows.
    """
    rng = np.random.default_rng(seed)
    rows, inductions = _gas()
    unseen = np.zeros(len(rows), dtype=bool)
    for code in range(len(rows.labels)):
        own = rng.permutation(np.unique(inductions[rows.y == code]))
        unseen |= np.isin(inductions, own[round(TRAIN_SHARE * len(own)) :])
    weights = rng.integers(100, 2001, NODES)
    train, test = (
        _parts(pool, floor + _shares(len(pool) - floor * NODES, weights), rng)
        for pool, floor in ((rows.take(~unseen), 7), (rows.take(unseen), 3))
    )
    return _named(zip(train, test, strict=True), rng, noise)


@cache
def _load(path: Path, target: str, features: tuple[str, ...], nodes: str | None = None) -> Fleet:
    return load_fleet(path, target=target, features=features, node_column=nodes)


def _fmi() -> Fleet:
    return _load(data_folder() / "fmi" / "daily_records.csv", "tmax", ("tmin",), "station")


@cache
def _arem() -> Rows:
    features = [f"{kind}_rss{pair}" for pair in (12, 13, 23) for kind in ("avg", "var")]
    recordings = {}  # by content, as six of the files are copies of others
    for path in sorted((data_folder() / "arem").glob("*/*.csv")):
        X = _matrix(_readings(path), features)
        recordings[X.tobytes()] = X, np.full(len(X), float(path.parent.name == "walking"))
    Xs, ys = zip(*recordings.values(), strict=True)
    return Rows(np.concatenate(Xs), np.concatenate(ys), ("other", "walking"))


@cache
def _unsw() -> Rows:
    with zipfile.ZipFile(data_folder() / "unsw-nb15" / "UNSW_NB15_training-set.zip") as archive:
        reader = TableReader(io.BytesIO(archive.read("UNSW_NB15_training-set.csv")))
    # `id` and `attack_cat` give the label away; the other three are text.
    left_out = ("id", "attack_cat", "proto", "service", "state")
    pieces = []
    while rows := reader.read(finished=True):
        keys = [key for key in reader.names if key not in (*left_out, "label")]
        pieces.append(_matrix([row.reading for row in rows], [*keys, "label"]))
    table = np.concatenate(pieces)
    _, first = np.unique(table[:, :-1], axis=0, return_index=True)
    return Rows(table[first, :-1], table[first, -1], ("normal", "attack"))


@cache
def _gas() -> tuple[Rows, Floats]:
    labels = ("banana", "wine")
    readings = _readings(data_folder() / "gas" / "minutes.csv")
    readings = [reading for reading in readings if reading["stimulus"] in labels]
    X = _matrix(readings, [*(f"r{n}" for n in range(1, 9)), "temperature", "humidity"])
    y = np.array([float(reading["stimulus"] == "wine") for reading in readings])
    whole = ~np.isnan(X).any(axis=1)
    return Rows(X[whole], y[whole], labels), numbers(readings, "induction")[whole]


def _readings(path: Path) -> list[Reading]:
    with open_table(path) as file:
        return [row.reading for row in TableReader(file) if not row.problem]


def _matrix(readings: Sequence[Reading], names: Iterable[str]) -> Floats:
    return np.column_stack([numbers(readings, channel(name)) for name in names])


def _split_nodes(fleet: Fleet, seed: int | None = None) -> Splits:
    target = channel(fleet.target or "")
    nodes = {
        node: [reading for reading in data.readings if target in reading]
        for node, data in fleet.nodes.items()
    }
    labels: tuple[str, ...] = ()
    if fleet.classify:
        labels = tuple(sorted({str(each[target]) for own in nodes.values() for each in own}))
    rng = np.random.default_rng(seed)
    splits = {}
    for node, readings in nodes.items():
        if labels:
            y = np.array([float(labels.index(str(reading[target]))) for reading in readings])
        else:
            y = numbers(readings, target)
        rows = Rows(_matrix(readings, fleet.features), y, labels)
        splits[node] = _split(rows if seed is None else rows.take(rng.permutation(len(rows))))
    return splits


def _split(rows: Rows) -> tuple[Rows, Rows]:
    cut = round(TRAIN_SHARE * len(rows))
    return rows.take(slice(cut)), rows.take(slice(cut, None))


def _shares(total: int, weights: Ints) -> Ints:
    return total * weights // int(weights.sum())


def _parts(rows: Rows, sizes: Ints, rng: np.random.Generator) -> list[Rows]:
    """Random sets of rows with no row in two of them."""
    parts = np.split(rng.permutation(len(rows)), np.cumsum(sizes))
    return [rows.take(part) for part in parts[:-1]]


def _deal(rows: Rows, sizes: Ints, rng: np.random.Generator, noise: float) -> Splits:
    return _named(map(_split, _parts(rows, sizes, rng)), rng, noise)


def _named(splits: Iterable[tuple[Rows, Rows]], rng: np.random.Generator, noise: float) -> Splits:
    """Name the nodes, and flip each training label with probability `noise`."""
    fleet = {}
    for index, (train, test) in enumerate(splits):
        y = np.where(rng.random(len(train)) < noise, 1 - train.y, train.y)
        fleet[f"node{index:02}"] = Rows(train.X, y, train.labels), test
    return fleet
