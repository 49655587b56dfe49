"""Hears PatchProposed and emits PatchVerified or PatchRejected.

The stages run from cheapest to dearest: parse, compile, witness, differential, proof, benchmark.
"""

import secrets
from random import Random

from aegis import sources
from aegis.coverage import coverage
from aegis.events import AttackFinished, Briefed, PatchProposed, PatchRejected, PatchVerified, RunRequested
from aegis.jobs import Executed
from aegis.proving import prove
from aegis.runtime import Run, Service
from aegis.sampling import distinct
from aegis_verifier import evidence, speed, syntax, thresholds, trust
from aegis_verifier.gate import Gate, Refusal

# Every new specialisation costs a real compile there, and the interpreter has run them all.
GPU_CASES = 120


def service() -> Service:
    return Service("verifier", {PatchProposed: verify})


async def verify(run: Run, proposal: PatchProposed) -> PatchVerified | PatchRejected:
    try:
        return await _verify(run, proposal)
    except Refusal as refusal:
        return PatchRejected(proposal=proposal, stage=refusal.stage, reason=refusal.reason, findings=refusal.findings)
    except speed.Disagreement as disagreement:
        return PatchRejected(proposal=proposal, stage="benchmark", reason=str(disagreement))


async def _verify(run: Run, proposal: PatchProposed) -> PatchVerified:
    request, brief, attack = run.latest(RunRequested), run.latest(Briefed), run.latest(AttackFinished)
    # No worker runs the patch unless the library files among these are the ones installed.
    original = proposal.source.unpatched(request.source)
    before, after = await original.read(run.blobs), await proposal.source.read(run.blobs)
    if objection := syntax.objection(original.target, before, after):
        raise Refusal("parse", objection)

    attacks = Executed.model_validate_json(await run.blobs.get(attack.outcomes)).outcomes
    gate, terrain = Gate(run, brief, proposal, before, attacks), attack.terrain(brief.contract)
    await trust.challenge(run, terrain.everyday(), attacks)
    witnesses = [finding.witness for finding in attack.findings]
    await gate.compile([terrain.everyday(), *witnesses])
    await gate.run("witness", "the witnesses", witnesses)
    await gate.run("differential", "red's attacks again", distinct(outcome.case for outcome in attacks))

    # Drawn only now that the patch is frozen, so that no patch can have been fitted to them.
    seed = await run.once("seed", _draw_seed)
    fresh = await gate.run_fresh(terrain, Random(seed), thresholds.new_numbers(before, after))
    proved = await prove(run, gate.outcomes, proposal.source)
    await gate.judge("proof", proved.outcomes)
    if brief.device == "cuda":
        await gate.run("witness", "the witnesses on the GPU", witnesses, on_gpu=True)
        await gate.run("differential", "fresh cases on the GPU", fresh[:GPU_CASES], on_gpu=True)
    covered = coverage(gate.outcomes, proved.proofs)
    if covered.doubts:
        raise Refusal("differential", f"the patch could not be fully checked: {covered.doubts[0]}")
    benchmark = await speed.measure(run, brief, proposal.source, seed) if brief.device == "cuda" else None

    case = evidence.telling_case(terrain.everyday(), attack.findings, gate.outcomes)
    faulty = [finding.symptom.kernel for finding in attack.findings]
    inspection = await evidence.inspect(run, proposal.source, (before, after), case, faulty)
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
    )


async def _draw_seed() -> int:
    return secrets.randbits(31)
