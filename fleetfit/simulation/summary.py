"""What a simulation prints."""

from collections import Counter
from statistics import fmean

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from fleetfit.simulation.results import NodeResult, Results
from fleetfit.simulation.scenario import Scenario
from fleetfit.terminal import plain
from fleetfit_core.readings import channel, number

_LISTED = 50  # nodes; the files have them all
_NOTES = 8
_FEW_VALUES = 6
_SKEWED = 0.9  # a constant guess this accurate hides whether the rare class is found


def introduce(console: Console, scenario: Scenario) -> None:
    fleet, task, options = scenario.fleet, scenario.settings.task, scenario.options
    rows = sum(data.rows for data in fleet.nodes.values())
    source = "A synthetic fleet" if options.data is None else str(options.data)
    features = ", ".join(task.features)
    lines = [f"{source}: {len(fleet.nodes):,} nodes, {rows:,} rows."]
    if task.target:
        how = f"{task.model}, {task.spec.kernel} kernel, strategy {task.strategy}"
        lines.append(f"Predicting {task.target} from {features} ({how}).")
    else:
        lines.append(f"No target, so finding anomalies in {features}.")
    if options.model is None and task.target and not fleet.classify and _looks_coded(scenario):
        lines.append(f"If the few values of {task.target} are classes, add --model svm.")
    if skipped := sum(data.skipped for data in fleet.nodes.values()):
        first = next(data.first_skipped for data in fleet.nodes.values() if data.first_skipped)
        lines.append(f"Skipped {skipped:,} rows. The first: {first}.")
    if any(data.rows * (1 - options.holdout) > options.window for data in fleet.nodes.values()):
        lines.append(
            f"A node learns from {options.window:,} of its rows, mostly recent (see --window)."
        )
    _say(console, lines)


def _looks_coded(scenario: Scenario) -> bool:
    values = set()
    for data in scenario.fleet.nodes.values():
        values |= {reading.get(channel(scenario.fleet.target or "")) for reading in data.readings}
        if len(values) > _FEW_VALUES:
            return False
    return not any(number(value) % 1 > 0 for value in values)


def conclude(console: Console, results: Results) -> None:
    if not console.is_terminal:
        console.width = 400  # so that no row is folded in a file or a pipe
    console.print(_table(results))
    nodes = results.nodes.values()
    lines = [*filter(None, [results.reuse, results.sharing])]
    if results.target:
        spared = sum(node.origin is not None and not node.trained for node in nodes)
        origins = Counter(node.origin or "none" for node in nodes)
        counts = ", ".join(f"{count:,} {origin}" for origin, count in origins.most_common())
        lines.append(f"Models: {counts}. {spared:,} of {len(nodes):,} nodes trained nothing.")
    steps = ", ".join(
        f"{step} {cost.node_cpu + cost.coordinator_cpu:.2f}" for step, cost in results.costs.items()
    )
    against = f", against {results.cpu_training_everywhere:.2f} s for training everywhere"
    lines.append(f"CPU: {results.cpu:.2f} s ({steps}){against if results.target else ''}.")
    each = decimal(results.bytes_sent // len(nodes))
    lines.append(f"Rounds: {results.rounds}. Sent: {decimal(results.bytes_sent)}, {each} a node.")
    notes = [f"{name}: {text}" for name, node in results.nodes.items() for text in node.problems]
    lines += notes[:_NOTES]
    if len(notes) > _NOTES:
        lines.append(f"result.json has {len(notes) - _NOTES:,} more such notes.")
    _say(console, lines)


def _table(results: Results) -> Table:
    nodes = results.nodes
    percent = results.model != "svr"
    measure = "accuracy" if percent else "RMSE"
    guesses = [node.constant.accuracy or 0.0 for node in nodes.values() if node.constant]
    if skewed := bool(guesses) and fmean(guesses) >= _SKEWED:
        measure = "balanced accuracy"
    headings = (
        [f"held-out {measure}", "alone", "constant"] if results.target else ["held-out flagged"]
    )
    table = Table("node", "model from", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("rows", *headings):
        table.add_column(heading, justify="right")

    def scores(node: NodeResult) -> list[float | None]:
        each = [node.held_out, node.alone, node.constant][: len(headings)]
        return [(s.balanced_accuracy if skewed else s.headline) if s else None for s in each]

    def show(value: float | None) -> str:
        return "-" if value is None else f"{value:.1%}" if percent else f"{value:.4g}"

    for name, node in list(nodes.items())[:_LISTED]:
        values = map(show, scores(node))
        table.add_row(plain(name), plain(_origin(node)), f"{node.rows:,}", *values)
    if len(nodes) > _LISTED:
        table.add_row(f"and {len(nodes) - _LISTED:,} more")
    complete = [scores(node) for node in nodes.values() if None not in scores(node)]
    if len(complete) > 1:
        name = "mean" if len(complete) == len(nodes) else f"mean of {len(complete):,}"
        means = (show(fmean(column)) for column in zip(*complete, strict=True))
        table.add_row(name, "", "", *means, style="bold")
    return table


def _origin(node: NodeResult) -> str:
    if node.origin is None:
        return "no model"
    source = f"reused from {node.donor}" if node.origin == "reused" else node.origin
    return source if node.verified else f"{source} (unverified)"


def _say(console: Console, lines: list[str]) -> None:
    for line in lines:
        console.print(plain(line), soft_wrap=True)
