"""The process that fits, exports and vets models, so that the resident agent never loads
scikit-learn or onnx. It takes jobs on standard input, and ends when that closes."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from agent.frames import read_frame, write_frame
from agent.jobs import Finished, Job, Proposal
from agent.slot import Built
from fleetfit_core.errors import FleetfitError, ModelError
from fleetfit_core.learning import alarm, drift, faults
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.export import export, vet
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.reuse.check import Terms, check_offer
from fleetfit_core.learning.survey import Moments
from fleetfit_core.learning.validation import Candidate, judge
from fleetfit_core.protocol import work
from fleetfit_core.protocol.codec import pack, unpack
from fleetfit_core.protocol.messages import ModelInfo


def perform(job: Job, cores: int = 1, meter: Callable[[], float] = time.thread_time) -> Finished:
    """Do one job. What its data or its model make impossible comes back as `Failed`."""
    started = meter()
    try:
        answer, proposal = _dispatch(job, cores)
    except FleetfitError as error:
        answer, proposal = work.Failed(reason=str(error)[:500]), None
    return Finished(answer=answer, proposal=proposal, cpu=meter() - started)


def _dispatch(job: Job, cores: int) -> tuple[work.Answer, Proposal | None]:
    match job.work:
        case work.TakeSurvey(seed=seed):
            return _survey(job, seed)
        case work.Train():
            return _train(job, cores)
        case work.Offer() as offer:
            return _check(job, offer)
        case work.Deliver() as delivery:
            return _receive(job, delivery, cores)


def _survey(job: Job, seed: int) -> tuple[work.Answer, Proposal]:
    # Imported here: a worker that only checks an offer is spared 110 MB and several seconds.
    from fleetfit_core.learning.svm.ocsvm import take_survey

    survey = take_survey(job.rows, job.task.spec, seed)
    detector, novelties = alarm.calibrate(survey.ocsvm, job.rows.X, job.false_alarm_rate)
    why = f"Learnt what is normal from its own {len(job.rows):,} readings."
    info = ModelInfo(id=work.model_id(detector), origin="own", rows=len(job.rows), why=why)
    answer = work.Surveyed(survey=survey, steps=faults.typical_steps(job.rows))
    return answer, Proposal(built=_build(job, detector, novelties), info=info)


def _train(job: Job, cores: int) -> tuple[work.Answer, Proposal]:
    from fleetfit_core.learning.svm.tuning import fit

    candidate = fit(job.rows, job.task.spec, cores)
    why = f"Trained on its own {len(job.rows.labelled()):,} readings."
    proposal = _propose(job, candidate, ModelInfo(id="", origin="own", why=why))
    return work.Parameters(model=candidate.model, loss=proposal.info.loss), proposal


def _check(job: Job, offer: work.Offer) -> tuple[work.Answer, Proposal | None]:
    candidate, evidence = check_offer(_vet(job, offer.onnx), job.rows, job.task.spec, offer.terms)
    answer = work.Checked(evidence=evidence)
    if candidate is None:
        return answer, None
    why = f"Reuses the model of {offer.donor}. {evidence.sentence()}"
    info = ModelInfo(id="", origin="reused", donor=offer.donor, verified=evidence.verified, why=why)
    return answer, _propose(job, candidate, info)


def _receive(job: Job, delivery: work.Deliver, cores: int) -> tuple[work.Answer, Proposal]:
    model, info, spec = _vet(job, delivery.onnx), delivery.info, job.task.spec
    if delivery.doubtful:
        _, evidence = check_offer(model, job.rows, spec, Terms(Moments.of(job.rows)))
        if evidence.far_worse:
            return _train(job, cores)
        if evidence.verified and not info.verified:
            why = f"Takes the shared model, which it then checked on {evidence.rows:,} readings."
            info = info.model_copy(update={"verified": True, "why": why})
    return work.Done(), _propose(job, judge(model, job.rows, spec), info)


def _vet(job: Job, file: work.OnnxFile) -> Model:
    model = vet(file.content, file.sha256, len(job.task.features))
    if bool(model.labels) != job.task.spec.classifies:
        raise ModelError(f"the model has the wrong shape of output for {job.task.model}")
    return model


def _propose(job: Job, candidate: Candidate, info: ModelInfo) -> Proposal:
    loss = float(candidate.losses.mean()) if len(candidate.losses) else None
    if loss is not None and not loss < float("inf"):
        raise ModelError("the model's answers overflow on this node's readings")
    tolerable = drift.tolerable(candidate.model, job.rows, candidate.losses)
    built = _build(job, candidate.model, candidate.losses, tolerable)
    rows = info.rows or len(job.rows.labelled())
    found = {"id": work.model_id(candidate.model), "loss": loss, "rows": rows}
    return Proposal(built=built, info=info.model_copy(update=found))


def _build(job: Job, model: Model, usual: Floats, tolerable: float | None = None) -> Built:
    return Built(
        model=model, onnx=export(model, job.task.features), usual=usual, tolerable=tolerable
    )


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the agent decides when this process ends
    with suppress(AttributeError):  # Windows has neither
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly if the agent was killed
        os.nice(10)
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a library's print cannot corrupt a frame
    while frame := read_frame(sys.stdin.buffer):
        finished = perform(unpack(Job, frame), os.cpu_count() or 1, time.process_time)
        write_frame(results, pack(finished))


if __name__ == "__main__":
    main()
