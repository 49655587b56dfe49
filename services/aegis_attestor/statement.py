"""What an attestation says."""

import json
import posixpath
from collections.abc import Iterator, Sequence

from aegis.attestation import Statement, Subject
from aegis.attestation.predicate import (
    EVIDENCE_FILE,
    INSPECTION_FILE,
    ORIGINAL,
    PATCH_FILE,
    PATCHED,
    PREDICATE_TYPE,
    SOURCES_FILE,
    TUNE_PREDICATE_TYPE,
    Cases,
    EventDigest,
    Heal,
    Seeds,
    Witness,
    own_version,
)
from aegis.events import (
    AttackFinished,
    Briefed,
    Event,
    FinalistProposed,
    PatchVerified,
    RunRequested,
    SearchFinished,
    TimingRequested,
)
from aegis.findings import Finding
from aegis.log import Record
from aegis.report import FindingReport
from aegis.runtime import Run
from aegis.sources import Placement, Source
from aegis.summaries import plural


def original_of(run: Run) -> Source:
    return run.latest(PatchVerified).proposal.source.unpatched(run.latest(RunRequested).source)


def statement(run: Run, sources: str) -> Statement:
    """`sources` is the digest of the archive of the original files."""
    verified, original = run.latest(PatchVerified), original_of(run).files
    digests: dict[str, str | None] = {ORIGINAL + name: digest for name, digest in original.items()}
    digests |= {PATCHED + name: new for name, new in verified.proposal.source.files.items() if new != original[name]}
    digests |= {PATCH_FILE: verified.patch, EVIDENCE_FILE: verified.evidence}
    digests |= {SOURCES_FILE: sources, INSPECTION_FILE: verified.inspection}
    subjects = tuple(Subject(name=name, digest={"sha256": digest}) for name, digest in digests.items() if digest)
    heal = heal_of(run)
    kind = TUNE_PREDICATE_TYPE if heal.tuning else PREDICATE_TYPE
    return Statement(subject=subjects, predicate_type=kind, predicate=json.loads(heal.model_dump_json()))


def heal_of(run: Run) -> Heal:
    request, brief, attack = run.latest(RunRequested), run.latest(Briefed), run.latest(AttackFinished)
    verified, original = run.latest(PatchVerified), original_of(run)
    verdict = next(record for record in reversed(run.records) if isinstance(record.event, PatchVerified))
    coverage, tuning = verified.coverage, run.latest(SearchFinished).tuning if request.mode == "tune" else None
    return Heal(
        run=run.id,
        verdict="tuned" if tuning else "healed",
        target=original.target,
        verified_at=verdict.at,
        contract=brief.contract,
        libraries=tuple(original.installed),
        findings=tuple(_reported(finding, original) for finding in attack.findings),
        witnesses={f.id: Witness(case=f.witness, device="cuda" if f.needs_gpu else "cpu") for f in attack.findings},
        author=verified.proposal.author,
        repairs=verified.proposal.repairs,
        patch_paths=Placement.of(verified.proposal.source, request.source, request.path).paths,
        properties=coverage.properties,
        proofs=coverage.proofs,
        cases=Cases(fresh=verified.fresh_cases, compared=coverage.compared, sampled=coverage.sampled),
        seeds=Seeds(attack=request.seed, verification=verified.seed),
        arch=brief.gpu.arch,
        device=brief.device,
        environment=own_version() | brief.environment,
        benchmark=verified.benchmark,
        unchecked=(*coverage.unchecked, *_limits(brief, verified)),
        events=tuple(EventDigest(id=r.id, type=r.type, sha256=r.digest) for r in _behind(run.records, verdict)),
        tuning=tuning,
        confirmation=verified.confirmation,
    )


def _reported(finding: Finding, original: Source) -> FindingReport:
    """A library's file goes by its subject's name. Where it was installed is nobody else's concern."""
    names = {posixpath.join(file.root, name): name for name, file in original.installed.items()}
    report = FindingReport.of(finding)
    return report.model_copy(update={"file": names.get(report.file, report.file)})


def _limits(brief: Briefed, verified: PatchVerified) -> Iterator[str]:
    """What a reader might take `healed` to cover, and it does not."""
    coverage = verified.coverage
    if tested := [name for name, standing in coverage.properties.items() if standing != "proved"]:
        yield f"not proved for all of DOMAIN: {', '.join(tested)}"
    if coverage.sampled:
        yield f"{plural(coverage.sampled, 'case')} too large to compare with the reference, and checked by address"
    if brief.device == "cpu":
        yield f"nothing ran on a GPU: the kernels were compiled for {brief.gpu.arch}, and run in an interpreter"
    if verified.benchmark is None:
        yield "speed was not measured"
    if verified.confirmation:
        yield "speed on other GPUs, at shapes and dtypes that were not timed, and the host's time to launch"
    if brief.environment.get("isolation", "none") == "none":
        yield "the target ran without isolation, and could have read the signing key"
    yield "inputs outside DOMAIN, hazards between GPUs, and other versions of what the target imports"


def _behind(records: Sequence[Record], verdict: Record) -> list[Record]:
    """The verdict's ancestors, and each step that the gate took on this patch with its answer."""
    by_id = {record.id: record for record in records}
    chain = [verdict]
    while chain[-1].cause:
        chain.append(by_id[chain[-1].cause])
    heard = {verdict.cause, *(record.id for record in records if _decides_a_tune(record.event, verdict.event))}
    steps = {record.id for record in records if record.cause in heard}
    wanted = heard | steps | {record.id for record in chain}
    return [r for r in records if r.sequence <= verdict.sequence and (r.id in wanted or r.cause in steps)]


def _decides_a_tune(event: Event, verdict: Event) -> bool:
    """A winner goes through the gate, and is timed afresh, before it is proposed."""
    if isinstance(event, FinalistProposed):
        return isinstance(verdict, PatchVerified) and event.proposal == verdict.proposal
    return isinstance(event, SearchFinished) or (isinstance(event, TimingRequested) and event.fresh)
