"""Read a fleet's readings from a folder with one file for each node, or from one file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import Path

import numpy as np

from fleetfit.columns import LATITUDES, LONGITUDES, first_text, has_unit, measurements, numbers
from fleetfit.node_tables import (
    Table,
    refuse_damaged_text,
    refuse_doubts,
    require_column,
    tables_by_node,
)
from fleetfit_core import limits
from fleetfit_core.errors import DataError
from fleetfit_core.readings import Reading, channel, is_gap, label, number
from fleetfit_core.tables.row import Row, excerpt


@dataclass(frozen=True)
class NodeData:
    readings: list[Reading]  # in file order; each has every feature, and perhaps the target
    rows: int  # readings that have the target too, or all of them if none has
    skipped: int  # the other rows of the file
    first_skipped: str | None  # where and why
    position: tuple[float, float] | None  # latitude and longitude, in degrees


@dataclass(frozen=True)
class Fleet:
    features: tuple[str, ...]
    target: str | None
    classify: bool
    nodes: dict[str, NodeData]


def load_fleet(
    path: Path,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    node_column: str | None = None,
    classify: bool | None = None,
) -> Fleet:
    """With no `features`, take every measured column. With no `classify`, classify text."""
    named = [*(features or ()), target or "", node_column or "", *LATITUDES, *LONGITUDES]
    tables = tables_by_node(path, node_column, set(map(channel, named)) if features else None)
    names = {key: name for table in tables.values() for key, name in table.names.items()}
    target = None if target is None else target.strip()
    target_key = None if target is None else require_column(path, names, target)
    if not features:
        taken = (target_key, channel(node_column or ""))
        features = _choose_features(
            path, tables, {k: v for k, v in names.items() if k not in taken}
        )
    features = tuple(name.strip() for name in features)
    _check_features(tables.values(), features, target_key)
    keys = [channel(name) for name in features]
    for table in tables.values():
        refuse_doubts(table, {*keys, target_key or ""})

    classes = None
    if target_key is not None:
        text = first_text(_readings(tables.values()), target_key)
        if text is not None and classify is False:
            raise DataError(
                f"{path}: the target {target!r} holds text such as {excerpt(text)}; "
                "use --model svm or --model logistic to classify it"
            )
        if classify or text is not None:
            classes = _classes(path, tables.values(), target_key, numeric=text is None)
    nodes = {node: _node_data(table, keys, target_key, classes) for node, table in tables.items()}
    if not any(data.rows for data in nodes.values()):
        reason = next(data.first_skipped for data in nodes.values())
        raise DataError(f"{path}: no row has a value for every feature ({reason})")
    if target_key and not any(target_key in r for data in nodes.values() for r in data.readings):
        raise DataError(f"{path}: no usable row has a value for the target {target!r}")
    return Fleet(features, target, classes is not None, nodes)


def _readings(tables: Iterable[Table]) -> Iterator[Reading]:
    return (row.reading for table in tables for row in table.rows)


def _choose_features(path: Path, tables: dict[str, Table], names: dict[str, str]) -> list[str]:
    for table in tables.values():
        refuse_doubts(table, set(names))
    keys = measurements((table.readings for table in tables.values()), names)
    for key in (key for key in names if key not in keys):
        text = first_text(_readings(tables.values()), key)
        if text is not None and has_unit(str(text)):
            raise DataError(
                f"{path}: the column {names[key]!r} has units in its cells, as in {excerpt(text)}; "
                "remove them, or name the other columns with --features"
            )
    if not keys:
        raise DataError(
            f"{path}: no column holds varying numbers on every node, apart from the target, "
            "times and row numbers; name the features with --features"
        )
    return [names[key] for key in keys]


def _check_features(tables: Iterable[Table], features: Sequence[str], target: str | None) -> None:
    if len(features) > limits.FEATURES:
        raise DataError(
            f"{len(features)} features are more than the limit of {limits.FEATURES}; "
            "choose some with --features"
        )
    tables = list(tables)
    keys = [channel(name) for name in features]
    texts = []
    for name, key in zip(features, keys, strict=True):
        if key == target or keys.count(key) > 1:
            raise DataError(f"{name!r} is named twice among the features and the target")
        for table in tables:
            require_column(table.path, table.names, name)
        if (text := first_text(_readings(tables), key)) is not None:
            texts.append(f"{name!r} holds text such as {excerpt(text)}")
    if texts:
        raise DataError(
            f"features must be numbers, but {' and '.join(texts)}; "
            "leave such columns out of --features, or code them as numbers"
        )


def _classes(path: Path, tables: Iterable[Table], key: str, *, numeric: bool) -> dict[str, str]:
    """The label for each way that a class is written: "Yes" joins "yes", and "1.0" joins "1"."""
    counts: Counter[str] = Counter()
    for table in tables:
        for row in table.rows:
            name = label(row.reading.get(key))
            if name is not None and not (numeric and is_gap(name)):
                refuse_damaged_text(table, row, name)
                counts[name] += 1
    usual: dict[str, str] = {}
    classes = {
        name: usual.setdefault(channel(name).removesuffix(".0") if name[1:] else name, name)
        for name, _ in counts.most_common()
    }
    if len(usual) > limits.CLASSES:
        raise DataError(
            f"{path}: the target has {len(usual):,} different values, such as "
            f"{excerpt(next(iter(classes)))}, and the limit is {limits.CLASSES} classes; "
            "to predict a quantity, give plain numbers and use --model svr"
        )
    return classes


def _node_data(
    table: Table, features: list[str], target: str | None, classes: dict[str, str] | None
) -> NodeData:
    readings: list[Reading] = []
    unusable: list[tuple[Row, str]] = []  # each with the channel that it lacks
    unlabelled: list[tuple[Row, str]] = []
    for row in table.rows:
        lacking = next((key for key in features if isnan(number(row.reading.get(key)))), None)
        if lacking is not None:
            unusable.append((row, lacking))
            continue
        reading = {key: row.reading[key] for key in features}
        readings.append(reading)
        if target is not None:
            value = row.reading.get(target, "")
            if classes is not None and value in classes:
                reading[target] = classes[str(value)]
            elif classes is None and not isnan(number(value)):
                reading[target] = value
            else:
                unlabelled.append((row, target))
    skipped = unusable + (unlabelled if len(unlabelled) < len(readings) else [])
    first = min(skipped, key=lambda each: each[0].line, default=None)
    return NodeData(
        readings=readings,
        rows=len(table.rows) - len(skipped),
        skipped=len(skipped),
        first_skipped=_why_skipped(table, *first) if first else None,
        position=_position(table),
    )


def _why_skipped(table: Table, row: Row, key: str) -> str:
    value = excerpt(row.reading[key]) if key in row.reading else "empty"
    return f"{table.path.name} line {row.line}: {row.problem or f'{table.names[key]} is {value}'}"


def _position(table: Table) -> tuple[float, float] | None:
    position = []
    for keys, bound in ((LATITUDES, 90), (LONGITUDES, 360)):
        key = next((key for key in keys if key in table.names), None)
        degrees = numbers(table.readings, key) if key else np.empty(0)
        degrees = degrees[np.abs(degrees) <= bound]
        if not len(degrees):
            return None
        position.append(float(np.median(degrees)))
    return position[0], position[1]
