"""One cycle, written straight through: each `yield` asks some nodes and waits for their answers.

A node that is missing from the answers was late or gone. Every step carries on without it.
"""

import logging
import secrets
import zlib
from collections.abc import Collection, Generator, Iterable, Mapping
from typing import Literal

from broker_coordinator import narration
from broker_coordinator.config import FleetSettings
from broker_coordinator.exchange import Ask
from broker_coordinator.library import Library
from broker_coordinator.member import Member
from broker_coordinator.roster import Roster
from fleetfit_core.errors import CannotFit, ConfigError, ModelError
from fleetfit_core.learning import faults, mmd
from fleetfit_core.learning.export import digest, export
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.reuse.plan import ReusePlan
from fleetfit_core.learning.scale import fleet_scale
from fleetfit_core.learning.sharing.run import start
from fleetfit_core.learning.survey import Survey
from fleetfit_core.protocol import work
from fleetfit_core.protocol.messages import ModelInfo

log = logging.getLogger(__name__)

Steps = Generator[Ask, Mapping[str, work.Answer], None]


def sharing_is_due(ready: Collection[Member]) -> bool:
    """Under `auto`, lasso involves everyone, so it waits until half the fleet has new models."""
    return len(ready) > 1 and 2 * sum(member.dossier.unshared for member in ready) >= len(ready)


class Cycle:
    """Serves the `needy` nodes, and disturbs the others only if the fleet is due to share."""

    def __init__(
        self, settings: FleetSettings, roster: Roster, library: Library, needy: Collection[str]
    ) -> None:
        self._settings, self._roster, self._library = settings, roster, library
        self._task, self._revision = settings.task, settings.task.revision
        self._members = {member.name: member for member in roster.ready()}
        self._needy = [name for name in self._members if name in needy]
        self._seed = settings.seed + library.ledger.cycles
        self._surveyed: set[str] = set()  # in this cycle
        self._surveys: dict[str, Survey] = {}  # from any cycle
        self._served: set[str] = set()
        self._files: dict[str, work.OnnxFile | None] = {}  # by model id

    def run(self) -> Steps:
        yield from self._restore()
        yield from self._survey(self._needy)
        needy = [name for name in self._needy if name in self._surveyed]
        match self._task.target and self._task.strategy:
            case "local":
                yield from self._train(needy)
            case "reuse":
                yield from self._reuse(needy)
            case "auto":
                yield from self._reuse(needy)
                if sharing_is_due(self._members.values()) or self._is_anyone_stranded(needy):
                    yield from self._share("lasso")
            case "lasso" | "mocha" as method if needy:
                yield from self._train([name for name in needy if self._members[name].suspect])
                yield from self._share(method)
        yield from self._back_up()

    def _restore(self) -> Steps:
        """Give a node that has lost its state the model that it had, before anything else."""
        lost = {}
        for name in self._needy if self._task.target else ():
            member = self._members[name]
            last = [change.model for change in member.dossier.history[-1:]]
            if not member.status.model and last and last[0].id in self._library.backups:
                lost[name] = self._library.backups[last[0].id].model, last[0]
        yield from self._deliver(lost)

    def _survey(self, nodes: Iterable[str]) -> Steps:
        requests = {
            name: work.TakeSurvey(seed=zlib.crc32(name.encode(), self._seed))
            for name in nodes
            if name not in self._surveyed
        }
        answers = yield Ask("survey", requests)
        fresh = {
            name: answer
            for name, answer in answers.items()
            if isinstance(answer, work.Surveyed) and self._fits_survey(answer)
        }
        if not fresh:
            return
        self._library.surveys.update(fresh)
        self._surveyed.update(fresh)
        known = dict(self._library.surveys)
        self._surveys = {name: surveyed.survey for name, surveyed in known.items()}
        surveys = list(self._surveys.values())
        matrix = mmd.distances(surveys, fleet_scale(surveys), self._seed)
        self._library.similarity = list(known), matrix
        self._find_faults(known)

    def _find_faults(self, known: Mapping[str, work.Surveyed]) -> None:
        names = [*self._task.features, self._task.target]
        wild, flat = faults.odd_ones_out([surveyed.steps for surveyed in known.values()])
        for node, jumps, rests in zip(known, wild, flat, strict=True):
            found = tuple(
                f"its {name!r} {'jumps about far more than' if jump else 'never moves, unlike'} "
                "the other nodes'; is the sensor broken?"
                for name, jump, rest in zip(names, jumps, rests, strict=True)
                if jump or rest
            )
            member = self._roster.members.get(node)
            if member and found != member.dossier.faults:
                for fault in found:
                    log.warning("node %r: %s", node, fault)
                member.dossier.faults = found
                self._roster.touch(node)

    def _train(self, nodes: Iterable[str]) -> Steps:
        answers = yield Ask("train", dict.fromkeys(nodes, work.Train()))
        for name, answer in answers.items():
            self._take_trained(name, answer)

    def _take_trained(self, name: str, answer: work.Answer | None) -> work.Parameters | None:
        """File a node's own model, and return it if it is fit to offer to others."""
        if not (isinstance(answer, work.Parameters) and self._fits_model(answer.model)):
            return None
        self._library.back_up(answer.model)
        self._mark_served(name)
        if self._members[name].suspect:
            return None
        self._library.donors[name] = answer
        return answer

    def _reuse(self, needy: Collection[str]) -> Steps:
        if not needy:
            return
        library = self._library
        for name in needy:
            library.donors.pop(name, None)
        members = self._roster.members
        donors = [n for n in library.donors if n in self._surveys and not members[n].suspect]
        nodes = sorted([*needy, *donors])
        surveys = {name: self._surveys[name] for name in nodes}
        spec, settings = self._task.spec, self._settings.reuse
        plan = ReusePlan(surveys, library.distances(nodes), spec, settings, donors, needy)
        while step := plan.next_step():
            answers = yield Ask("train", dict.fromkeys(step.train, work.Train()))
            for name in step.train:
                trained = self._take_trained(name, answers.get(name))
                plan.trained(
                    name, trained.model if trained else None, trained.loss if trained else None
                )
            files = {d: self._file(library.donors[d].model) for d in set(step.offers.values())}
            offers = {
                name: work.Offer(donor=donor, onnx=file, terms=plan.terms(name, donor))
                for name, donor in step.offers.items()
                if (file := files[donor])
            }
            answers = yield Ask("offer", offers)
            for name in step.offers:
                answer = answers.get(name)
                evidence = answer.evidence if isinstance(answer, work.Checked) else None
                plan.checked(name, evidence)
                if evidence and evidence.accepted:
                    self._mark_served(name)
        for name, decision in plan.decisions.items():
            self._members[name].dossier.reuse = decision.sentence()
            self._roster.touch(name)
        library.ledger.reuse = narration.reuse(plan.decisions)
        log.info("%s", library.ledger.reuse)

    def _is_anyone_stranded(self, needy: Iterable[str]) -> bool:
        """A node that can neither train nor reuse may still get a model from its neighbours."""
        waiting = (self._members[name] for name in needy if name not in self._served)
        return any(member.first_attempt and not member.status.model for member in waiting)

    def _share(self, method: Literal["lasso", "mocha"]) -> Steps:
        yield from self._survey(name for name, m in self._members.items() if m.status.rows)
        members = {n: m for n, m in self._members.items() if n in self._surveyed and not m.suspect}
        if members:
            try:
                yield from self._solve(method, members)
            except (CannotFit, ConfigError) as error:
                self._library.ledger.sharing = f"No {method} run: {error}."
            log.info("%s", self._library.ledger.sharing)
        for name, member in self._members.items():
            member.dossier.unshared = False
            self._roster.touch(name)

    def _solve(self, method: Literal["lasso", "mocha"], members: Mapping[str, Member]) -> Steps:
        ledger = self._library.ledger
        run = start(
            method,
            {name: self._surveys[name] for name in members},
            self._library.distances(list(members)),
            self._task.spec,
            self._settings.lasso,
            {name: m.status.position for name, m in members.items() if m.status.position},
            self._seed,
            [name for name, m in members.items() if m.status.model or name in self._served],
        )
        ledger.progress = run.progress
        session, first, doubtful = secrets.randbits(30), True, False
        while due := run.rounds_due():
            setup, first = run.setup if first else None, False
            requests = {
                n: work.Solve(session=session, round=r, setup=setup) for n, r in due.items()
            }
            answers = yield Ask(method, requests, run.setup)
            results = {n: a.result for n, a in answers.items() if isinstance(a, work.Solved)}
            doubtful |= len(results) < len(due)
            run.absorb(results)
        chosen = {}
        for name, outcome in run.outcomes.items():
            dossier = members[name].dossier
            dossier.sharing, dossier.cluster = outcome.sentence(), outcome.cluster
            if outcome.adopt and not members[name].status.held:
                info = ModelInfo(
                    id="", origin=method, verified=outcome.verified, why=dossier.sharing
                )
                chosen[name] = outcome.model, info
        ledger.sharing = narration.sharing(run.progress, len(chosen))
        yield from self._deliver(chosen, doubtful or not run.progress.converged)
        passed_over = set(self._needy) & set(run.outcomes) - self._served - set(chosen)
        yield Ask("deliver", dict.fromkeys(sorted(passed_over), work.Keep()))

    def _deliver(
        self, models: Mapping[str, tuple[Model, ModelInfo]], doubtful: bool = False
    ) -> Steps:
        requests = {
            name: work.Deliver(onnx=file, info=info, doubtful=doubtful)
            for name, (model, info) in models.items()
            if (file := self._file(model))
        }
        yield Ask("deliver", requests)

    def _back_up(self) -> Steps:
        """Fetch the models in force that we have not seen: moved ones, and self-trained ones."""
        library = self._library
        missing = [
            name
            for name, member in self._members.items()
            if (model := member.model(self._revision)) and model.id not in library.backups
        ]
        answers = yield Ask("backup", dict.fromkeys(missing, work.Fetch()))
        for answer in answers.values():
            if isinstance(answer, work.Parameters):
                library.back_up(answer.model)
        recent = (c for m in self._roster.members.values() for c in m.dossier.history[-2:])
        library.keep_backups(change.model.id for change in recent)

    def _mark_served(self, name: str) -> None:
        self._served.add(name)
        self._members[name].dossier.unshared = True
        self._roster.touch(name)

    def _file(self, model: Model) -> work.OnnxFile | None:
        identity = self._library.back_up(model)
        if identity not in self._files:
            try:
                content = export(model, self._task.features)
                self._files[identity] = work.OnnxFile(content=content, sha256=digest(content))
            except ModelError as error:
                log.error("model %s is not sent: %s", identity, error)
                self._files[identity] = None
        return self._files[identity]

    def _fits_model(self, model: Model) -> bool:
        classifies = self._task.spec.classifies
        return len(model.centre) == len(self._task.features) and bool(model.labels) == classifies

    def _fits_survey(self, surveyed: work.Surveyed) -> bool:
        survey, features = surveyed.survey, len(self._task.features)
        classifies = self._task.spec.classifies
        return (
            survey.features == features
            and surveyed.steps.shape == (features + 1,)
            and (not survey.labelled or bool(survey.sample.labels) == classifies)
        )
