"""Find each node's rows: in a file of its own, or by a column that names it."""

import difflib
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from fleetfit_core import limits
from fleetfit_core.errors import DataError
from fleetfit_core.readings import Reading, channel, label
from fleetfit_core.tables.reader import TableReader, open_table
from fleetfit_core.tables.row import Row, excerpt

VALUES = 20_000_000  # in all of a fleet's files, which are held in memory

_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".log", ""}
_SUFFIXES |= {".json", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".xls", ".ods"}
_NOT_NODES = (".", "~$", "readme", "license", "licence")


@dataclass(frozen=True)
class Table:
    path: Path
    names: dict[str, str]  # as written, by channel
    rows: list[Row]

    @property
    def readings(self) -> list[Reading]:
        return [row.reading for row in self.rows]


def tables_by_node(path: Path, node_column: str | None, keep: set[str] | None) -> dict[str, Table]:
    files = _data_files(path) if path.is_dir() else [path]
    tables: dict[str, tuple[str, Table]] = {}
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


def _read(path: Path, keep: set[str] | None, room: int) -> Table:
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
            return Table(path, reader.names, rows)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from error
    except DataError as error:
        raise DataError(f"{path}: {error}") from error


def _size(row: Row) -> int:
    return max(len(row.reading), 1)


def _by_node(table: Table, column: str) -> list[tuple[str, Table]]:
    key = require_column(table.path, table.names, column)
    refuse_doubts(table, {key})
    nodes: dict[str, tuple[str, Table]] = {}
    # A row that names no node is counted against the next one that does, or else the last.
    unnamed: list[Row] = []
    for row in table.rows:
        name = label(row.reading.get(key))
        if name is None:
            unnamed.append(Row(row.line, {}, row.problem or f"{column} is empty"))
            continue
        if channel(name) not in nodes:
            refuse_damaged_text(table, row, name)
            nodes[channel(name)] = name, Table(table.path, table.names, [])
        rows = nodes[channel(name)][1].rows
        rows += *unnamed, row
        unnamed.clear()
    if not nodes:
        raise DataError(f"{table.path}: no row names a node in the column {column!r}")
    rows += unnamed
    return list(nodes.values())


def require_column(path: Path, names: dict[str, str], name: str) -> str:
    key = channel(name)
    if key in names:
        return key
    near = difflib.get_close_matches(key, names, n=1) or [each for each in names if key in each]
    advice = f" (did you mean {names[near[0]]!r}?)" if near else ""
    listed = ", ".join(map(excerpt, list(names.values())[:50])) + (", …" * (len(names) > 50))
    raise DataError(f"{path} has no column {name!r}{advice}; its columns are {listed}")


def refuse_doubts(table: Table, keys: Container[str]) -> None:
    for row in table.rows:
        for key, why in row.doubts:
            if key in keys:
                raise DataError(f"{table.path} line {row.line}, column {table.names[key]!r}: {why}")


def refuse_damaged_text(table: Table, row: Row, text: str) -> None:
    if "\ufffd" in text:
        raise DataError(
            f"{table.path} line {row.line}: {excerpt(text)} is not UTF-8; save the file as UTF-8"
        )
