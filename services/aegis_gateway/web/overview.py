"""A run at a glance: what was asked, what red found, and what became of each patch."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from fastapi import APIRouter

from aegis import sources
from aegis.artifacts import artifacts_of
from aegis.blobs import BlobReader
from aegis.errors import Corrupted
from aegis.events import (
    AttackFinished,
    Briefed,
    Curated,
    FleetFinished,
    FleetRequested,
    PatchProposed,
    PatchRejected,
    PatchVerified,
    RunEnded,
    RunRequested,
    Stage,
    Verdict,
)
from aegis.history.audit import settled
from aegis.log import Record, latest
from aegis.model import Model
from aegis.report import FindingReport, Report
from aegis.summaries import plural, summary
from aegis.tuning import WORKLOAD_COMMAND
from aegis_gateway.web.context import TheMoment

MAX_DIFF_CHARS = 20_000

router = APIRouter()


class Attempt(Model):
    """A patch, and the gate's word on it."""

    round: int
    author: str
    repairs: tuple[str, ...]
    diff: str
    status: Literal["proposed", "rejected", "verified"] = "proposed"
    stage: Stage | None = None  # at which it was rejected
    reason: str = ""


class Overview(Model):
    kind: Literal["check", "heal", "tune", "workload", "fleet", "lessons"]
    title: str
    at: str
    verdict: Verdict | None  # None until the run ends
    message: str | None = None
    where: str | None = None
    findings: tuple[FindingReport, ...] = ()
    cases: int | None = None  # that red ran, once it has finished
    attempts: tuple[Attempt, ...] = ()
    lessons: tuple[tuple[str, str], ...] = ()  # the id and title of each that the run used
    files: tuple[str, ...] = ()


@router.get("/runs/{run}")
async def overview(moment: TheMoment) -> Overview:
    records = moment.records
    if ended := latest(records[-1:], RunEnded):
        records = await settled(records)
    first, verdict = records[0], ended.verdict if ended else None
    match first.event:
        case RunRequested(mode=mode, path=path) as request:
            report, brief, attack = Report.of(path, records), latest(records, Briefed), latest(records, AttackFinished)
            return Overview(
                kind=mode,
                title=path,
                at=first.at,
                verdict=verdict,
                message=report.message if ended else None,
                where=summary(brief) if brief else None,
                findings=report.findings,
                cases=attack.coverage.cases if attack else None,
                attempts=await _attempts(records, request, moment.blobs),
                lessons=tuple((hint.id, hint.title) for hint in report.lessons),
                files=tuple(await artifacts_of(records, moment.blobs)),
            )
        case FleetRequested(command=command):
            finished = latest(records, FleetFinished)
            return Overview(
                kind="workload" if command == WORKLOAD_COMMAND else "fleet",
                title=summary(first.event),
                at=first.at,
                verdict=verdict,
                message=finished.message if finished else None,
            )
        case Curated():
            return Overview(kind="lessons", title=summary(first.event), at=first.at, verdict=verdict)
    raise Corrupted(f"Run {first.run} has lost its request. `aegis log audit` says what is missing.")


async def _attempts(records: Sequence[Record], request: RunRequested, blobs: BlobReader) -> tuple[Attempt, ...]:
    answers = {r.cause: r.event for r in records if isinstance(r.event, PatchRejected | PatchVerified)}
    proposals = {r.id: r.event for r in records if isinstance(r.event, PatchProposed)}
    return tuple(
        [_attempt(each, answers.get(key), await _diff(each, request, blobs)) for key, each in proposals.items()]
    )


def _attempt(proposal: PatchProposed, answer: PatchRejected | PatchVerified | None, diff: str) -> Attempt:
    told = partial(Attempt, round=proposal.round, author=proposal.author, repairs=proposal.repairs, diff=diff)
    match answer:
        case PatchRejected():
            return told(status="rejected", stage=answer.stage, reason=answer.reason)
        case PatchVerified():
            return told(status="verified", reason=f"Passed on {plural(answer.fresh_cases, 'fresh case')}.")
    return told()


async def _diff(proposal: PatchProposed, request: RunRequested, blobs: BlobReader) -> str:
    before, after = proposal.source.unpatched(request.source).files, proposal.source.files
    changed = [name for name in after if name in before and before[name] != after[name]]
    old, new = [{name: await blobs.get(side[name]) for name in changed} for side in (before, after)]
    text = sources.diff(old, new).decode(errors="replace")
    return text if len(text) <= MAX_DIFF_CHARS else f"{text[:MAX_DIFF_CHARS]}\n\\ The rest is not shown\n"
