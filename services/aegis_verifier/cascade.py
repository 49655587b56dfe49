"""What a variant must pass before it is timed: it parses, compiles, is new, and is correct on a panel of cases."""

import math
from collections.abc import Sequence
from random import Random

from aegis import panel
from aegis.cases import Case
from aegis.coverage import coverage
from aegis.events import AttackFinished, Briefed, RunRequested, Stage, VariantChecked, VariantProposed
from aegis.inspection import Build
from aegis.jobs import Weigh, Weighed, read_outcomes
from aegis.observations import Launch, Outcome
from aegis.proving import prove
from aegis.runtime import Run
from aegis.sampling import distinct, extremes
from aegis.sources import Source
from aegis.tuning import BASELINE
from aegis.variants import thin_cases, timed_cases
from aegis_verifier import syntax, trust
from aegis_verifier.gate import Gate, Refusal

# Of red's cases: two for each layout, both whole and at the far corners of DOMAIN.
PANEL_CASES = 16
MAX_PROBLEM_CHARS = 2000


async def check(run: Run, variant: VariantProposed) -> VariantChecked:
    try:
        checked = await _check(run, variant)
    except Refusal as refusal:
        checked = VariantChecked(trial=variant.trial, problem=refusal.reason[:MAX_PROBLEM_CHARS])
    return checked.model_copy(update={"seconds": round(run.job_seconds, 3)})


def sources_of(run: Run) -> dict[int, Source]:
    """By trial. The first proposal under a number is the one that counts."""
    events = (record.event for record in reversed(run.records))
    return {event.trial: event.source for event in events if isinstance(event, VariantProposed)}


def correct_ones(run: Run) -> dict[int, VariantChecked]:
    events = (record.event for record in run.records)
    return {event.trial: event for event in events if isinstance(event, VariantChecked) and event.correct}


async def _check(run: Run, variant: VariantProposed) -> VariantChecked:
    brief, attack = run.latest(Briefed), run.latest(AttackFinished)
    original = variant.source.unpatched(run.latest(RunRequested).source)
    before, after = await original.read(run.blobs), await variant.source.read(run.blobs)
    attacks = await read_outcomes(run.blobs, attack.outcomes)
    everyday = (terrain := attack.terrain(brief.contract)).everyday()
    if sources_of(run)[variant.trial] != variant.source:
        raise Refusal("parse", f"trial {variant.trial} was another source")
    if variant.trial == BASELINE:
        if before != after:
            raise Refusal("parse", "the baseline is not the original")
        await trust.challenge(run, everyday, attacks)
    elif objection := syntax.objection(original.target, before, after):
        raise Refusal("parse", objection)

    gate, timed = Gate(run, brief, variant.source, before, attacks), timed_cases(brief.contract, brief.gpu)
    weighed = await _weigh(run, gate, variant, timed)
    launches = tuple(launch for outcome in weighed.outcomes for launch in outcome.launches)
    costs = _costs(weighed.outcomes[-1].launches, weighed.builds[-1])
    checked = VariantChecked(trial=variant.trial, code=weighed.code, costs=costs, launches=launches)
    if any(other.code == checked.code and other.trial < variant.trial for other in correct_ones(run).values()):
        return checked

    thin, name = thin_cases(brief.contract, brief.gpu), f"trial {variant.trial}"
    configs = [everyday.but(config=n) for n in range(max(launch.configs for launch in launches))]
    seen = panel.varied([outcome for outcome in attacks if outcome.device == "cpu" and outcome.passed])
    corner = next(extremes(terrain, Random(0)))
    cases = distinct([*configs, *terrain.choices(Random(0)), *thin, *seen[:PANEL_CASES], corner])
    outcomes = await gate.run("differential", name, cases)
    if coverage(outcomes).doubts:
        # The whole gate would refuse it for any that no proof settles, and with it every variant built on it.
        proved = await prove(run, outcomes, variant.source)
        await gate.judge("proof", proved.outcomes)
        if doubts := coverage(outcomes, proved.proofs).doubts:
            raise Refusal("differential", f"it could not be fully checked: {doubts[0]}")
    if brief.device == "cuda":
        _require_run("differential", await gate.run("differential", f"{name} on the GPU", thin + timed, on_gpu=True))
    return checked.model_copy(update={"correct": True})


async def _weigh(run: Run, gate: Gate, variant: VariantProposed, timed: Sequence[Case]) -> Weighed:
    gpu, job = gate.brief.gpu, Weigh(cases=tuple(timed), source=variant.source)
    weighed = await run.job("weigh", f"compiling trial {variant.trial} for {gpu.arch}", job, Weighed)
    if weighed.problem:
        raise Refusal("compile", weighed.problem)
    await gate.judge("compile", weighed.outcomes)
    _require_run("compile", weighed.outcomes)
    for outcome, builds in zip(weighed.outcomes, weighed.builds, strict=True):
        if not builds:
            raise Refusal("compile", f"at {outcome.case}, it launches no Triton kernel")
        # An autotuner drops a config that does not fit, so that is no failure.
        for build in builds if all(launch.configs == 1 for launch in outcome.launches) else ():
            if build.error:
                raise Refusal("compile", f"at {outcome.case}, {build.error}")
            if build.shared_bytes > gpu.shared_bytes_per_block:
                needs = f"it needs {build.shared_bytes} bytes of shared memory"
                raise Refusal("compile", f"at {outcome.case}, {needs}, and {gpu.arch} has {gpu.shared_bytes_per_block}")
    return weighed


def _require_run(stage: Stage, outcomes: Sequence[Outcome]) -> None:
    if skipped := next((outcome for outcome in outcomes if outcome.status == "skipped"), None):
        raise Refusal(stage, f"it could not be checked at {skipped.case}: {skipped.note}")


def _costs(launches: Sequence[Launch], builds: Sequence[Build]) -> dict[str, float]:
    """Of one call, read from its compiled code. None of these is a speed."""
    counts = [build.instructions for build in builds]
    return {
        "launches": len(builds),
        "programs": sum(math.prod(launch.grid) for launch in launches),
        "registers": max(build.registers or 0 for build in builds),
        "spilled bytes": max(build.spill_bytes or 0 for build in builds),
        "shared bytes": max(build.shared_bytes for build in builds),
        "widest load in bits": max((width for each in counts for width in each.loads), default=0),
        "widest store in bits": max((width for each in counts for width in each.stores), default=0),
        "predicated accesses": sum(each.predicated for each in counts),
    }
