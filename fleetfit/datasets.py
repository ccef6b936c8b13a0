"""Read a fleet's readings from a folder with one file for each node, or from one file."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import Path

import numpy as np

from fleetfit.columns import LATITUDES, LONGITUDES, first_text, measurements, numbers
from fleetfit_core import limits
from fleetfit_core.errors import DataError
from fleetfit_core.readings import Reading, channel, is_gap, label, number
from fleetfit_core.tables.reader import TableReader, open_table
from fleetfit_core.tables.row import Row, excerpt

VALUES = 20_000_000  # in all of a fleet's files, which are held in memory

_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".log", ""}
_SUFFIXES |= {".json", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".xls", ".ods"}
_NOT_NODES = (".", "~$", "readme", "license", "licence")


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


@dataclass(frozen=True)
class _Table:
    path: Path
    names: dict[str, str]  # as written, by channel
    rows: list[Row]

    @property
    def readings(self) -> list[Reading]:
        return [row.reading for row in self.rows]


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
    tables = _tables_by_node(path, node_column, set(map(channel, named)) if features else None)
    names = {key: name for table in tables.values() for key, name in table.names.items()}
    target = None if target is None else target.strip()
    target_key = None if target is None else _require_column(path, names, target)
    if not features:
        taken = (target_key, channel(node_column or ""))
        features = _choose_features(
            path, tables, {k: v for k, v in names.items() if k not in taken}
        )
    features = tuple(name.strip() for name in features)
    _check_features(tables.values(), features, target_key)
    keys = [channel(name) for name in features]
    for table in tables.values():
        _refuse_doubts(table, {*keys, target_key})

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


def _tables_by_node(
    path: Path, node_column: str | None, keep: set[str] | None
) -> dict[str, _Table]:
    files = _data_files(path) if path.is_dir() else [path]
    tables: dict[str, tuple[str, _Table]] = {}
    room = VALUES
    for file in files:
        whole = _read(file, keep, room)
        room -= sum(map(_size, whole.rows))
        for node, table in _by_node(whole, node_column) if node_column else [(file.stem, whole)]:
            _, other = tables.setdefault(channel(node), (node, table))
            if other is not table:
                raise DataError(f"{other.path} and {file} both hold node {node!r}; keep one")
            if len(tables) > limits.NODES:
                raise DataError(f"{path} holds more than the limit of {limits.NODES:,} nodes")
    return dict(tables.values())


def _data_files(folder: Path) -> list[Path]:
    try:
        files = sorted(
            file
            for file in folder.iterdir()
            if file.suffix.lower() in _SUFFIXES
            and not file.name.lower().startswith(_NOT_NODES)
            and not file.is_dir()
        )
    except OSError as error:
        raise DataError(f"cannot read {folder}: {error.strerror}") from error
    if not files:
        raise DataError(
            f"{folder} has no data files; put one CSV, JSON lines or xlsx file a node in it"
        )
    if len(files) > limits.NODES:
        raise DataError(f"{folder} holds more than the limit of {limits.NODES:,} nodes")
    return files


def _read(path: Path, keep: set[str] | None, room: int) -> _Table:
    """A file's rows, with only the channels in `keep` if that is given."""
    try:
        with open_table(path) as file:
            reader = TableReader(file)
            rows = []
            for row in reader:
                if keep is not None:
                    kept = {key: value for key, value in row.reading.items() if key in keep}
                    row = Row(row.line, kept, row.problem, row.doubts)
                rows.append(row)
                if (room := room - _size(row)) < 0:
                    raise DataError(
                        f"the fleet passes the limit of {VALUES:,} values at line {row.line}; "
                        "use fewer rows, or choose columns with --features"
                    )
            return _Table(path, reader.names, rows)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from error
    except DataError as error:
        raise DataError(f"{path}: {error}") from error


def _size(row: Row) -> int:
    return max(len(row.reading), 1)


def _by_node(table: _Table, column: str) -> list[tuple[str, _Table]]:
    key = _require_column(table.path, table.names, column)
    _refuse_doubts(table, {key})
    nodes: dict[str, tuple[str, _Table]] = {}
    # A row that names no node is counted against the next one that does, or else the last.
    unnamed: list[Row] = []
    for row in table.rows:
        name = label(row.reading.get(key))
        if name is None:
            unnamed.append(Row(row.line, {}, row.problem or f"{column} is empty"))
            continue
        if channel(name) not in nodes:
            _refuse_damaged_text(table, row, name)
            nodes[channel(name)] = name, _Table(table.path, table.names, [])
        rows = nodes[channel(name)][1].rows
        rows += *unnamed, row
        unnamed.clear()
    if not nodes:
        raise DataError(f"{table.path}: no row names a node in the column {column!r}")
    rows += unnamed
    return list(nodes.values())


def _readings(tables: Iterable[_Table]) -> Iterator[Reading]:
    return (row.reading for table in tables for row in table.rows)


def _require_column(path: Path, names: dict[str, str], name: str) -> str:
    key = channel(name)
    if key in names:
        return key
    near = difflib.get_close_matches(key, names, n=1) or [each for each in names if key in each]
    advice = f" (did you mean {names[near[0]]!r}?)" if near else ""
    listed = ", ".join(map(excerpt, list(names.values())[:50])) + (", …" * (len(names) > 50))
    raise DataError(f"{path} has no column {name!r}{advice}; its columns are {listed}")


def _choose_features(path: Path, tables: dict[str, _Table], names: dict[str, str]) -> list[str]:
    for table in tables.values():
        _refuse_doubts(table, set(names))
    keys = measurements((table.readings for table in tables.values()), names)
    if not keys:
        raise DataError(
            f"{path}: no column holds varying numbers on every node, apart from the target, "
            "times and row numbers; name the features with --features"
        )
    return [names[key] for key in keys]


def _check_features(tables: Iterable[_Table], features: Sequence[str], target: str | None) -> None:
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
            _require_column(table.path, table.names, name)
        if (text := first_text(_readings(tables), key)) is not None:
            texts.append(f"{name!r} holds text such as {excerpt(text)}")
    if texts:
        raise DataError(
            f"features must be numbers, but {' and '.join(texts)}; "
            "leave such columns out of --features, or code them as numbers"
        )


def _refuse_doubts(table: _Table, keys: set[str | None] | set[str]) -> None:
    for row in table.rows:
        for key, why in row.doubts:
            if key in keys:
                raise DataError(f"{table.path} line {row.line}, column {table.names[key]!r}: {why}")


def _refuse_damaged_text(table: _Table, row: Row, text: str) -> None:
    if "\ufffd" in text:
        raise DataError(
            f"{table.path} line {row.line}: {excerpt(text)} is not UTF-8; save the file as UTF-8"
        )


def _classes(path: Path, tables: Iterable[_Table], key: str, *, numeric: bool) -> dict[str, str]:
    """The label for each way that a class is written: "Yes" joins "yes", and "1.0" joins "1"."""
    counts: Counter[str] = Counter()
    for table in tables:
        for row in table.rows:
            name = label(row.reading.get(key))
            if name is not None and not (numeric and is_gap(name)):
                _refuse_damaged_text(table, row, name)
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
    table: _Table, features: list[str], target: str | None, classes: dict[str, str] | None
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


def _why_skipped(table: _Table, row: Row, key: str) -> str:
    value = excerpt(row.reading[key]) if key in row.reading else "empty"
    return f"{table.path.name} line {row.line}: {row.problem or f'{table.names[key]} is {value}'}"


def _position(table: _Table) -> tuple[float, float] | None:
    position = []
    for keys, bound in ((LATITUDES, 90), (LONGITUDES, 360)):
        key = next((key for key in keys if key in table.names), None)
        degrees = numbers(table.readings, key) if key else np.empty(0)
        degrees = degrees[np.abs(degrees) <= bound]
        if not len(degrees):
            return None
        position.append(float(np.median(degrees)))
    return position[0], position[1]
