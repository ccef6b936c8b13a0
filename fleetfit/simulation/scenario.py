"""What a simulation is to do: the readings, split in time, and the coordinator's settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from broker_coordinator.config import FleetSettings, Timing
from fleetfit.datasets import Fleet, load_fleet
from fleetfit.simulation import synthetic
from fleetfit_core.config import validate
from fleetfit_core.errors import ConfigError
from fleetfit_core.readings import Reading

# The nodes take turns on this machine's cores, so none may be given up on for being slow. The
# simulation starts its one cycle itself, when every node is there.
_DAY = 86_400
_TIMING = Timing(settle=_DAY, resend=30, round_deadline=_DAY, work_deadline=_DAY, retry=_DAY)


@dataclass(frozen=True)
class Options:
    data: Path | None = None
    target: str | None = None
    features: Sequence[str] = ()
    node_column: str | None = None
    model: str | None = None
    kernel: str | None = None
    strategy: str = "auto"
    tolerance: float = 0.1
    rule: str = "auto"
    graph: str = "mmd"
    holdout: float = 0.3
    window: int = 5000
    seed: int = 0


@dataclass(frozen=True)
class Scenario:
    options: Options
    fleet: Fleet
    settings: FleetSettings

    def split(self, node: str) -> tuple[list[Reading], list[Reading]]:
        """The readings that the node's agent gets, and the later ones that are held out."""
        readings = self.fleet.nodes[node].readings
        seen = len(readings) - int(len(readings) * self.options.holdout + 1e-9)
        return readings[:seen], readings[seen:]


def prepare(options: Options) -> Scenario:
    if not 0 <= options.holdout < 1:
        raise ConfigError(f"--holdout is {options.holdout:g}; give a share from 0 to below 1")
    classify = None if options.model is None else options.model != "svr"
    if options.data is None:
        fleet = synthetic.fleet(options.seed, options.target, options.features, classify)
    else:
        fleet = load_fleet(
            options.data,
            target=options.target,
            features=options.features,
            node_column=options.node_column,
            classify=classify,
        )
    task = {
        "features": fleet.features,
        "target": fleet.target,
        "model": options.model or ("svm" if fleet.classify else "svr"),
        "kernel": options.kernel,
        "strategy": options.strategy,
    }
    settings = {
        "task": task,
        "reuse": {"tolerance": options.tolerance, "rule": options.rule},
        "lasso": {"graph": options.graph},
        "nodes": {"heartbeat": _DAY},
        "timing": _TIMING,
        "seed": options.seed,
    }
    return Scenario(options, fleet, validate(FleetSettings, settings))
