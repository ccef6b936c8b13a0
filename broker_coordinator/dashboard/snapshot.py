"""All that the page shows of a fleet, copied out of the coordinator at one moment."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from broker_coordinator.coordinator import Coordinator
from broker_coordinator.dashboard.conditions import TROUBLE, Condition, Verdict, conditions, verdict
from broker_coordinator.dashboard.similarity import Similarity, arrange
from broker_coordinator.member import Member
from broker_coordinator.view import FleetView
from fleetfit_core.learning import mmd
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.sharing.progress import PathPoint
from fleetfit_core.learning.survey import Survey
from fleetfit_core.protocol.codec import Record

_ROUNDS = 1000  # the newest, of which residuals are shown


class Convergence(Record):
    """The last lasso or Mocha run, or the one under way. `residuals` end at round `rounds`."""

    method: str
    rounds: int
    residuals: tuple[tuple[float, float], ...]
    path: tuple[PathPoint, ...]
    lam: float | None
    C: float | None
    running: bool


class Snapshot(Record):
    """`time` is the gateway's clock. `conditions` lists only the nodes that have any.

    `donors` gives each recipient's donor, even if a shared model has since replaced the reused one.
    """

    time: float
    view: FleetView
    verdict: Verdict
    conditions: dict[str, tuple[Condition, ...]]
    trouble: tuple[Condition, ...] = TROUBLE
    donors: dict[str, str]
    similarity: Similarity | None
    convergence: Convergence | None


@dataclass(frozen=True)
class Exposure:
    """What `Camera.expose` took. The coordinator changes none of it afterwards."""

    time: float
    view: FleetView
    connected: bool
    donors: dict[str, str]
    convergence: Convergence | None
    distances: tuple[Sequence[str], Floats]
    surveys: Mapping[str, Survey]  # only when a restart has lost the distances


class Camera:
    """`expose` is quick and runs on the coordinator's thread. `develop` does the rest, on any."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._lock = threading.Lock()
        self._surveys: Mapping[str, Survey] | None = None
        self._arranged: tuple[object, object, Similarity | None] = None, None, None

    def expose(self, now: float) -> Exposure:
        coordinator, library = self._coordinator, self._coordinator.library
        if library.similarity[0]:
            self._surveys = {}
        elif self._surveys is None:
            self._surveys = {name: kept.survey for name, kept in library.surveys.items()}
        convergence = None
        if progress := library.ledger.progress:
            convergence = Convergence(
                method=progress.method,
                rounds=progress.rounds,
                residuals=tuple(progress.residuals[-_ROUNDS:]),
                path=tuple(progress.path),
                lam=progress.lam,
                C=progress.C,
                running=progress.stopped is None and coordinator.busy,
            )
        return Exposure(
            time=coordinator.wall(now),
            view=coordinator.view(now),
            connected=coordinator.link_problem is None,
            donors={n: d for n, m in coordinator.roster.members.items() if (d := _donor(m))},
            convergence=convergence,
            distances=library.similarity,
            surveys=self._surveys,
        )

    def develop(self, exposure: Exposure) -> Snapshot:
        view = exposure.view
        return Snapshot(
            time=exposure.time,
            view=view,
            verdict=verdict(view, exposure.connected),
            conditions={n: found for n, node in view.nodes.items() if (found := conditions(node))},
            donors=exposure.donors,
            similarity=self._similarity(exposure),
            convergence=exposure.convergence,
        )

    def _similarity(self, exposure: Exposure) -> Similarity | None:
        """Its cost is quadratic in the nodes, so it is redone only when a cycle has changed it."""
        clusters = {name: node.cluster for name, node in exposure.view.nodes.items()}
        with self._lock:
            if self._arranged[0] is not exposure.distances or self._arranged[1] != clusters:
                self._arranged = exposure.distances, clusters, self._arrange(exposure, clusters)
            return self._arranged[2]

    def _arrange(self, exposure: Exposure, clusters: Mapping[str, int | None]) -> Similarity | None:
        names, matrix = exposure.distances
        if surveys := list(exposure.surveys.values()):
            names = list(exposure.surveys)
            matrix = mmd.distances(surveys, fleet_scale(surveys), self._coordinator.settings.seed)
        kept = [index for index, name in enumerate(names) if name in clusters]
        if len(kept) < len(names):  # some were forgotten
            names, matrix = [names[index] for index in kept], matrix[kept][:, kept]
        return arrange(names, matrix, clusters) if names else None


def _donor(member: Member) -> str | None:
    models = (change.model for change in reversed(member.dossier.history))
    return next((model.donor for model in models if model.origin in ("own", "reused")), None)
