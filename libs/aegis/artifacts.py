"""The files that a run yields: reproducers, the patch, the evidence, the attestation and the pull request."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from aegis.attestation import Envelope
from aegis.attestation.predicate import EVIDENCE_FILE, INSPECTION_FILE, PATCH_FILE, SOURCES_FILE
from aegis.blobs import BlobReader
from aegis.cases import Case
from aegis.events import (
    AttackFinished,
    Attested,
    Briefed,
    PatchVerified,
    PullRequestSettled,
    RunRequested,
    SearchFinished,
)
from aegis.findings import Finding
from aegis.inspection import Inspection
from aegis.inspection_page import page
from aegis.log import Record, latest
from aegis.report import Report
from aegis.verdicts import PATCHED, in_time

ATTESTATION_FILE = "attestation.json"
SIGSTORE_FILE = "attestation.sigstore.json"
KEY_FILE = "public-key.pem"
INSPECTION_PAGE_FILE = "inspection.html"
PLOT_FILE = "search.svg"
PULL_TEXT_FILE = "pull-request.md"
PULL_DIFF_FILE = "pull-request.patch"

_REPRODUCER = '''\
"""Fails while the defect stands, and passes once it is fixed. Run it with pytest."""

from pathlib import Path

from aegis_cli.testing import reproduce

TARGET = Path(__file__).resolve().parent / {target!r}


def {name}():
    # {summary}
    reproduce(
        TARGET,
{arguments}
    )
'''


async def artifacts_of(records: Sequence[Record], blobs: BlobReader, target: str | None = None) -> dict[str, bytes]:
    """By name, reproducers first. `target` is their way to the target, which by default is beside them."""
    records = in_time(records)
    request, brief = latest(records, RunRequested), latest(records, Briefed)
    attack, verified = latest(records, AttackFinished), latest(records, PatchVerified)
    files: dict[str, bytes] = {}
    if request and brief and attack:
        for finding in attack.findings:
            name = f"test_{stem_of(request.source.target)}_{finding.symptom.kind.replace('-', '_')}"
            name += f"_{len(files) + 1}" if f"{name}.py" in files else ""
            files[f"{name}.py"] = _reproducer(name, target or request.source.target, finding, brief).encode()
    if (finished := latest(records, SearchFinished)) and finished.plot and Report.of("", records).tuning:
        files[PLOT_FILE] = await blobs.get(finished.plot)
    if verified and (attested := latest(records, Attested)) and Report.of("", records).verdict in PATCHED:
        files |= await _of_a_patch(verified, attested, latest(records, PullRequestSettled), blobs)
    return files


async def _of_a_patch(
    verified: PatchVerified, attested: Attested, settled: PullRequestSettled | None, blobs: BlobReader
) -> dict[str, bytes]:
    digests = {
        PATCH_FILE: verified.patch,
        EVIDENCE_FILE: verified.evidence,
        INSPECTION_FILE: verified.inspection,
        SOURCES_FILE: attested.sources,
        ATTESTATION_FILE: attested.attestation,
        PULL_DIFF_FILE: settled.diff if settled else None,
    }
    files = {name: await blobs.get(digest) for name, digest in digests.items() if digest}
    files[SIGSTORE_FILE] = Envelope.from_json(files[ATTESTATION_FILE]).to_sigstore()
    files[KEY_FILE] = attested.public_key.encode()
    if INSPECTION_FILE in files:
        files[INSPECTION_PAGE_FILE] = page(Inspection.model_validate_json(files[INSPECTION_FILE]))
    if settled and settled.pull_request.body:
        files[PULL_TEXT_FILE] = f"# {settled.pull_request.title}\n\n{settled.pull_request.body}\n".encode()
    return files


def with_paths(report: Report, names: Sequence[str], folder: PurePath) -> Report:
    paths = {name: str(folder / name) for name in names}
    reproducers = zip(report.findings, paths.values(), strict=False)
    findings = tuple(finding.model_copy(update={"reproducer": path}) for finding, path in reproducers)
    facts = {"findings": findings, "patch": paths.get(PATCH_FILE), "attestation": paths.get(ATTESTATION_FILE)}
    return report.model_copy(update=facts | {"inspection": paths.get(INSPECTION_FILE), "plot": paths.get(PLOT_FILE)})


def stem_of(target: str) -> str:
    return re.sub(r"[^0-9A-Za-z]+", "_", PurePath(target).stem).strip("_")[:80] or "target"


def call_arguments(finding: Finding, arch: str) -> list[str]:
    """The source of the keyword arguments with which `reproduce` shows a finding."""
    plain = Case(dims={})
    arguments = {key: value for key, value in vars(finding.witness).items() if value != getattr(plain, key)}
    arguments |= {"dims": finding.witness.dims, "arch": arch} | ({"device": "cuda"} if finding.needs_gpu else {})
    return [f"{key}={literal(value)}" for key, value in arguments.items()]


def literal(value: object) -> str:
    """Python source, in ASCII, and in the double quotes that formatters want."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    text = ascii(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in value else text


def _reproducer(name: str, target: str, finding: Finding, brief: Briefed) -> str:
    return _REPRODUCER.format(
        target=target,
        name=name,
        summary="".join(char if char.isprintable() else " " for char in finding.symptom.summary),
        arguments="\n".join(f"        {argument}," for argument in call_arguments(finding, brief.gpu.arch)),
    )
