"""What an attestation says."""

from collections.abc import Sequence

from pydantic import JsonValue

from aegis.attestation import Statement, Subject
from aegis.events import AttackFinished, Briefed, PatchVerified, RunRequested
from aegis.log import Record, latest
from aegis.report import EVIDENCE_FILE, PATCH_FILE, PREDICATE_TYPE, FindingReport


def statement(records: Sequence[Record], verdict: Record) -> Statement:
    request, brief, attack = (latest(records, kind) for kind in (RunRequested, Briefed, AttackFinished))
    verified = verdict.event
    assert isinstance(request, RunRequested) and isinstance(brief, Briefed) and isinstance(attack, AttackFinished)
    assert isinstance(verified, PatchVerified)

    original, patched = verified.proposal.source.unpatched(request.source).files, verified.proposal.source.files
    digests = {f"original/{name}": digest for name, digest in original.items()}
    digests |= {f"patched/{name}": digest for name, digest in patched.items() if digest != original[name]}
    digests |= {PATCH_FILE: verified.patch, EVIDENCE_FILE: verified.evidence}
    coverage = verified.coverage
    predicate: dict[str, JsonValue] = {
        "run": verdict.run,
        "target": request.source.target,
        "verdict": "healed",
        "verified_at": verdict.at,
        "arch": brief.gpu.arch,
        "device": brief.device,
        "environment": dict(brief.environment),
        "findings": [FindingReport.of(finding).model_dump(mode="json") for finding in attack.findings],
        "repairs": list(verified.proposal.repairs),
        "properties": dict(coverage.properties.items()),
        "unchecked": list(coverage.unchecked),
        "cases": {"fresh": verified.fresh_cases, "compared": coverage.compared, "sampled": coverage.sampled},
        "benchmark": verified.benchmark.model_dump(mode="json") if verified.benchmark else None,
        "events": _ancestors(records, verdict),
    }
    subjects = tuple(Subject(name=name, digest={"sha256": digest}) for name, digest in digests.items())
    return Statement(subject=subjects, predicate_type=PREDICATE_TYPE, predicate=predicate)


def _ancestors(records: Sequence[Record], verdict: Record) -> list[JsonValue]:
    by_id = {record.id: record for record in records}
    chain = [verdict]
    while chain[-1].cause:
        chain.append(by_id[chain[-1].cause])
    return [{"id": record.id, "type": record.type, "sha256": record.digest} for record in reversed(chain)]
