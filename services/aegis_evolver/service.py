"""Hears AttackFinished in a tune, searches with the verifier's help, and emits PatchProposed or TuneAbandoned."""

from collections.abc import Mapping
from functools import partial

from aegis.errors import CannotCheck
from aegis.events import (
    AttackFinished,
    Briefed,
    JobFinished,
    PatchProposed,
    RunRequested,
    SearchFinished,
    TuneAbandoned,
)
from aegis.observations import OUT_OF_TIME
from aegis.runtime import Run, Service
from aegis.tuning import Budget
from aegis.variants import SearchLimits
from aegis_evolver.agents import Agents
from aegis_evolver.fetching import with_libraries
from aegis_evolver.kernel_lab import KernelLab, Variant
from aegis_evolver.moves import GENERATORS, RESHAPING, Generator
from aegis_evolver.search import Plan, search
from aegis_evolver.search.plot import plot
from aegis_models import Council, Provider

# Of the seconds that the check leaves. The rest is for the last wave, and for the finalists' gate.
SEARCH_SHARE = 0.7
ROUNDS = 10


def service(provider: Provider | None = None, generators: Mapping[str, Generator] = GENERATORS) -> Service:
    return Service("evolver", {AttackFinished: partial(tune, provider, generators)})


async def tune(
    provider: Provider | None, generators: Mapping[str, Generator], run: Run, attack: AttackFinished
) -> PatchProposed | TuneAbandoned | None:
    request, brief = run.latest(RunRequested), run.latest(Briefed)
    if request.mode != "tune" or not attack.is_clean:
        return None
    limits = request.limits or SearchLimits()
    council = await Council.convene(run, provider, limits.tokens) if limits.tokens else None
    agents = Agents(run, council) if council else None
    original = await with_libraries(run, request.source, attack)
    lab = KernelLab(run, original, generators, agents)
    plan = Plan(
        subject=request.source.target,
        generators=(*generators, *(agents.names if agents else ())),
        budget=Budget(seconds=_seconds(run, request), trials=limits.trials, tokens=limits.tokens if agents else 0),
        seed=request.seed,
        hints=brief.lessons,
        paid=frozenset(agents.names if agents else ()),
        openers=tuple(RESHAPING),
        width=limits.parallel,
        rounds=ROUNDS if brief.device == "cuda" else 0,
    )
    outcome = await search(lab, Variant(await original.read(run.blobs)), plan)
    drawn = await run.blobs.put(plot(outcome.tuning, outcome.trials).encode()) if plan.rounds else None
    await run.note("finished", SearchFinished(tuning=outcome.tuning, plot=drawn))
    if outcome.winner:
        return await lab.proposal(outcome.winner)
    if late := next((reason for reason in outcome.tuning.dismissed if OUT_OF_TIME in reason), None):
        raise CannotCheck(f"A gain may have been found, and could not be confirmed. {late}")
    return TuneAbandoned(reason="No gain was found." if plan.rounds else "Nothing was timed: that takes a GPU.")


def _seconds(run: Run, request: RunRequested) -> float:
    """From the log, and not from a clock, so that a resumed search has the budget that it began with."""
    spent = sum(record.event.seconds for record in run.records if isinstance(record.event, JobFinished))
    if (seconds := int(SEARCH_SHARE * (request.budget_seconds - spent))) < 1:
        raise CannotCheck(f"Checking the original took {spent:.0f} s, which leaves none to search. Raise --budget.")
    return seconds
