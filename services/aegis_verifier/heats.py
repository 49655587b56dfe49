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
from aegis.tuning import BASELINE
from aegis.variants import Confirmed, Heat, overall, timed_cases, unseen_cases
from aegis_verifier.cascade import MAX_PROBLEM_CHARS, correct_ones, sources_of
from aegis_verifier.gate import Refusal


class NoBaseline(Refusal):
    def __init__(self, case: Case, why: str) -> None:
        super().__init__("benchmark", f"the baseline could not be timed at {case}: {why}")


async def time(run: Run, request: TimingRequested) -> VariantsTimed:
    try:
        timed = VariantsTimed(request=request, heats=tuple(await _heats(run, request)))
    except Refusal as refusal:
        problem = refusal.reason[:MAX_PROBLEM_CHARS]
        timed = VariantsTimed(request=request, problem=problem, baseline_failed=isinstance(refusal, NoBaseline))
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
            raise NoBaseline(case, f"the reference did not run: {reference.note}")
        for trial, lap in zip(request.trials, laps, strict=True):
            if problem := lap.note or "its results differed from the reference while it was timed" * (not lap.agrees):
                if trial == BASELINE:
                    raise NoBaseline(case, problem)
                raise Refusal("benchmark", f"trial {trial}, at {case}: {problem}")
        heats.append(Heat(dims=case.dims, microseconds=tuple(lap.microseconds for lap in laps)))
    return heats


async def _unseen(run: Run, brief: Briefed, seed: int) -> Sequence[Case]:
    """As `valid` leaves them."""
    job = Execute(cases=tuple(unseen_cases(brief.contract, brief.gpu, Random(seed))))
    outcomes = (await run.job("unseen", "choosing shapes that the search never saw", job, Executed)).outcomes
    if failed := next((outcome for outcome in outcomes if not outcome.passed), None):
        raise NoBaseline(failed.case, failed.primary.message if failed.primary else failed.note)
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
