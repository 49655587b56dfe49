"""Each subject's close-up: from the interpreter and the compiler, and on a GPU with a roll call of its SMs."""

from collections import Counter
from dataclasses import replace

from aegis.closeups import Closeup, Subject
from aegis.jobs import Dissect, Dissected
from aegis_sandbox.lane import Lane
from aegis_sandbox.link import Trouble
from aegis_sandbox.messages import Called, RollCall
from aegis_sandbox.workshop import Workshop


def dissect(workshop: Workshop, job: Dissect) -> Dissected:
    source, reference = job.source or workshop.original, workshop.link("reference", workshop.original, 0)
    lane = Lane(reference, workshop.link("cpu", source, 0), workshop.contract(), "cpu", Counter(), thorough=False)
    closeups = [_closeup(lane, subject) for subject in job.subjects]
    if workshop.jail.device == "cuda":
        with workshop.borrowed("roll", source, 0) as taker:
            closeups = [_with_roll(replace(lane, candidate=taker, device="cuda"), closeup) for closeup in closeups]
    return Dissected(closeups=tuple(closeups))


def _closeup(lane: Lane, subject: Subject) -> Closeup:
    program = subject.mark.program if subject.mark else subject.access.program
    try:
        called = replace(lane, subject=subject).call(subject.case.but(program=program or subject.case.program))
    except Trouble as trouble:
        return Closeup(subject=subject, no_tile=str(trouble))
    return called.closeup or Closeup(subject=subject, no_tile=_why_not(called))


def _with_roll(lane: Lane, closeup: Closeup) -> Closeup:
    if closeup.tile is None or not closeup.offenders:
        return closeup
    subject, tile = closeup.subject, closeup.tile
    wanted = RollCall(kernel=subject.kernel, launch=tile.mark.launch, grid=tile.grid, programs=closeup.offenders)
    try:
        # With the slack after each tensor, most overruns do not trap, and every program gets to run.
        called = replace(lane, roll_call=wanted).call(subject.case, guard="start")
    except Trouble as trouble:
        return closeup.model_copy(update={"no_roll": str(trouble)})
    return closeup.model_copy(update={"roll": called.roll} if called.roll else {"no_roll": _why_not(called)})


def _why_not(called: Called) -> str:
    return called.note or next((symptom.message for symptom in called.symptoms), "the call did not reach that launch")
