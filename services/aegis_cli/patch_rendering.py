"""What a report says of a patch: its lines, its compiled code, its speed and its pull request."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from aegis.artifacts import PULL_DIFF_FILE, PULL_TEXT_FILE
from aegis.inspection import Build, Inspection
from aegis.pulls import PullRequest
from aegis.timing import Benchmark, Ratio
from aegis_cli.terminal import field, text, verbatim


def patch_lines(patch: bytes, repairs: Sequence[str]) -> Iterator[Text]:
    yield from (field("repair", repair) for repair in repairs)
    for line in patch.decode(errors="replace").splitlines():
        yield verbatim(text(f"    {line}", {"+": "green", "-": "red", "@": "dim"}.get(line[:1], "")))


def compiled_lines(inspection: Inspection, arch: str | None) -> Iterator[Text]:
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


def pull_lines(pull: PullRequest, said: str) -> Iterator[Text]:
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


def folded(body: str) -> str:
    """As a code host shows it: without the pages of base64 that are the attestation."""
    shown, mark, _ = body.rpartition("\n<details>")
    return f"{shown}\n(The attestation follows, in {PULL_TEXT_FILE}.)" if mark and body.endswith("</details>") else body


def speed_lines(benchmark: Benchmark | None) -> Iterator[Text]:
    def ratio(value: Ratio) -> str:
        return f"{value.value:.3f}× [{value.low:.3f}, {value.high:.3f}]"

    if benchmark is None:
        yield field("speed", "not measured: that takes a GPU")
        return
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
