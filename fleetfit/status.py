"""What `fleetfit status` prints."""

import sys
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from rich import box
from rich.console import Console, Group, RenderableType
from rich.filesize import decimal
from rich.live import Live
from rich.table import Table
from rich.text import Text

from broker_coordinator.dashboard.conditions import conditions, is_troubled, verdict
from broker_coordinator.narration import count
from broker_coordinator.view import FleetView, NodeDetail, NodeView
from fleetfit.remote import Remote
from fleetfit.terminal import plain
from fleetfit_core.errors import BrokerError
from fleetfit_core.protocol.messages import ModelInfo, Prediction
from fleetfit_core.protocol.task import Task

_REFRESH = 2.0  # seconds
_RECENT = 5  # models, alerts or predictions of one node
_UNBOUNDED = 10_000  # columns, in a pipe: one line for each node, for grep
_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"))


def show(config: Path, node: str | None, as_json: bool) -> bool:
    """Print once. Return whether the fleet, or the one node, is well."""
    with Remote(config) as remote:
        view, detail = _ask(remote, node)
    if as_json:
        print((detail or view).model_dump_json(indent=2, ensure_ascii=True))
    else:
        _console().print(render(view, detail))
    return not is_troubled(detail.node) if detail else verdict(view).well


def watch(config: Path, node: str | None, as_json: bool) -> None:
    """Print until interrupted, through any outage of the broker or the coordinator."""
    console = _console()
    if console.is_terminal and not as_json:
        with Live(console=console, auto_refresh=False) as live:
            for answer in _answers(config, node):
                shown = _line(answer, "red") if isinstance(answer, str) else render(*answer)
                live.update(shown, refresh=True)
        return
    for answer in _answers(config, node):
        if isinstance(answer, str):
            print(plain(answer), file=sys.stderr)
        elif as_json:
            print((answer[1] or answer[0]).model_dump_json(ensure_ascii=True), flush=True)
        else:
            console.print(render(*answer), "")


def render(view: FleetView, detail: NodeDetail | None) -> Group:
    return Group(*(_node(view.task, detail) if detail else _fleet(view)))


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _UNBOUNDED)


def _ask(remote: Remote, node: str | None) -> tuple[FleetView, NodeDetail | None]:
    view = remote.ask("status").view
    assert view
    return view, None if node is None else remote.ask("node", node).detail


def _answers(config: Path, node: str | None) -> Iterator[tuple[FleetView, NodeDetail | None] | str]:
    """An answer after each pause, or why there is none."""
    while True:
        try:
            with Remote(config) as remote:
                while True:
                    yield _ask(remote, node)
                    time.sleep(_REFRESH)
        except BrokerError as error:
            yield f"{error} (will keep trying)"
            time.sleep(_REFRESH)


def _fleet(view: FleetView) -> Iterator[RenderableType]:
    """The verdict comes first, so that it is on screen however many nodes there are."""
    state, task = verdict(view), view.task
    yield _line(f"{state.text}.", "bold green" if state.well else "bold red")
    yield _line(f"Coordinator: {view.waiting}.")
    yield from (_line(f"Warning: {warning}", "yellow") for warning in view.warnings)
    if not view.nodes:
        return
    table = _table(["node", "condition", "model"], ["age", _measure(task), "readings", "seen"])
    nodes = sorted(view.nodes.items(), key=lambda item: not is_troubled(item[1]))
    for name, node in nodes:
        figures = _age(node.model_age), _score(task, node), f"{node.rows:,}", _age(node.last_seen)
        table.add_row(_line(name), _condition(node), _line(_origin(node)), *figures)
    yield table
    yield from (_line(f"{name}: {text}", "yellow") for name, n in nodes for text in n.problems)
    yield from map(_line, filter(None, [view.reuse, view.sharing]))
    if view.costs:
        cpu = {step: cost.node_cpu + cost.coordinator_cpu for step, cost in view.costs.items()}
        steps = ", ".join(f"{step} {seconds:.2f}" for step, seconds in cpu.items())
        sent = decimal(sum(cost.bytes_up + cost.bytes_down for cost in view.costs.values()))
        total = f"{sum(cpu.values()):.2f} s of CPU ({steps})"
        yield _line(f"{count(view.cycles, 'cycle')} cost {total} and {sent}.")


def _node(task: Task, detail: NodeDetail) -> Iterator[RenderableType]:
    node = detail.node
    yield Text.assemble(_line(detail.name, "bold"), ": ", _condition(node))
    yield from (_line(f"Problem: {problem}", "yellow") for problem in node.problems)
    facts = [f"Last seen {_age(node.last_seen)} ago."]
    if node.model:
        facts.append(f"Model {node.model}: {_origin(node)}, {_age(node.model_age)} old.")
    if node.score is not None:
        facts.append(f"Validation {_measure(task)}: {_score(task, node)}.")
    if node.need:
        facts.append(f"Waiting for a model ({node.need}).")
    facts.append(
        f"{count(node.rows, 'reading')}, {node.skipped:,} skipped, "
        f"{count(node.sensor_errors, 'sensor error')}."
    )
    yield from map(_line, facts)
    changes = [
        f"{datetime.fromtimestamp(change.time):%Y-%m-%d %H:%M:%S}  {change.model.id}  "
        f"{_origin(change.model)}{' (rollback)' * change.rollback}"
        for change in detail.history
    ]
    for heading, lines in (
        ("Why it has this model", detail.evidence),
        ("Models", changes),
        ("Alerts", [f"reading {alert.reading:,}: {alert.text}" for alert in detail.alerts]),
        ("Predictions", [_prediction(prediction) for prediction in detail.predictions]),
    ):
        if lines:
            yield Text(f"\n{heading}", "bold")
            yield from (_line(f"- {line}") for line in lines[-_RECENT:])


def _table(words: Sequence[str], figures: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in words:
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _line(text: str, style: str = "") -> Text:
    """A `Text` is never read as markup."""
    return Text(plain(text), style)


def _condition(node: NodeView) -> Text:
    found = conditions(node)
    style = "red" if is_troubled(node) else "yellow" if found else "green"
    return Text(", ".join(found) or "well", style)


def _origin(model: NodeView | ModelInfo) -> str:
    return f"reused from {model.donor}" if model.origin == "reused" else model.origin or "-"


def _measure(task: Task) -> str:
    return "accuracy" if task.spec.classifies else "RMSE" if task.target else "score"


def _score(task: Task, node: NodeView) -> str:
    if node.score is None:
        return "-"
    return f"{node.score:.1%}" if task.spec.classifies else f"{node.score:.4g}"


def _age(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    size, unit = next((unit for unit in _UNITS if seconds >= unit[0]), (1, "s"))
    return f"{seconds // size:.0f} {unit}"


def _prediction(message: Prediction) -> str:
    parts = [
        f"{name} {value:.6g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in (("predicted", message.prediction), ("measured", message.actual))
        if value is not None
    ]
    parts += ["anomaly"] * message.anomaly
    return f"reading {message.reading:,}: {', '.join(parts) or 'normal'}"
