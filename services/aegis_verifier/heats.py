"""Timing variants against each other. Only one that this service has itself found correct ever reaches the clock."""

import secrets
import statistics
from collections.abc import Sequence
from random import Random

from aegis.cases import Case
from aegis.errors import CannotCheck
from aegis.events import Briefed, TimingRequested, VariantsTimed
from aegis.jobs import Arm, Execute, Executed, Time, Timed
from aegis.runtime import Run
from aegis.timing import paired_ratio
from aegis.tuning import BASELINE, NO_BASELINE
from aegis.variants import Confirmed, Heat, overall, timed_cases, unseen_cases
from aegis_verifier.cascade import MAX_PROBLEM_CHARS, correct_ones, sources_of
from aegis_verifier.gate import Refusal


async def time(run: Run, request: TimingRequested) -> VariantsTimed:
    try:
        timed = VariantsTimed(request=request, heats=tuple(await _heats(run, request)))
    except Refusal as refusal:
        timed = VariantsTimed(request=request, problem=refusal.reason[:MAX_PROBLEM_CHARS])
    return timed.model_copy(update={"seconds": round(run.job_seconds, 3)})


async def draw_seed() -> int:
    return secrets.randbits(31)


def confirmation(run: Run, trial: int) -> tuple[Confirmed, ...]:
    """From this service's own fresh timing, whatever the search made of it."""
    events = (record.event for record in reversed(run.records))
    for timed in (event for event in events if isinstance(event, VariantsTimed) and event.request.fresh):
        if timed.heats and {BASELINE, trial} <= set(trials := timed.request.trials):
            original, winner = trials.index(BASELINE), trials.index(trial)
            ratio = paired_ratio(overall(timed.heats, winner), overall(timed.heats, original))
            if ratio and ratio.high < 1:
                return tuple(_confirmed(run.latest(Briefed), heat, original, winner) for heat in timed.heats)
    raise CannotCheck(f"Trial {trial} was offered as the winner, and no fresh timing shows it to be faster.")


async def _heats(run: Run, request: TimingRequested) -> list[Heat]:
    brief, correct, sources = run.latest(Briefed), correct_ones(run), sources_of(run)
    if strays := [trial for trial in request.trials if trial not in correct]:
        raise Refusal("benchmark", f"trial {strays[0]} has not been found correct")
    # Drawn only now that the variants are frozen, so that none can have been fitted to the shapes or the inputs.
    seed = await run.once("seed", draw_seed)
    cases = await _unseen(run, brief, seed) if request.fresh else timed_cases(brief.contract, brief.gpu)
    hurried = all(launch.configs == 1 for trial in request.trials for launch in correct[trial].launches)
    heats, provisional = [], hurried and not request.fresh
    for number, case in enumerate(case.but(seed=seed) for case in cases):
        arms = (*(Arm(case=case, source=sources[trial]) for trial in request.trials), Arm(case=case, reference=True))
        job = Time(arms=arms, rounds=request.rounds, seed=seed, strict=True, hurried=hurried, provisional=provisional)
        *laps, reference = (
            await run.job(f"time-{number}", f"timing trial {request.trials[-1]} at {case}", job, Timed)
        ).laps
        if reference.note:
            raise Refusal("benchmark", f"{NO_BASELINE} at {case}, for want of the reference: {reference.note}")
        for trial, lap in zip(request.trials, laps, strict=True):
            if problem := lap.note or "its results differed from the reference while it was timed" * (not lap.agrees):
                whose = NO_BASELINE if trial == BASELINE else f"trial {trial},"
                raise Refusal("benchmark", f"{whose} at {case}: {problem}")
        heats.append(Heat(dims=case.dims, microseconds=tuple(lap.microseconds for lap in laps)))
    return heats


async def _unseen(run: Run, brief: Briefed, seed: int) -> Sequence[Case]:
    """As `valid` leaves them."""
    job = Execute(cases=tuple(unseen_cases(brief.contract, brief.gpu, Random(seed))))
    outcomes = (await run.job("unseen", "choosing shapes that the search never saw", job, Executed)).outcomes
    if failed := next((outcome for outcome in outcomes if not outcome.passed), None):
        why = failed.primary.message if failed.primary else failed.note
        raise Refusal("benchmark", f"{NO_BASELINE} at {failed.case}: {why}")
    return [case.at(outcome.case.dims) for case, outcome in zip(job.cases, outcomes, strict=True)]


def _confirmed(brief: Briefed, heat: Heat, original: int, winner: int) -> Confirmed:
    before, after = heat.microseconds[original], heat.microseconds[winner]
    ratio = paired_ratio(after, before)
    assert ratio is not None
    return Confirmed(
        dims=heat.dims,
        unseen=all(heat.dims != case.dims for case in timed_cases(brief.contract, brief.gpu)),
        original_us=statistics.median(before),
        winner_us=statistics.median(after),
        winner_over_original=ratio,
    )
