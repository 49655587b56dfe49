"""A run's result, read from its events. `Report` is the JSON that `--json` prints."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from aegis.advice import Advice
from aegis.cases import Case, Dims, Layout, Values
from aegis.coverage import REFUTED_BY, Property, Standing
from aegis.events import (
    AttackFinished,
    Briefed,
    CancelRequested,
    HealAbandoned,
    LessonsRecalled,
    PatchVerified,
    PullRequestSettled,
    RunRequested,
    SearchFinished,
    StepFailed,
    TrialFinished,
    Verdict,
)
from aegis.findings import Finding
from aegis.lessons import Hint
from aegis.log import Record, latest
from aegis.log.ids import END_ID
from aegis.model import Model
from aegis.observations import Device, Kind, Program
from aegis.proofs import Claim, Proof
from aegis.pulls import PullRequest
from aegis.sources import Placement
from aegis.timing import Benchmark
from aegis.tuning import Trial, Tuning
from aegis.variants import Confirmed
from aegis.verdicts import PATCHED, in_time, verdict

_UNFINISHED = "The run has not ended."
_UNSETTLED = "The run ended first, so it may or may not be open. Running again opens it only if it is not."
_EXIT_CODES: dict[Verdict, int] = {"clean": 0, "healed": 0, "tuned": 0, "defective": 1, "inconclusive": 3}


def _is_absent(value: object) -> bool:
    return value is None


class Input(Model):
    dims: Dims
    layout: Layout
    values: Values
    values_at: tuple[str, ...] | None = None

    @classmethod
    def of(cls, case: Case) -> Self:
        return cls(dims=case.dims, layout=case.layout, values=case.values, values_at=case.values_at)


class FindingReport(Model):
    id: str
    kind: Kind
    file: str
    line: int
    message: str
    dims: Dims
    layout: Layout
    values: Values
    values_at: tuple[str, ...] | None = None
    evidence: Literal["cpu", "gpu"]
    reproducer: str | None = None
    kernel: str
    argument: str | None
    offset: int | None
    size: int | None
    program: Program | None
    signature: str | None
    nearest_passing: Input | None

    @classmethod
    def of(cls, finding: Finding) -> Self:
        symptom, access = finding.symptom, finding.symptom.access
        return cls(
            id=finding.id,
            kind=symptom.kind,
            file=symptom.site.file,
            line=symptom.site.line,
            message=symptom.message,
            dims=finding.witness.dims,
            layout=finding.witness.layout,
            values=finding.witness.values,
            values_at=finding.witness.values_at,
            evidence=finding.evidence,
            kernel=symptom.kernel,
            argument=access.argument if access else None,
            offset=access.offset if access else None,
            size=access.size if access else None,
            program=access.program if access else None,
            signature=finding.signature or None,
            nearest_passing=Input.of(finding.nearest_passing) if finding.nearest_passing else None,
        )


class Counts(Model):
    ran: int = 0
    compared: int = 0  # with the reference
    sampled: int = 0  # too large to compare, and checked by address alone
    compared_up_to: dict[str, int] = Field(default_factory=dict)  # each size's largest, though not all at once


class FaultReport(Input):
    """A fault that a run saw, and did not list as a finding."""

    id: str
    kind: Kind
    file: str
    line: int
    message: str


class StaleEntry(Model):
    target: str
    id: str
    kind: Kind
    source: str


class Acceptance(Model):
    """How a run stands against a baseline."""

    accepted: dict[str, str] = Field(default_factory=dict)  # each id, with the reason given for it
    spread: dict[str, str] = Field(default_factory=dict)  # each id, with the inputs that it spared when accepted
    hidden: tuple[FaultReport, ...] = ()  # new, though every finding is accepted
    stale: tuple[StaleEntry, ...] = ()
    failing_cases: int = 0


class Report(Model):
    run: str | None  # None if the target could not even be read
    target: str
    verdict: Verdict = "inconclusive"
    findings: tuple[FindingReport, ...] = ()
    properties: dict[Property, Standing] = dict.fromkeys(REFUTED_BY, "unknown")
    proofs: dict[Claim, Proof] = Field(default_factory=dict)  # empty if none was tried
    unchecked: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # what would rule out `clean` even with no finding
    patch: str | None = None
    patch_folder: str | None = None  # where `patch -p1` or `git apply` applies it
    attestation: str | None = None
    benchmark: Benchmark | None = None
    message: str | None = None  # why the run is inconclusive, or why a defect was not healed
    cases: Counts = Counts()
    device: Device | None = None
    arch: str | None = None
    baseline: Acceptance | None = None
    advice: Advice | None = None  # None if no model and no search took part
    lessons: tuple[Hint, ...] = ()  # those that the run used
    inspection: str | None = None
    pull_request: PullRequest | None = None  # None unless one was asked for, and the target was patched
    exit_code: int = 3
    # Only a tune has these.
    tuning: Tuning | None = Field(default=None, exclude_if=_is_absent)  # once it has come to its own end
    trials: tuple[Trial, ...] | None = Field(default=None, exclude_if=_is_absent)
    confirmation: tuple[Confirmed, ...] | None = Field(default=None, exclude_if=_is_absent)
    plot: str | None = Field(default=None, exclude_if=_is_absent)

    @classmethod
    def of(cls, target: str, records: Sequence[Record]) -> Self:
        """Without the paths of files, which belong to whoever writes them out."""
        records = in_time(records)
        brief, attack = latest(records, Briefed), latest(records, AttackFinished)
        failure, abandoned = latest(records, StepFailed), latest(records, HealAbandoned)
        outcome = verdict(records, ended=(ended := records[-1].id == END_ID))
        cancelled = "The run was cancelled." if latest(records, CancelRequested) else None if ended else _UNFINISHED
        verified = latest(records, PatchVerified) if outcome in PATCHED else None
        report = cls(
            run=records[0].run,
            target=target,
            verdict=outcome,
            patch_folder=_patch_folder(records, verified) if verified else None,
            benchmark=verified.benchmark if verified else None,
            message=failure.message if failure else abandoned.reason if abandoned else cancelled,
            device=brief.device if brief else None,
            arch=brief.gpu.arch if brief else None,
            advice=Advice.of(records),
            lessons=lessons_used(records),
            exit_code=failure.exit_code if failure and not attack else _EXIT_CODES[outcome],
        )
        if attack is None:
            unchecked = (report.message or _UNFINISHED,)
            return report.model_copy(update={"unchecked": unchecked, "doubts": unchecked})
        stopped = (failure.message if failure else cancelled) if outcome in ("defective", "inconclusive") else None
        coverage = verified.coverage if verified else attack.coverage
        facts = {
            "findings": tuple(map(FindingReport.of, attack.findings)),
            "properties": coverage.properties,
            "proofs": coverage.proofs,
            "unchecked": coverage.unchecked,
            "doubts": (*coverage.doubts, stopped) if stopped else coverage.doubts,
            "cases": Counts(
                ran=coverage.cases,
                compared=coverage.compared,
                sampled=coverage.sampled,
                compared_up_to=coverage.compared_up_to,
            ),
            "message": report.message or (coverage.doubts[0] if outcome == "inconclusive" else None),
        }
        return report.model_copy(update=facts | (_delivery(records) if verified else {}) | _search(records, outcome))


def _search(records: Sequence[Record], outcome: Verdict) -> dict[str, object]:
    request, finished = latest(records, RunRequested), latest(records, SearchFinished)
    if request is None or request.mode != "tune":
        return {}
    verified = latest(records, PatchVerified) if outcome == "tuned" else None
    return {
        "tuning": finished.tuning if finished and outcome in ("clean", "tuned") else None,
        "trials": tuple(record.event.trial for record in records if isinstance(record.event, TrialFinished)),
        "confirmation": verified.confirmation if verified else None,
    }


def _delivery(records: Sequence[Record]) -> dict[str, object]:
    request, settled = latest(records, RunRequested), latest(records, PullRequestSettled)
    if request is None or request.pull_request is None:
        return {}
    if settled is None:
        unknown = PullRequest(repository=request.pull_request.repository, status="failed", message=_UNSETTLED)
        settled = PullRequestSettled(pull_request=unknown, exit_code=_EXIT_CODES["inconclusive"])
    facts = {"pull_request": settled.pull_request, "exit_code": settled.exit_code}
    return facts | ({"message": f"No pull request: {settled.pull_request.message}"} if settled.exit_code else {})


def _patch_folder(records: Sequence[Record], verified: PatchVerified) -> str | None:
    request = latest(records, RunRequested)
    return Placement.of(verified.proposal.source, request.source, request.path).folder if request else None


def lessons_used(records: Sequence[Record]) -> tuple[Hint, ...]:
    recalled = (record.event.hints for record in records if isinstance(record.event, LessonsRecalled))
    return tuple({hint.id: hint for hints in recalled for hint in hints}.values())
