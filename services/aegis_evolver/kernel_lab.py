"""Where the search meets a run: generators make the variants, and the verifier checks and times them."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from aegis.events import (
    RULES,
    Briefed,
    FinalistProposed,
    FinalistVetted,
    GeneratorFailed,
    PatchProposed,
    PatchRejected,
    TimingRequested,
    TrialFinished,
    VariantChecked,
    VariantProposed,
    VariantsTimed,
)
from aegis.observations import Launch
from aegis.runtime import Run
from aegis.sources import Source
from aegis.tuning import Trial
from aegis.variants import overall
from aegis_evolver.agents import Agents
from aegis_evolver.moves import Change, Generator, Parent
from aegis_evolver.search import Candidate, Checked, Offer, Proposal, Times

# From one generator, for one parent.
MAX_CHANGES = 32

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Variant:
    files: Mapping[str, bytes]
    author: str = RULES  # of its last change


class KernelLab:
    def __init__(self, run: Run, original: Source, generators: Mapping[str, Generator], agents: Agents | None) -> None:
        self._run, self._brief, self._original = run, run.latest(Briefed), original
        self._generators, self._agents = generators, agents
        self._checks: dict[int, tuple[tuple[Launch, ...], Mapping[str, float]]] = {}

    async def propose(
        self, step: str, generator: str, parent: Candidate[Variant], history: Sequence[Trial]
    ) -> Offer[Variant]:
        launches, costs = self._checks[parent.number]
        seen = Parent(self._original.target, parent.variant.files, self._brief.contract, self._brief.gpu, launches)
        if self._agents and generator in self._agents.names:
            idea = await self._agents.ask(step, generator, seen, costs, history)
            proposals = [_proposal(idea.change, idea.author)] if idea.change else []
            return Offer(proposals, more=True, seconds=idea.seconds, tokens=idea.tokens)
        try:
            # In a thread, since a served evolver must go on telling NATS that it is alive.
            changes = await asyncio.to_thread(lambda: list(islice(self._generators[generator](seen), MAX_CHANGES)))
        except Exception as error:
            logger.debug("a generator failed", exc_info=error, extra={"generator": generator})
            message = f"it failed with {type(error).__name__}: {error!s:.400}. This is a fault in Aegis."
            await self._run.note(step, GeneratorFailed(generator=generator, message=message))
            return Offer()
        return Offer([_proposal(change, RULES) for change in changes])

    async def check(self, step: str, candidate: Candidate[Variant]) -> Checked:
        request = VariantProposed(trial=candidate.number, source=await self._store(candidate))
        checked = await self._run.ask(step, request, VariantChecked)
        self._checks[candidate.number] = checked.launches, checked.costs
        times = Times()
        if candidate.parent is None and checked.correct and self._brief.device == "cuda":
            # If even the original cannot be timed, every trial would fail, and that must not read as "no gain".
            times = await self.time(f"{step} time", [candidate], 1, fresh=False)
        return Checked(checked.problem or times.problem, checked.code, checked.costs, checked.seconds + times.seconds)

    async def time(self, step: str, arms: Sequence[Candidate[Variant]], rounds: int, *, fresh: bool) -> Times:
        request = TimingRequested(trials=tuple(arm.number for arm in arms), rounds=rounds, fresh=fresh)
        timed = await self._run.ask(step, request, VariantsTimed)
        times = [overall(timed.heats, arm) for arm in range(len(arms))]
        return Times(times, timed.problem, timed.seconds, timed.baseline_failed)

    async def vet(self, step: str, finalist: Candidate[Variant]) -> Checked:
        request = FinalistProposed(trial=finalist.number, proposal=await self.proposal(finalist))
        vetted = await self._run.ask(step, request, FinalistVetted)
        if isinstance(result := vetted.result, PatchRejected):
            return Checked(f"the gate rejected it at its {result.stage} stage: {result.reason}", seconds=vetted.seconds)
        return Checked(seconds=vetted.seconds)

    async def record(self, step: str, trial: Trial) -> None:
        await self._run.note(step, TrialFinished(trial=trial))

    async def proposal(self, candidate: Candidate[Variant]) -> PatchProposed:
        steps = candidate.lineage[1:]
        models = dict.fromkeys(step.variant.author for step in steps if step.variant.author != RULES)
        source, changes = await self._store(candidate), tuple(step.change for step in steps)
        return PatchProposed(round=candidate.number, source=source, repairs=changes, author=", ".join(models) or RULES)

    async def _store(self, candidate: Candidate[Variant]) -> Source:
        original = self._original
        return await Source.store(original.target, candidate.variant.files, self._run.blobs, original.installed)


def _proposal(change: Change, author: str) -> Proposal[Variant]:
    return Proposal(change.layer, change.sentence, Variant(change.files, author))
