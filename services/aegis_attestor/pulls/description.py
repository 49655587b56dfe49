"""A pull request's words. All that comes from a kernel, a model or a path goes through `_quote` or `_block`."""

import re
import shlex
from collections.abc import Iterable, Iterator

from aegis.artifacts import ATTESTATION_FILE, KEY_FILE
from aegis.attestation.predicate import Heal
from aegis.cases import Case
from aegis.events import RULES
from aegis.markdown import code_block, code_span
from aegis.model import sha256
from aegis.observations import Kind
from aegis.summaries import plural
from aegis.timing import Ratio
from aegis.tuning import Tuning
from aegis_attestor.pulls.fix import Fix
from aegis_attestor.pulls.layout import Layout

# GitHub's limit is 65,536 characters. Six sections and the test at their largest stay under this.
MAX_BODY_BYTES = 60_000
MAX_SECTION_BYTES = 7_000
MAX_QUOTED_CHARS = 400

_DEFECTS: dict[Kind, str] = {
    "oob-read": "an out-of-bounds read",
    "oob-write": "an out-of-bounds write",
    "index-overflow": "an index overflow",
    "race": "a data race",
    "uninitialized": "uninitialized memory",
    "wrong-result": "a wrong result",
    "crash": "a crash",
}
# A squash merge copies the body into a commit message, where code no longer shields a mention or "fixes #1".
_REFERENCE = re.compile(r"(@(?=\w)|[#!](?=\d)|\bGH-(?=\d)|/(?:issues|pulls?)/(?=\d))", re.IGNORECASE)


def title(fix: Fix) -> str:
    if fix.heal.tuning:
        return f"Speed up {fix.kernel}"
    others = f" and {plural(len(fix.findings) - 1, 'more defect')}" * (len(fix.findings) > 1)
    return f"Fix {_DEFECTS[fix.findings[0].symptom.kind]} in {fix.kernel}{others}"


def commit_message(fix: Fix) -> str:
    if tuning := fix.heal.tuning:
        return f"{title(fix)}\n\nMeasured at {tuning.headline}."
    return f"{title(fix)}\n\nAdd a test of the smallest failing input found."


def body(fix: Fix, layout: Layout, test_path: str, test: str) -> str:
    heal = fix.heal
    author = "its repair rules" if heal.author == RULES else f"the model {_quote(heal.author)}"
    parts = [
        f"Aegis, an automated checker of Triton kernels, found and verified this. The patch was written by {author}.",
        _section("Defect", _defects(fix, layout)),
        _section("Patch", (f"- {_quote(repair)}" for repair in heal.repairs)),
        _section("Reproducer", _reproducer(fix, layout, test_path, test)),
    ]
    return _with_evidence(fix, layout, parts)


def body_of_a_tune(fix: Fix, layout: Layout, tuning: Tuning) -> str:
    heal = fix.heal
    author = "its rules" if heal.author == RULES else f"its rules and {_quote(heal.author)}"
    steps = (f"- {step.credit}: {_quote(step.change)}" for step in tuning.lineage)
    parts = [
        f"Aegis, an automated tuner of Triton kernels, found and verified this. The changes were made by {author}.",
        _section("Gain", _gain(heal, tuning)),
        _section("Changes, each over the one before", steps),
    ]
    return _with_evidence(fix, layout, parts)


def _with_evidence(fix: Fix, layout: Layout, opening: Iterable[str]) -> str:
    heal = fix.heal
    parts = [
        *opening,
        _section("Verification", _verification(heal)),
        _section("Timings", _timings(heal)),
        _section("Not checked", _unchecked(heal, layout)),
        _section("Attestation", _attestation(fix, layout)),
    ]
    signed = f"{code_block(fix.envelope.decode(), 'json')}\n\n{code_block(fix.public_key, 'text')}"
    details = f"<details><summary>{ATTESTATION_FILE} and {KEY_FILE}</summary>\n\n{signed}\n\n</details>"
    whole = "\n\n".join([*parts, details])
    if len(whole.encode()) <= MAX_BODY_BYTES:
        return whole
    return "\n\n".join([*parts, "It is too large to show here. Ask the author for it."])


def _section(heading: str, lines: Iterable[str]) -> str:
    """Lines are kept or dropped whole, so no cut can leave a fence open."""
    kept, room, dropped = [f"### {heading}", ""], MAX_SECTION_BYTES, False
    for line in lines:
        if (size := len(line.encode()) + 1) <= room:
            kept.append(line)
            room -= size
        else:
            dropped = True
    return "\n".join([*kept, *["", "Some of this is left out for its length."] * dropped])


def _defects(fix: Fix, layout: Layout) -> Iterator[str]:
    for finding, report in zip(fix.findings, fix.heal.findings, strict=True):
        # A file that is neither in the repository nor a subject is known only by a path on the requester's machine.
        place = f"{layout.paths.get(report.file, report.file.rpartition('/')[2])}:{report.line}"
        lines = [f"- **{_DEFECTS[report.kind].capitalize()}** at {_quote(place)}: {_quote(report.message)}"]
        lines.append(f"  - Fails at {_quote(str(finding.witness))}, reproduced on the {report.evidence.upper()}.")
        if finding.nearest_passing:
            lines.append(f"  - Passes at {_quote(str(finding.nearest_passing))}.")
        yield "\n".join(lines)


def _gain(heal: Heal, tuning: Tuning) -> Iterator[str]:
    yield f"{tuning.headline}, in paired rounds that played no part in choosing them.\n"
    for row in heal.confirmation:
        seen = ", which the search never saw" * row.unseen
        yield f"- {_quote(str(Case(dims=row.dims)))}{seen}: {row.original_us:.1f} µs → {row.winner_us:.1f} µs."


def _reproducer(fix: Fix, layout: Layout, path: str, test: str) -> Iterator[str]:
    gpu = "an NVIDIA GPU" if any(finding.needs_gpu for finding in fix.findings) else "no GPU"
    yield (
        "The new test fails without the patch, and passes with it. It needs Linux, "
        f"{gpu}, and the `aegis-triton` package, without which pytest reports it as skipped."
    )
    if layout.carried:
        yield "The inputs and the PyTorch reference that it uses are added under `aegis_targets`."
    yield f"\n{_block(shlex.join(['pytest', path]), 'sh')}"
    yield f"\n{_block(test, 'python')}"


def _verification(heal: Heal) -> Iterator[str]:
    cases, versions = heal.cases, ", ".join(f"{name} {version}" for name, version in heal.environment.items())
    yield (
        f"- {plural(cases.compared, 'case')} matched the PyTorch reference, "
        f"{cases.fresh} of them drawn after the patch was written."
    )
    for standing, words in (("proved", "Proved for the whole domain"), ("tested", "Tested")):
        if names := [name for name, found in heal.properties.items() if found == standing]:
            yield f"- {words}: {', '.join(names)}."
    domain = (f"{axis.name} in {range(*axis.span) if axis.span else axis.choices}" for axis in heal.contract.axes)
    yield f"- The domain: {_quote('; '.join(domain))}"
    yield f"- For {_quote(heal.arch)}, with {_quote(versions)}"


def _timings(heal: Heal) -> Iterator[str]:
    def ratio(found: Ratio | None) -> str:
        return f"{found.value:.3f}× [{found.low:.3f}, {found.high:.3f}]" if found else "not measured"

    if heal.benchmark is None or not heal.benchmark.rows:
        yield "Speed was not measured" + (": that takes a GPU." if heal.device == "cpu" else ".")
        return
    yield f"Medians of {heal.benchmark.rounds} paired rounds on {_quote(heal.benchmark.gpu)}, with 95% intervals.\n"
    for row in heal.benchmark.rows:
        original = "the original" if row.baseline == row.dims else "the original at the aligned size, per byte"
        yield (
            f"- {_quote(str(Case(dims=row.dims)))}: {row.patch_us:.1f} µs. "
            f"Against {original}: {ratio(row.patch_over_original)}. Against PyTorch: {ratio(row.patch_over_pytorch)}."
        )


def _unchecked(heal: Heal, layout: Layout) -> Iterator[str]:
    if layout.drifted:
        count = plural(len(layout.drifted), "other file")
        yield f"- The patch was verified with a different version of {count}: {_quote(', '.join(layout.drifted))}"
    yield from (f"- {_quote(note)}" for note in heal.unchecked)


def _attestation(fix: Fix, layout: Layout) -> Iterator[str]:
    yield f"An in-toto statement with SHA-256 `{sha256(fix.envelope)}`, for the patch `{fix.patch_digest}`."
    yield "It is worth only as much as your trust in its key, so get that from the author by a way that you trust."
    command = ["aegis", "verify", ATTESTATION_FILE, "--key", KEY_FILE, *(layout.paths[name] for name in fix.patched)]
    yield f"\n{_block(shlex.join(command), 'sh')}"


def _quote(words: str) -> str:
    return code_span(_defused(words if len(words) <= MAX_QUOTED_CHARS else f"{words[:MAX_QUOTED_CHARS]}…"))


def _block(words: str, language: str) -> str:
    return code_block(_defused(words), language)


def _defused(words: str) -> str:
    return _REFERENCE.sub("\\1\N{ZERO WIDTH SPACE}", words)
