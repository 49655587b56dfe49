"""Hears AttackFinished and PatchRejected, and emits PatchProposed or HealAbandoned.

Every round searches from the original, on a panel that has gained the cases that earlier patches failed.
So a wrong guess is replaced, and never patched over. Where the rules give up, models take over if there are any.
"""

from collections.abc import Sequence
from functools import partial

from aegis import panel
from aegis.events import (
    AttackFinished,
    Briefed,
    Event,
    HealAbandoned,
    JobRequested,
    LessonsRecalled,
    LessonsRequested,
    PatchProposed,
    PatchRejected,
    RunRequested,
)
from aegis.jobs import read_outcomes
from aegis.runtime import Run, Service
from aegis.sources import Source
from aegis_blue import model_turns, reasons, rules, speed
from aegis_blue.bench import Bench
from aegis_blue.model_turns import Handover
from aegis_blue.search import Search, baseline
from aegis_models import Council, Provider
from aegis_rewriting.drafts import Draft

MAX_ROUNDS = 4
# Over all rounds. At two events each, this keeps a heal near 200 events.
MAX_JOBS = 25


def service(provider: Provider | None = None) -> Service:
    return Service("blue", {AttackFinished: partial(start, provider), PatchRejected: partial(propose, provider)})


async def start(provider: Provider | None, run: Run, attack: AttackFinished) -> PatchProposed | HealAbandoned | None:
    return await propose(provider, run, attack) if attack.findings and run.latest(RunRequested).mode == "heal" else None


async def propose(provider: Provider | None, run: Run, _: Event) -> PatchProposed | HealAbandoned:
    rejections = [record.event for record in run.records if isinstance(record.event, PatchRejected)]
    result = (earlier := Handover.earlier(run)) or await _by_rules(run, rejections)
    if isinstance(result, PatchProposed):
        return result
    if not (result.is_patchable(run) and (council := await Council.convene(run, provider))):
        return HealAbandoned(reason=result.reason)
    if not earlier:
        await result.record(run)
    return await model_turns.propose(run, council, result, rejections)


async def _by_rules(run: Run, rejections: Sequence[PatchRejected]) -> PatchProposed | Handover:
    source, brief, attack = run.latest(RunRequested).source, run.latest(Briefed), run.latest(AttackFinished)
    bench = Bench(run, source.target, MAX_JOBS - _jobs_spent(run))
    if rejections and (len(rejections) == MAX_ROUNDS or bench.jobs_left < 2):
        return _after(rejections[-1], source)

    later = (finding for rejection in rejections for finding in rejection.findings)
    witnesses = [finding.witness for finding in (*attack.findings, *later)]
    attacks = await read_outcomes(run.blobs, attack.outcomes)
    original = await baseline(bench, Draft(await source.read(run.blobs)), panel.choose(witnesses, attacks))
    if not original.failures:
        return Handover(reason=reasons.unseen(attack.findings[0]), source=source)

    recalled = await run.ask("lessons", LessonsRequested(gpu=brief.gpu, contract=brief.contract), LessonsRecalled)
    rejected = [await rejection.proposal.source.read(run.blobs) for rejection in rejections]
    search = Search(bench, source.target, brief, rejected, rules.in_order(recalled.hints))
    best = await search.run(original)
    if not best.cured and rejections:
        return _after(rejections[-1], source)
    if not best.cured:
        obstacle = search.obstacle or (f"it used its {MAX_JOBS} jobs" if bench.jobs_left <= 0 else "")
        return Handover(
            reason=reasons.uncured(best, brief.contract, obstacle), source=await bench.store(original.draft)
        )

    number = len(rejections) + 1
    # The last round leaves no chance to fall back on the plain form.
    draft = await speed.faster_form(search, best) if brief.device == "cuda" and number < MAX_ROUNDS else best.draft
    used = tuple(dict.fromkeys(search.authors[sentence] for sentence in best.draft.sentences))
    return PatchProposed(round=number, source=await bench.store(draft), repairs=draft.sentences, rules=used)


def _after(rejection: PatchRejected, requested: Source) -> Handover:
    return Handover(reason=reasons.rejected(rejection), source=rejection.proposal.source.unpatched(requested))


def _jobs_spent(run: Run) -> int:
    """In earlier rounds only: a resumed round must find the same allowance as before."""
    heard = (AttackFinished.__name__, PatchRejected.__name__)
    rounds = {record.id for record in run.records if record.type in heard} - {run.cause.id}
    return sum(record.type == JobRequested.__name__ and record.cause in rounds for record in run.records)
