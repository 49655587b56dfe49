"""What a run's events hold for the panels, and why a panel may have nothing to show."""

import posixpath
from collections.abc import Sequence
from typing import Self, TypeVar

from aegis.blobs import BlobReader
from aegis.closeups import Closeup
from aegis.events import (
    AttackFinished,
    Briefed,
    HealAbandoned,
    PatchProposed,
    PatchVerified,
    RunEnded,
    RunRequested,
    TuneAbandoned,
)
from aegis.findings import Finding
from aegis.inspection import Inspection
from aegis.jobs import Dissected
from aegis.log import Record, latest
from aegis.model import Model
from aegis.observations import Kind
from aegis.verdicts import in_time

T = TypeVar("T")


class Absence(Model):
    title: str
    detail: str


class FindingName(Model):
    kind: Kind
    file: str
    line: int


class Pick(Model):
    """One of a run's findings, in one of the cases that it was looked at in: the witness, and then a wider one."""

    findings: tuple[FindingName, ...]
    finding: int
    cases: tuple[str, ...]
    case: int

    @classmethod
    def of(cls, findings: Sequence[Finding], finding: int, closeups: Sequence[Closeup], case: int | None) -> Self:
        names = (FindingName(kind=f.symptom.kind, file=f.symptom.site.file, line=f.symptom.site.line) for f in findings)
        cases = tuple(str(closeup.subject.case) for closeup in closeups) or (str(findings[finding].witness),)
        return cls(findings=tuple(names), finding=finding, cases=cases, case=within(cases, case))


def within(choices: Sequence[object], number: int | None) -> int:
    """The last, unless the number names another. A page's choice can outlive the moment that offered it."""
    return len(choices) - 1 if number is None else min(number, len(choices) - 1)


class Past:
    def __init__(self, records: Sequence[Record], blobs: BlobReader) -> None:
        self.records, self.blobs = in_time(records), blobs
        self.request, self.brief = latest(self.records, RunRequested), latest(self.records, Briefed)
        self.attack, self.verified = latest(self.records, AttackFinished), latest(self.records, PatchVerified)
        self.proposal = self.verified.proposal if self.verified else latest(self.records, PatchProposed)
        self.findings = self.attack.findings if self.attack else ()
        self.ended = latest(self.records, RunEnded) is not None

    async def pick(self, finding: int, case: int | None) -> tuple[Pick, Closeup | None, Closeup | None]:
        """With its close-ups in the original and in the verified patch. There must be a finding."""
        number = within(self.findings, finding)
        before, after = [await self._closeups(each, self.findings[number]) for each in (self.attack, self.verified)]
        pick = Pick.of(self.findings, number, before, case)
        return pick, _at(before, pick.case), _at(after, pick.case)

    async def inspection(self) -> Inspection | None:
        digest = self.verified and self.verified.inspection
        return Inspection.model_validate_json(await self.blobs.get(digest)) if digest else None

    async def original_file(self, file: str) -> bytes | None:
        """By a site's name for it. A library's file is part of a source only once a patch has been made of it."""
        if self.request is None:
            return None
        source = self.proposal.source.unpatched(self.request.source) if self.proposal else self.request.source
        installed = {posixpath.join(each.root, name): each.original for name, each in source.installed.items()}
        digest = (source.files | installed).get(file)
        return await self.blobs.get(digest) if digest else None

    def why_no_finding(self) -> Absence:
        if self.attack is None and self.ended:
            return Absence(title="No attack was finished", detail="The run ended before red could name a fault.")
        if self.attack is None:
            return Absence(title="No fault yet", detail="A fault appears here once red has shrunk and reproduced it.")
        doubts = self.attack.coverage.doubts
        detail = f"Not all could be checked: {doubts[0]}" if doubts else "Every case that red ran has passed."
        return Absence(title="No fault was found", detail=detail)

    def why_no_closeup(self, finding: Finding, closeup: Closeup | None) -> str:
        if closeup:
            return closeup.no_tile
        if finding.needs_gpu:
            return "only the GPU shows this fault, and it does not say which program or lane was at fault"
        if finding.symptom.access is None:
            return "this fault lies in no one load, store or atomic"
        return "the version of Aegis that made this run did not record it"

    def why_no_patch(self) -> str:
        """Why none is verified."""
        if abandoned := latest(self.records, HealAbandoned) or latest(self.records, TuneAbandoned):
            return f"no patch was verified: {abandoned.reason}"
        if self.request and self.request.mode == "check":
            return "a check stops at the finding. Heal the target to get a patch"
        if self.request and self.request.mode == "heal" and self.attack and not self.findings:
            return "no fault was found, so there is nothing to patch"
        return "the run ended before a patch was verified" if self.ended else "no patch has been verified yet"

    async def _closeups(self, event: AttackFinished | PatchVerified | None, finding: Finding) -> list[Closeup]:
        if event is None or event.closeups is None:
            return []
        dissected = Dissected.model_validate_json(await self.blobs.get(event.closeups))
        return [closeup for closeup in dissected.closeups if closeup.subject.finding == finding.id]


def _at(items: Sequence[T], number: int) -> T | None:
    return items[number] if number < len(items) else None
