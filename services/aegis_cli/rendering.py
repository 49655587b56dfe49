"""A run's report, for a person."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rich.text import Text

from aegis import sources
from aegis.artifacts import INSPECTION_PAGE_FILE, KEY_FILE, PULL_DIFF_FILE, PULL_TEXT_FILE
from aegis.blobs import BlobReader
from aegis.cases import Case
from aegis.coverage import Coverage
from aegis.events import AttackFinished, PatchVerified, PullRequestSettled, RunRequested
from aegis.findings import Finding
from aegis.inspection import Build, Inspection
from aegis.log import Record, latest
from aegis.proofs import Claim, Proof
from aegis.pulls import PullRequest
from aegis.report import Acceptance, Report
from aegis.summaries import plural
from aegis.timing import Benchmark, Ratio
from aegis.verdicts import PATCHED
from aegis_cli.advising import advice_fields
from aegis_cli.ci.alerts import remarks_of, standing_of
from aegis_cli.terminal import field, text
from aegis_cli.tuning_rendering import headline, search_fields

_STYLES = {
    "clean": "green", "healed": "green", "tuned": "green", "proved": "green", "tested": "green",
    "defective": "red", "refuted": "red", "inconclusive": "yellow", "unknown": "yellow",
}  # fmt: skip
MAX_RELATED = 4


async def render(report: Report, records: Sequence[Record], blobs: BlobReader, *, applied: bool) -> Text:
    request, attack = latest(records, RunRequested), latest(records, AttackFinished)
    verified = latest(records, PatchVerified) if report.verdict in PATCHED else None
    assert request is not None
    verdict = (headline(report), f"bold {_STYLES.get(headline(report).lower(), 'yellow')}")
    lines = [Text(), Text.assemble(verdict, " ", text(report.target, "bold"), (f"  run {report.run}", "dim"))]
    if report.verdict == "defective" and report.exit_code == 0:
        lines.append(text("  The baseline accepts every finding.", "yellow"))
    if report.message:
        lines.append(text(f"  {report.message}"))
    if request.mode == "tune" and attack and not attack.is_clean:
        lines.append(text("  It was not tuned, since it is not clean." + " Try `aegis heal`." * bool(attack.findings)))
    lines += [field(name, words) for name, words in search_fields(report, records)]
    if attack:
        files = await request.source.read(blobs)
        for finding, reported in zip(attack.findings, report.findings, strict=True):
            lines += [Text(), *_finding(finding, files), field("reproduce", _command("pytest", reported.reproducer))]
            if report.baseline:
                lines.append(field("baseline", standing_of(finding.id, report.baseline) or "new"))
        if report.baseline:
            lines += _hidden(report.baseline)
        if verified:
            lines += [
                Text(),
                *_patch(await blobs.get(verified.patch), () if report.tuning else verified.proposal.repairs),
            ]
        lines += [Text(), *_coverage(report, verified.coverage if verified else attack.coverage)]
        lines += [field("baseline", remark) for remark in remarks_of(report)]
    lines += [field(name, words) for name, words in advice_fields(report.advice)]
    lines += [field("lesson", f"{hint.id}: {hint.title}") for hint in report.lessons]
    if verified and report.attestation:
        lines += _speed(report.benchmark) if report.benchmark else [field("speed", "not measured: that takes a GPU")]
        if verified.inspection and report.inspection:
            if not report.tuning:  # It has said what changed at the timed shape.
                lines += _compiled(Inspection.model_validate_json(await blobs.get(verified.inspection)), report.arch)
            lines.append(field("compare", _command("", str(Path(report.inspection).with_name(INSPECTION_PAGE_FILE)))))
        where = "applied, and saved as" if applied else "not applied (use --apply); saved as"
        lines.append(field("patch", f"{where} {_command('', report.patch)}"))
        if verified.proposal.source.installed:
            lines.append(field("", f"its paths start at {report.patch_folder}: run `patch -p1` there"))
        key = str(Path(report.attestation).with_name(KEY_FILE))
        lines.append(field("signed", f"{_command('aegis verify', report.attestation)} {_command('--key', key)}"))
    if report.plot:
        lines.append(field("plot", _command("", report.plot)))
    if pull := report.pull_request:
        lines += _pull_request(pull, said=report.message or "")
        if pull.status == "drafted" and (settled := latest(records, PullRequestSettled)) and settled.diff:
            lines += [Text(), *_patch(await blobs.get(settled.diff), ()), Text(), text(pull.body or "")]
    return Text("\n").join(lines)


def _command(start: str, path: str | None) -> str:
    shortest = min(path or "", os.path.relpath(path or "."), key=len)
    return f"{start} {shlex.quote(shortest)}".lstrip()


def _finding(finding: Finding, files: Mapping[str, bytes]) -> Iterator[Text]:
    symptom, site = finding.symptom, finding.symptom.site
    yield Text.assemble((f"  {symptom.kind}", "bold red"), text(f" at {site.file}:{site.line}, in {site.function}"))
    source = re.split(r"\r\n|\r|\n", sources.decode(files[site.file])) if site.file in files else []
    yield text(f"    {source[site.line - 1].strip() if 0 < site.line <= len(source) else site.text}", "cyan")
    yield field("fault", symptom.message)
    yield field("fails at", str(finding.witness))
    if finding.nearest_passing:
        yield field("passes at", str(finding.nearest_passing))
    if finding.related:
        yield field("also", ", ".join(f"{s.kind} at line {s.site.line}" for s in finding.related[:MAX_RELATED]))
    where = f"reproduced on the {finding.evidence.upper()}"
    yield field("evidence", f"{where}; between guard pages: {finding.signature}" if finding.signature else where)


def _hidden(baseline: Acceptance) -> Iterator[Text]:
    for fault in baseline.hidden:
        yield Text()
        yield Text.assemble((f"  {fault.kind}", "bold red"), text(f" at {fault.file}:{fault.line}"))
        yield field("fault", fault.message)
        yield field("fails at", str(Case(dims=fault.dims, layout=fault.layout, values=fault.values)))
        yield field("baseline", standing_of(fault.id, baseline))


def _coverage(report: Report, coverage: Coverage) -> Iterator[Text]:
    standings = [Text.assemble(f"{name} ", (state, _STYLES[state])) for name, state in report.properties.items()]
    yield field("properties", Text(", ").join(standings))
    yield from _unproved(report.proofs)
    counts = f"{plural(coverage.cases, 'case')} for {report.arch}: {coverage.compared} compared with the reference"
    yield field("ran", f"{counts}, {coverage.sampled} too large to compare and checked by address")
    if reach := ", ".join(f"{name}={size}" for name, size in coverage.compared_up_to.items()):
        what = "values" if report.properties["race-free"] == "unknown" else "values and races"
        yield field("", f"{what} were checked up to {reach}, one size at a time")
    yield from (field("unchecked", note) for note in report.unchecked if note != report.message)


def _unproved(proofs: Mapping[Claim, Proof]) -> Iterator[Text]:
    claims: dict[str, list[str]] = {}
    for claim, proof in proofs.items():
        claims.setdefault(proof.reason, []).append(claim)
    yield from (field("not proved", f"{', '.join(names)}: {reason}") for reason, names in claims.items() if reason)


def _patch(patch: bytes, repairs: Sequence[str]) -> Iterator[Text]:
    yield from (field("repair", repair) for repair in repairs)
    for line in patch.decode(errors="replace").splitlines():
        yield text(f"    {line}", {"+": "green", "-": "red", "@": "dim"}.get(line[:1], ""))


def _compiled(inspection: Inspection, arch: str | None) -> Iterator[Text]:
    def facts(build: Build) -> dict[str, int | None]:
        seen = build.instructions
        return {
            "widest access in bits": max((*seen.loads, *seen.stores), default=None),
            "predicated accesses": seen.predicated,
            "divergent branches": seen.divergent_branches,
            "registers": build.registers,
            "spilled bytes": build.spill_bytes,
        }

    for before, after in inspection.pairs():
        old, new = (kernel.build(arch) if kernel and arch else None for kernel in (before, after))
        if after and old and new and not (old.error or new.error):
            pairs = zip(facts(old).items(), facts(new).values(), strict=True)
            changes = ", ".join(f"{name} {was} → {now}" for (name, was), now in pairs if was != now)
            yield field("compiled", f"{after.site.function}: {changes or 'the same widths, branches and registers'}")


def _pull_request(pull: PullRequest, said: str) -> Iterator[Text]:
    status = "drafted, and not opened" if pull.status == "drafted" else pull.status.replace("-", " ")
    style = "red" if pull.status in ("failed", "closed") else "green"
    yield field("pull", Text.assemble((status, f"bold {style}"), text(f": {pull.url or pull.repository}")))
    if pull.message and pull.message not in said:
        yield field("", text(pull.message, "yellow"))
    if pull.status == "failed" and pull.body:
        yield field("", f"to open it yourself, use {PULL_DIFF_FILE} and {PULL_TEXT_FILE}, beside the patch")
    if pull.status == "drafted":
        yield field("title", pull.title or "")
        yield field("branch", f"{pull.branch}, into {pull.base or 'the default branch'}")
        yield field("files", ", ".join(pull.files))


def _speed(benchmark: Benchmark) -> Iterator[Text]:
    def ratio(value: Ratio) -> str:
        return f"{value.value:.3f}× [{value.low:.3f}, {value.high:.3f}]"

    noise = f"; the patch against itself is {ratio(benchmark.noise)}" if benchmark.noise else ""
    yield field("speed", f"{benchmark.gpu}, {benchmark.rounds} paired rounds, 95% intervals{noise}")
    for row in benchmark.rows:
        parts = [f"{row.patch_us:.1f} µs"]
        if row.patch_over_original:
            aligned = "" if row.baseline == row.dims else "aligned "
            parts.append(f"{ratio(row.patch_over_original)} the {aligned}original's time")
        if row.patch_over_pytorch:
            parts.append(f"{ratio(row.patch_over_pytorch)} PyTorch's")
        yield field("", f"{', '.join(f'{name}={size}' for name, size in row.dims.items())}: {', '.join(parts)}")
