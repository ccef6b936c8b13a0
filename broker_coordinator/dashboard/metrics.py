"""The fleet in Prometheus's text format. `docs/integrations.md` lists the metrics."""

from collections.abc import Callable, Iterator
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from broker_coordinator.dashboard.conditions import Condition, conditions, verdict
from broker_coordinator.view import FleetView, NodeView
from fleetfit_core.protocol.messages import Origin

_PER_NODE: dict[str, tuple[str, Callable[[NodeView], float | None]]] = {
    "online": ("1 if the node is online.", lambda n: n.online),
    "last_seen_seconds": ("Time since the node was last heard.", lambda n: n.last_seen),
    "model_age_seconds": ("Time since the node took its model.", lambda n: n.model_age),
    "score": ("Validation RMSE, or class-weighted accuracy.", lambda n: n.score),
    "anomaly": ("1 if the node's readings are anomalous.", lambda n: n.anomaly),
    "drift": ("1 if the node has drifted and wants a model.", lambda n: n.need == "drift"),
    "sensor_fault": ("1 if a sensor looks stuck or broken.", lambda n: n.suspect),
    "readings_total": ("Usable readings.", lambda n: n.rows),
    "skipped_readings_total": ("Readings that could not be used.", lambda n: n.skipped),
    "sensor_errors_total": ("Failed reads of a sensor.", lambda n: n.sensor_errors),
    "dropped_outputs_total": ("Outputs that the outbox had no room for.", lambda n: n.dropped),
}


def exposition(view: FleetView, connected: bool, lag: float) -> bytes:
    class Once(Collector):
        def collect(self) -> list[Metric]:
            return [*_coordinator(view, connected, lag), *_costs(view), *_nodes(view)]

    return generate_latest(Once())


def _coordinator(view: FleetView, connected: bool, lag: float) -> Iterator[Metric]:
    for name, text, value in (
        ("well", "1 if nothing needs attention.", verdict(view, connected).well),
        ("broker_connected", "1 if the coordinator has its broker.", connected),
        ("lag_seconds", "Time for which the coordinator has been too busy to report.", lag),
        ("warnings", "The coordinator's current warnings.", len(view.warnings)),
        ("cycle_running", "1 during a cycle.", view.busy),
        ("rounds", "Rounds of the last lasso or Mocha run.", view.rounds),
        ("cycles_total", "Finished cycles.", view.cycles),
        ("refused_messages_total", "Messages that the coordinator refused.", view.refused),
        ("nodes", "Nodes on the roster.", len(view.nodes)),
    ):
        family = _family(name, text)
        family.add_metric([], value)
        yield family


def _costs(view: FleetView) -> Iterator[Metric]:
    cpu = _family("cpu_seconds_total", "CPU time spent on learning.", "step", "side")
    sent = _family("sent_bytes_total", "Topics and payloads sent for learning.", "step", "side")
    for step, cost in view.costs.items():
        cpu.add_metric([step, "nodes"], cost.node_cpu)
        cpu.add_metric([step, "coordinator"], cost.coordinator_cpu)
        sent.add_metric([step, "nodes"], cost.bytes_up)
        sent.add_metric([step, "coordinator"], cost.bytes_down)
    yield from (cpu, sent)


def _nodes(view: FleetView) -> Iterator[Metric]:
    models = _family("models", "Nodes whose model has this origin.", "origin")
    for origin in get_args(Origin):
        models.add_metric([origin], sum(node.origin == origin for node in view.nodes.values()))
    found = [condition for node in view.nodes.values() for condition in conditions(node)]
    affected = _family("conditions", "Nodes in this condition.", "condition")
    for condition in get_args(Condition):
        affected.add_metric([condition], found.count(condition))
    yield from (models, affected)
    for metric, (text, read) in _PER_NODE.items():
        family = _family(f"node_{metric}", text, "node")
        for name, node in view.nodes.items():
            if (value := read(node)) is not None:
                family.add_metric([name], value)
        yield family


def _family(name: str, text: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"fleetfit_{name}", text, labels=labels)
