"""Hears PatchProposed and emits PatchVerified or PatchRejected.

The stages run from cheapest to dearest: parse, compile, witness, differential, proof, benchmark.
In a tune it also answers the evolver: it checks and times variants, and takes a finalist through those same stages.
"""

from random import Random

from aegis import dissecting, sources
from aegis.coverage import coverage
from aegis.errors import CannotCheck
from aegis.events import (
    AttackFinished,
    Briefed,
    Event,
    FinalistProposed,
    FinalistVetted,
    PatchProposed,
    PatchRejected,
    PatchVerified,
    RunRequested,
    TimingRequested,
    VariantProposed,
)
from aegis.jobs import Executed, read_outcomes
from aegis.proving import prove
from aegis.runtime import Handler, Run, Service
from aegis.sampling import distinct
from aegis.variants import thin_cases
from aegis_verifier import cascade, evidence, heats, speed, syntax, thresholds, trust
from aegis_verifier.gate import Gate, Refusal

# Every new specialisation costs a real compile there, and the interpreter has run them all.
GPU_CASES = 120


def service() -> Service:
    handlers: dict[type[Event], Handler] = {
        PatchProposed: _decide,
        VariantProposed: cascade.check,
        TimingRequested: heats.time,
        FinalistProposed: _vet,
    }
    return Service("verifier", handlers)


async def _decide(run: Run, proposal: PatchProposed) -> PatchVerified | PatchRejected:
    return _crown(run, proposal) if run.latest(RunRequested).mode == "tune" else await verify(run, proposal)


async def _vet(run: Run, finalist: FinalistProposed) -> FinalistVetted:
    if cascade.sources_of(run).get(finalist.trial) != finalist.proposal.source:
        raise CannotCheck(f"The finalist is not the source that was checked as trial {finalist.trial}.")
    result = await verify(run, finalist.proposal)
    return FinalistVetted(trial=finalist.trial, result=result, seconds=round(run.job_seconds, 3))


def _crown(run: Run, winner: PatchProposed) -> PatchVerified:
    """A winner has been through the gate and a fresh timing by now. The log must hold both."""
    for vetted in (record.event for record in run.records if isinstance(record.event, FinalistVetted)):
        if isinstance(vetted.result, PatchVerified) and vetted.result.proposal == winner:
            return vetted.result.model_copy(update={"confirmation": heats.confirmation(run, vetted.trial)})
    raise CannotCheck("A variant was offered as the winner, and it has not passed the gate.")


async def verify(run: Run, proposal: PatchProposed) -> PatchVerified | PatchRejected:
    try:
        return await _verify(run, proposal)
    except Refusal as refusal:
        return PatchRejected(proposal=proposal, stage=refusal.stage, reason=refusal.reason, findings=refusal.findings)


async def _verify(run: Run, proposal: PatchProposed) -> PatchVerified:
    request, brief, attack = run.latest(RunRequested), run.latest(Briefed), run.latest(AttackFinished)
    # No worker runs the patch unless the library files among these are the ones installed.
    original = proposal.source.unpatched(request.source)
    before, after = await original.read(run.blobs), await proposal.source.read(run.blobs)
    if objection := syntax.objection(original.target, before, after):
        raise Refusal("parse", objection)

    attacks = await read_outcomes(run.blobs, attack.outcomes)
    gate, terrain = Gate(run, brief, proposal.source, before, attacks), attack.terrain(brief.contract)
    await trust.challenge(run, terrain.everyday(), attacks)
    witnesses = [finding.witness for finding in attack.findings]
    await gate.compile([terrain.everyday(), *witnesses])
    if witnesses:
        await gate.run("witness", "the witnesses", witnesses)
    await gate.run("differential", "red's attacks again", distinct(outcome.case for outcome in attacks))

    # Drawn only now that the patch is frozen, so that no patch can have been fitted to them.
    seed = await run.once("seed", heats.draw_seed)
    fresh = await gate.run_fresh(terrain, Random(seed), thresholds.new_numbers(before, after))
    proved = await prove(run, gate.outcomes, proposal.source)
    await gate.judge("proof", proved.outcomes)
    if brief.device == "cuda":
        if witnesses:
            await gate.run("witness", "the witnesses on the GPU", witnesses, on_gpu=True)
        await gate.run("differential", "fresh cases on the GPU", fresh[:GPU_CASES], on_gpu=True)
    covered = coverage(gate.outcomes, proved.proofs)
    if covered.doubts:
        raise Refusal("differential", f"the patch could not be fully checked: {covered.doubts[0]}")
    tuning = request.mode == "tune"
    measure = speed.measure_gain if tuning else speed.measure
    benchmark = await measure(run, brief, proposal.source, seed) if brief.device == "cuda" else None

    preferred = [terrain.everyday(), *(thin_cases(brief.contract, brief.gpu) if tuning else ())][-1]
    case = evidence.telling_case(preferred, attack.findings, gate.outcomes)
    faulty = [finding.symptom.kernel for finding in attack.findings]
    inspection = await evidence.inspect(run, proposal.source, (before, after), case, faulty)
    closeups = await dissecting.of_patch(run, attack, proposal.source)
    placement = sources.Placement.of(proposal.source, request.source, request.path)
    return PatchVerified(
        proposal=proposal,
        patch=await run.blobs.put(sources.diff(before, after, placement)),
        evidence=await run.blobs.put(Executed(outcomes=tuple(gate.outcomes)).model_dump_json().encode()),
        coverage=covered,
        fresh_cases=len(fresh),
        benchmark=benchmark,
        seed=seed,
        inspection=await run.blobs.put(inspection.model_dump_json().encode()),
        closeups=closeups,
    )
