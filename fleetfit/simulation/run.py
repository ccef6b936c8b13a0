"""One simulation, from starting the broker to writing the files."""

import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from rich.console import Console

from broker_coordinator.dashboard.settings import DashboardSettings
from fleetfit.simulation import report, summary
from fleetfit.simulation.broker import private_broker
from fleetfit.simulation.fleet import SimulatedFleet
from fleetfit.simulation.results import Results, evaluate
from fleetfit.simulation.scenario import Scenario
from fleetfit.terminal import plain
from fleetfit_core.config import Connection, validate
from fleetfit_core.errors import CannotFit, ConfigError, FleetfitError

_SPARE_DESCRIPTORS = 100
_KEEPALIVE = 3600  # seconds; one busy loop serves every link
_LIVE_BEAT = 5  # seconds


def run(
    scenario: Scenario, url: str | None, allow_plaintext: bool, out: Path | None, live: bool
) -> Results:
    console = Console(markup=False, highlight=False, emoji=False)
    _allow_descriptors(len(scenario.fleet.nodes) + _SPARE_DESCRIPTORS)
    if out:
        with _writing(out):
            (out / "models").mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        broker = None if url else stack.enter_context(private_broker())
        settings = {
            "broker": broker.wait() if broker else url,
            # A name of its own keeps it apart from a real fleet on the same broker.
            "fleet": f"simulation-{secrets.token_hex(2)}",
            "keepalive": _KEEPALIVE,
            "security": {"allow_plaintext": allow_plaintext},
        }
        connection = validate(Connection, settings)
        fleet = stack.enter_context(SimulatedFleet(scenario, connection))
        fleet.start()
        summary.introduce(console, scenario)
        console.print(f"Broker: {broker.name if broker else 'yours'}, at {connection.address}.")
        if live:
            page = stack.enter_context(_dashboard(fleet))
            console.print(f"Dashboard: {page}")
        with _progress(console) as show:
            stack.enter_context(_estimators())
            fleet.cycle(show)
            show("scoring: every node trains alone, for comparison")
            results = evaluate(fleet)
        if failure := fleet.coordinator.conductor.failure:
            raise FleetfitError(failure)
        if not any(node.origin for node in results.nodes.values()):
            name, node = next(iter(results.nodes.items()))
            reason = "; ".join(node.problems) or results.sharing
            raise CannotFit(f"no node could learn a model. {name}: {reason}")
        summary.conclude(console, results)
        if out:
            _write(out, fleet, results)
            console.print(plain(f"Wrote models/, result.json and report.html in {out}."))
        if live:
            console.print(f"Streaming until Ctrl-C. The dashboard is at {page}")
            fleet.loop.every(_LIVE_BEAT, partial(_beat, fleet))
            fleet.stream(interval=0.5)
    return results


def _estimators() -> AbstractContextManager[None]:
    """Load scikit-learn now, so that no step is charged for it.

    Warning filters belong to the process, so fits on several threads need one around them all.
    """
    from fleetfit_core.learning.svm import ocsvm, tuning  # noqa: F401

    return tuning.unconverged_allowed()


def _dashboard(fleet: SimulatedFleet) -> AbstractContextManager[str]:
    from broker_coordinator.dashboard.server import dashboard  # only --live pays for Flask

    title = report.title(fleet.scenario)
    return dashboard(fleet.loop, fleet.coordinator, DashboardSettings(), title)


def _beat(fleet: SimulatedFleet) -> None:
    """A simulation has no heartbeats, and starts no cycles unasked. A live one needs both."""
    now, coordinator = time.monotonic(), fleet.coordinator
    for agent in fleet.agents.values():
        if agent.online:
            agent.connected(now)
    if not coordinator.busy:
        coordinator.conductor.ordered |= {
            m.name for m in coordinator.roster.ready() if m.is_due(now)
        }


@contextmanager
def _progress(console: Console) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal; elsewhere, a line for each new step."""
    if console.is_terminal:
        with console.status("starting") as status:
            yield lambda text: status.update(console.render_str(plain(text)))
        return
    shown: set[str] = set()

    def show(text: str) -> None:
        step = text.split(":")[0].split(" round")[0]
        if step not in shown:
            shown.add(step)
            console.print(f"... {step}")

    yield show


def _write(out: Path, fleet: SimulatedFleet, results: Results) -> None:
    with _writing(out):
        for name, node in results.nodes.items():
            assignment = fleet.agents[name].assignment
            if node.file and assignment and assignment.models.current:
                (out / node.file).write_bytes(assignment.models.current.built.onnx)
        (out / "result.json").write_text(results.model_dump_json(indent=2) + "\n", "utf-8")
        (out / "report.html").write_text(report.render(fleet, results), "utf-8")


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"cannot write to {folder}: {error.strerror}") from None


def _allow_descriptors(wanted: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        if 0 <= hard < wanted:
            raise ConfigError(
                f"this fleet needs {wanted:,} open files; raise `ulimit -n` from {hard}"
            )
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
