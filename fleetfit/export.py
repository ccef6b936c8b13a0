"""What `fleetfit export` writes: models as ONNX, and history as CSV."""

import csv
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from broker_coordinator.narration import count
from broker_coordinator.view import NodeDetail
from fleetfit.remote import Remote
from fleetfit.terminal import plain
from fleetfit_core.errors import BrokerError, ConfigError, FleetfitError
from fleetfit_core.learning.export import export
from fleetfit_core.protocol.topics import file_name

_COLUMNS = {
    "history": "node time model origin donor verified loss rows rollback why",
    "predictions": "node time reading model prediction low high actual anomaly verified",
    "alerts": "node time reading kind text",
}


def export_fleet(config: Path, nodes: Sequence[str], out: Path) -> None:
    """With no `nodes`, all of them. A node that has no model to give is named, and passed over."""
    with Remote(config) as remote:
        view = remote.ask("status").view
        assert view
        names = dict.fromkeys(nodes or view.nodes)
        details = [detail for name in names if (detail := remote.ask("node", name).detail)]
        try:
            (out / "models").mkdir(parents=True, exist_ok=True)
            write_tables(details, out)
            written = sum(_write_model(remote, name, view.task.features, out) for name in names)
        except OSError as error:
            raise ConfigError(f"cannot write to {out}: {error.strerror}") from None
    tables = ", ".join(f"{table}.csv" for table in _COLUMNS)
    print(plain(f"Wrote {tables} and {count(written, 'model')} in {out}."))


def write_tables(details: Sequence[NodeDetail], out: Path) -> None:
    history = (
        vars(change.model)
        | {"node": detail.name, "model": change.model.id, "rollback": change.rollback}
        | {"time": datetime.fromtimestamp(change.time, UTC).isoformat(timespec="seconds")}
        for detail in details
        for change in detail.history
    )
    _write_table(out, "history", history)
    _write_table(
        out, "predictions", (vars(p) | {"node": d.name} for d in details for p in d.predictions)
    )
    _write_table(out, "alerts", (vars(a) | {"node": d.name} for d in details for a in d.alerts))


def _write_model(remote: Remote, node: str, features: Sequence[str], out: Path) -> bool:
    try:
        model = remote.ask("model", node).model
    except BrokerError:
        raise
    except FleetfitError as error:
        print(f"warning: {plain(str(error))}", file=sys.stderr)
        return False
    assert model
    (out / "models" / f"{file_name(node)}.onnx").write_bytes(export(model, features))
    return True


def _write_table(out: Path, table: str, rows: Iterable[Mapping[str, object]]) -> None:
    columns = _COLUMNS[table].split()
    with (out / f"{table}.csv").open("w", encoding="utf-8", newline="") as file:
        # All text is quoted, or a spreadsheet that splits on semicolons could find a formula in it.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows([_cell(row[column]) for column in columns] for row in rows)


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
