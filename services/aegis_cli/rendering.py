"""A run's report, for a person."""

import os
import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rich.text import Text

from aegis import sources
from aegis.artifacts import INSPECTION_PAGE_FILE, KEY_FILE
from aegis.blobs import BlobReader
from aegis.cases import Case
from aegis.coverage import Coverage
from aegis.events import AttackFinished, PatchVerified, PullRequestSettled, RunRequested
from aegis.findings import Finding
from aegis.inspection import Inspection
from aegis.log import Record, latest
from aegis.proofs import Claim, Proof
from aegis.report import Acceptance, Report
from aegis.summaries import plural
from aegis.verdicts import PATCHED
from aegis_cli.advising import advice_fields
from aegis_cli.ci.alerts import remarks_of, standing_of
from aegis_cli.patch_rendering import compiled_lines, folded, patch_lines, pull_lines, speed_lines
from aegis_cli.terminal import field, page, text, verbatim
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
    if _is_accepted(report):
        lines.append(text("  The baseline accepts every finding.", "yellow"))
    if report.message:
        lines.append(text(f"  {report.message}"))
    if request.mode == "tune" and attack and not attack.is_clean:
        lines.append(text("  It was not tuned, since it is not clean." + " Try `aegis heal`." * bool(attack.findings)))
    lines += [field(name, words) for name, words in search_fields(report, records)]
    if attack:
        files = await request.source.read(blobs)
        for finding, reported in zip(attack.findings, report.findings, strict=True):
            lines += [Text(), *_finding(finding, files)]
            lines.append(verbatim(field("reproduce", _command("pytest", reported.reproducer))))
            if report.baseline:
                lines.append(field("baseline", standing_of(finding.id, report.baseline) or "new"))
        if report.baseline:
            lines += _hidden(report.baseline)
        if verified:
            lines += [
                Text(),
                *patch_lines(await blobs.get(verified.patch), () if report.tuning else verified.proposal.repairs),
            ]
        if coverage := list(_coverage(report, verified.coverage if verified else attack.coverage)):
            lines += [Text(), *coverage]
        lines += [field("baseline", remark) for remark in remarks_of(report)]
    lines += [field(name, words) for name, words in advice_fields(report.advice)]
    lines += [field("lesson", f"{hint.id}: {hint.title}") for hint in report.lessons]
    if verified and report.attestation:
        lines += speed_lines(report.benchmark)
        if verified.inspection and report.inspection:
            if not report.tuning:  # It has said what changed at the timed shape.
                inspection = Inspection.model_validate_json(await blobs.get(verified.inspection))
                lines += compiled_lines(inspection, report.arch)
            lines.append(field("compare", _command("", str(Path(report.inspection).with_name(INSPECTION_PAGE_FILE)))))
        where = "applied, and saved as" if applied else "not applied (use --apply); saved as"
        lines.append(field("patch", f"{where} {_command('', report.patch)}"))
        if not applied and report.patch_folder != str(Path.cwd()):
            lines.append(field("", f"its paths start at {_command('', report.patch_folder)}: run `patch -p1` there"))
        key = str(Path(report.attestation).with_name(KEY_FILE))
        verify = f"{_command('aegis verify', report.attestation)} {_command('--key', key)}"
        lines.append(verbatim(field("signed", verify)))
    if report.plot:
        lines.append(field("plot", _command("", report.plot)))
    if pull := report.pull_request:
        lines += pull_lines(pull, said=report.message or "")
        if pull.status == "drafted" and (settled := latest(records, PullRequestSettled)) and settled.diff:
            body = folded(pull.body or "") if sys.stdout.isatty() else pull.body or ""
            lines += [Text(), *patch_lines(await blobs.get(settled.diff), ()), Text(), text(body)]
    return page(lines)


def tally(reports: Sequence[Report]) -> Text:
    """The end of a command with several targets, whose own reports may have scrolled away."""
    counts = Counter("accepted" if _is_accepted(report) else headline(report).lower() for report in reports)
    parts = (text(f"{count} {word}", _STYLES.get(word, "yellow")) for word, count in counts.items())
    lines = [Text(), Text.assemble((f"{len(reports)} targets: ", "bold"), Text(", ").join(parts))]
    lines += [text(f"  {headline(report).lower():<13}{report.target}") for report in reports if report.exit_code]
    return Text("\n").join(lines)


def _is_accepted(report: Report) -> bool:
    return report.verdict == "defective" and report.exit_code == 0


def _command(start: str, path: str | None) -> str:
    shortest = min(path or "", os.path.relpath(path or "."), key=len)
    return f"{start} {shlex.quote(shortest)}".lstrip()


def _finding(finding: Finding, files: Mapping[str, bytes]) -> Iterator[Text]:
    symptom, site = finding.symptom, finding.symptom.site
    yield Text.assemble((f"  {symptom.kind}", "bold red"), text(f" at {site.file}:{site.line}, in {site.function}"))
    source = sources.lines_of(files[site.file]) if site.file in files else []
    line = source[site.line - 1].strip() if 0 < site.line <= len(source) else site.text
    yield verbatim(text(f"    {line}", "cyan"))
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
    if not (coverage.cases or report.findings):  # Nothing ran, and the message has said why.
        yield from (field("unchecked", note) for note in report.unchecked if note != report.message)
        return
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
