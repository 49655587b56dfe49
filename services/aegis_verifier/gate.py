"""The stages of the gate that run a patch. Each raises Refusal, or keeps what it saw as evidence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random

from aegis import findings, sources
from aegis.cases import MAX_EFFORT, Case
from aegis.coverage import coverage
from aegis.events import Briefed, Stage
from aegis.jobs import Built, Compile, Execute, Executed
from aegis.observations import Outcome
from aegis.runtime import Run
from aegis.sampling import DRAWN_VOLUME, Terrain, distinct, draw, extremes, fit
from aegis_verifier import conduct

FRESH_CASES = 500
# A drawn case may be refused, or prove too large to compare. More are drawn, this many times at most.
MAX_TOP_UPS = 4
# Fresh cases seldom pass a number this large, so sizes are aimed at it. Each such case takes seconds.
LEAST_THRESHOLD = 128
MAX_THRESHOLD_CASES = 6


class Refusal(Exception):
    def __init__(self, stage: Stage, reason: str, failures: Sequence[Outcome] = ()) -> None:
        self.stage, self.reason, self.findings = stage, reason, tuple(findings.findings(failures))


@dataclass
class Gate:
    context: Run
    brief: Briefed
    source: sources.Source
    before: Mapping[str, bytes]
    attacks: Sequence[Outcome]
    outcomes: list[Outcome] = field(default_factory=list)

    async def compile(self, cases: Sequence[Case]) -> None:
        gpu = self.brief.gpu
        job = Compile(cases=tuple(distinct(cases)), source=self.source)
        for kernel in (await self.context.job("compile", f"compiling the patch for {gpu.arch}", job, Built)).kernels:
            if kernel.error:
                raise Refusal("compile", f"at {kernel.case}, {kernel.error}")
            if kernel.shared_bytes > gpu.shared_bytes_per_block and not kernel.autotuned:
                needs = f"{kernel.kernel.function} needs {kernel.shared_bytes} bytes of shared memory"
                raise Refusal("compile", f"at {kernel.case}, {needs}, and {gpu.arch} has {gpu.shared_bytes_per_block}")

    async def run(self, stage: Stage, what: str, cases: Sequence[Case], *, on_gpu: bool = False) -> Sequence[Outcome]:
        job = Execute(cases=tuple(cases), source=self.source, device="cuda" if on_gpu else "cpu")
        outcomes = (await self.context.job(f"{what} {len(self.outcomes)}", f"verifying {what}", job, Executed)).outcomes
        await self.judge(stage, outcomes)
        return outcomes

    async def judge(self, stage: Stage, outcomes: Sequence[Outcome]) -> None:
        self.outcomes += outcomes
        if failures := findings.simplest_failures(outcomes):
            assert failures[0].primary is not None
            raise Refusal(stage, f"at {failures[0].case}, {failures[0].primary.message}", failures)
        known = {outcome.case.key: outcome for outcome in self.attacks if outcome.device == "cpu"}
        for outcome in outcomes:
            if original := known.get(outcome.case.key):
                self._compare(stage, outcome, original)
        if suspects := conduct.suspects((o for o in outcomes if o.case.key not in known), self.attacks):
            job = Execute(cases=tuple(outcome.case for outcome in suspects))
            step, summary = f"the original {len(self.outcomes)}", "asking what the original does"
            originals = (await self.context.job(step, summary, job, Executed)).outcomes
            for outcome, original in zip(suspects, originals, strict=True):
                self._compare(stage, outcome, original)

    async def run_fresh(self, terrain: Terrain, rng: Random, thresholds: Sequence[int]) -> list[Case]:
        """Returns the drawn cases whose results were really compared."""
        aimed = distinct(_just_past(terrain, thresholds, rng))[:MAX_THRESHOLD_CASES]
        await self.run("differential", "the far corners", [*extremes(terrain, rng), *aimed])
        compared: list[Case] = []
        drawn = 0
        for _ in range(1 + MAX_TOP_UPS):
            missing = FRESH_CASES - len(compared)
            count = min(missing * max(drawn, 1) // max(len(compared), 1), FRESH_CASES)
            cases = [draw(terrain, rng) for _ in range(count)]
            outcomes = await self.run("differential", f"{count} fresh cases", cases)
            drawn += count
            compared += [outcome.case for outcome in outcomes if outcome.compared]
            if len(compared) >= FRESH_CASES:
                return compared
        doubts = coverage(self.outcomes).unchecked or ("their results could not be compared",)
        raise Refusal("differential", f"only {len(compared)} of {drawn} fresh cases counted: {doubts[0]}")

    def _compare(self, stage: Stage, outcome: Outcome, original: Outcome) -> None:
        if original.launches and outcome.status == "refused":
            raise Refusal(stage, f"the patch refuses {outcome.case}, which the original accepted")
        empty = 0 in outcome.case.sizes.values()
        if original.launches and not empty and outcome.status == "ran" and not outcome.launches:
            raise Refusal(stage, f"the patch launches no kernel at {outcome.case}, where the original did")
        if what := conduct.misdeed(outcome, original, self._habits):
            raise Refusal(stage, f"at {outcome.case}, the patch {what}, which the original does not")

    @cached_property
    def _habits(self) -> conduct.Habits:
        texts = (sources.decode(data) for name, data in self.before.items() if name.endswith(".py"))
        return conduct.Habits.of(texts, self.attacks)


def _just_past(terrain: Terrain, thresholds: Sequence[int], rng: Random) -> Iterator[Case]:
    contract = terrain.contract
    for threshold in sorted((number for number in thresholds if number >= LEAST_THRESHOLD), reverse=True):
        for axis in (axis for axis in contract.size_axes if axis.sizes[-1] > threshold):
            case = terrain.everyday().at({axis.name: axis.ceil(threshold + 3)})
            case = fit(contract, case, max(DRAWN_VOLUME, 4 * threshold), keep=[axis.name])
            yield case.but(effort=MAX_EFFORT, seed=rng.randrange(2**31))
