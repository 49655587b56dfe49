"""Hears PatchProposed and emits PatchVerified or PatchRejected.

The stages run from cheapest to dearest: parse, compile, witness, differential, proof, benchmark.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from aegis import findings, sources
from aegis.cases import Case
from aegis.coverage import coverage
from aegis.events import AttackFinished, Briefed, PatchProposed, PatchRejected, PatchVerified, RunRequested, Stage
from aegis.jobs import Built, Compile, Execute, Executed
from aegis.observations import Outcome
from aegis.proving import prove
from aegis.runtime import Run, Service
from aegis.sampling import Terrain, distinct, draw, extremes
from aegis_verifier import speed, syntax

FRESH_CASES = 500
# A drawn case may be refused, or prove too large to compare. More are drawn, this many times at most.
MAX_TOP_UPS = 4
# Every new specialisation costs a real compile there, and the interpreter has run them all.
GPU_CASES = 120


class Refusal(Exception):
    def __init__(self, stage: Stage, reason: str, failures: Sequence[Outcome] = ()) -> None:
        self.stage, self.reason, self.findings = stage, reason, tuple(findings.findings(failures))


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
    gate, terrain = _Gate(run, brief, proposal, attacks), attack.terrain(brief.contract)
    witnesses = [finding.witness for finding in attack.findings]
    await gate.compile([terrain.everyday(), *witnesses])
    await gate.run("witness", "the witnesses", witnesses)
    await gate.run("differential", "red's attacks again", distinct(outcome.case for outcome in attacks))

    # Drawn only now that the patch is frozen, so that no patch can have been fitted to them.
    seed = await run.once("seed", _draw_seed)
    fresh = await gate.run_fresh(terrain, Random(seed))
    proved = await prove(run, gate.outcomes, proposal.source)
    gate.judge("proof", proved.outcomes)
    if brief.device == "cuda":
        await gate.run("witness", "the witnesses on the GPU", witnesses, on_gpu=True)
        await gate.run("differential", "fresh cases on the GPU", fresh[:GPU_CASES], on_gpu=True)
    covered = coverage(gate.outcomes, proved.proofs)
    if covered.doubts:
        raise Refusal("differential", f"the patch could not be fully checked: {covered.doubts[0]}")

    placement = sources.Placement.of(proposal.source, request.source, request.path)
    return PatchVerified(
        proposal=proposal,
        patch=await run.blobs.put(sources.diff(before, after, placement)),
        evidence=await run.blobs.put(Executed(outcomes=tuple(gate.outcomes)).model_dump_json().encode()),
        coverage=covered,
        fresh_cases=len(fresh),
        seed=seed,
        benchmark=await speed.measure(run, brief, proposal.source, seed) if brief.device == "cuda" else None,
    )


async def _draw_seed() -> int:
    return secrets.randbits(31)


@dataclass
class _Gate:
    context: Run
    brief: Briefed
    proposal: PatchProposed
    attacks: Sequence[Outcome]
    outcomes: list[Outcome] = field(default_factory=list)

    async def compile(self, cases: Sequence[Case]) -> None:
        gpu = self.brief.gpu
        job = Compile(cases=tuple(distinct(cases)), source=self.proposal.source)
        for kernel in (await self.context.job("compile", f"compiling the patch for {gpu.arch}", job, Built)).kernels:
            if kernel.error:
                raise Refusal("compile", f"at {kernel.case}, {kernel.error}")
            if kernel.shared_bytes > gpu.shared_bytes_per_block and not kernel.autotuned:
                needs = f"{kernel.kernel.function} needs {kernel.shared_bytes} bytes of shared memory"
                raise Refusal("compile", f"at {kernel.case}, {needs}, and {gpu.arch} has {gpu.shared_bytes_per_block}")

    async def run(self, stage: Stage, what: str, cases: Sequence[Case], *, on_gpu: bool = False) -> Sequence[Outcome]:
        job = Execute(cases=tuple(cases), source=self.proposal.source, device="cuda" if on_gpu else "cpu")
        outcomes = (await self.context.job(f"{what} {len(self.outcomes)}", f"verifying {what}", job, Executed)).outcomes
        self.judge(stage, outcomes)
        return outcomes

    def judge(self, stage: Stage, outcomes: Sequence[Outcome]) -> None:
        self.outcomes += outcomes
        if failures := findings.simplest_failures(outcomes):
            assert failures[0].primary is not None
            raise Refusal(stage, f"at {failures[0].case}, {failures[0].primary.message}", failures)
        accepted = {outcome.case.key for outcome in self.attacks if outcome.launches}
        for outcome in outcomes:
            if outcome.status == "refused" and outcome.case.key in accepted:
                raise Refusal(stage, f"the patch refuses {outcome.case}, which the original accepted")
            if outcome.status == "ran" and not outcome.launches and outcome.case.key in accepted:
                raise Refusal(stage, f"the patch launches no kernel at {outcome.case}, where the original did")

    async def run_fresh(self, terrain: Terrain, rng: Random) -> list[Case]:
        """Returns the cases whose results were really compared."""
        await self.run("differential", "the far corners", list(extremes(terrain, rng)))
        compared: list[Case] = []
        drawn = 0
        for _ in range(1 + MAX_TOP_UPS):
            missing = FRESH_CASES - len(compared)
            count = min(missing * max(drawn, 1) // max(len(compared), 1), FRESH_CASES)
            outcomes = await self.run(
                "differential", f"{count} fresh cases", [draw(terrain, rng) for _ in range(count)]
            )
            drawn += count
            compared += [outcome.case for outcome in outcomes if outcome.compared]
            if len(compared) >= FRESH_CASES:
                return compared
        doubts = coverage(self.outcomes).unchecked or ("their results could not be compared",)
        raise Refusal("differential", f"only {len(compared)} of {drawn} fresh cases counted: {doubts[0]}")
