"""The patch: its source, syntax tree and PTX beside the original's, with the predicates marked."""

import asyncio
import re
from functools import lru_cache
from typing import Literal

from aegis import sources
from aegis.errors import BadInput
from aegis.events import PatchRejected
from aegis.inspection import Build, Inspection
from aegis.log import latest
from aegis.model import Model
from aegis.sources import lines_of
from aegis_gateway.panels import syntax
from aegis_gateway.panels.code import CodeLine, Comparison
from aegis_gateway.panels.past import Absence, Past

_PTX_PREDICATE = re.compile(r"(@!?%?\w+|\bsetp\.[\w.]+|%p\d+)")
# One more instruction renumbers every register and label after it, and the declarations that count them.
_PTX_NUMBERING = re.compile(r"(%[a-z]+<?|\$L__BB\d+_)\d+")


class CompiledView(Model):
    case: str
    kernels: tuple[str, ...]
    kernel: str
    archs: tuple[str, ...]
    arch: str
    before: Build | None  # without its PTX. None if that version does not launch the kernel
    after: Build | None
    ptx: Comparison
    notes: tuple[str, ...]


class PatchView(Model):
    status: Literal["proposed", "rejected", "verified"]
    rejection: str
    round: int
    author: str
    repairs: tuple[str, ...]
    source: tuple[Comparison, ...]  # one for each changed file
    trees: tuple[Comparison, ...]  # and for each of those that parses
    compiled: CompiledView | str  # or why there is none


class PatchPanel(Model):
    shown: PatchView | Absence


async def patch_panel(past: Past, kernel: str | None, arch: str | None) -> PatchPanel:
    if not (past.request and past.brief and (proposal := past.proposal)):
        return PatchPanel(shown=Absence(title="No patch", detail=past.why_no_patch()))
    original = proposal.source.unpatched(past.request.source).files
    files = [
        await asyncio.to_thread(_file, name, await past.blobs.get(original[name]), await past.blobs.get(digest))
        for name, digest in sorted(proposal.source.files.items())
        if original.get(name, digest) != digest
    ]
    refusal = None if past.verified else latest(past.records, PatchRejected)
    rejection = f"{refusal.stage}: {refusal.reason}" if refusal and refusal.proposal == proposal else ""
    compiled: CompiledView | str = "the compiled code is read only for a patch that has passed the gate"
    if inspection := await past.inspection():
        faulty = next((finding.symptom.kernel for finding in past.findings), "")
        compiled = await asyncio.to_thread(_compiled, inspection, (kernel, faulty), (arch, past.brief.gpu.arch))
    elif past.verified:
        compiled = "the version of Aegis that made this run did not record it"
    view = PatchView(
        status="verified" if past.verified else "rejected" if rejection else "proposed",
        rejection=rejection,
        round=proposal.round,
        author=proposal.author,
        repairs=proposal.repairs,
        source=tuple(source for source, _ in files),
        trees=tuple(tree for _, tree in files if tree),
        compiled=compiled,
    )
    return PatchPanel(shown=view)


@lru_cache(maxsize=16)
def _file(name: str, before: bytes, after: bytes) -> tuple[Comparison, Comparison | None]:
    try:
        old, new = (sources.parse(name, data) for data in (before, after))
        spans = [list(map(syntax.span_of, syntax.predicates(tree))) for tree in (old, new)]
        trees = syntax.compare_trees(name, old, new)
    except (BadInput, RecursionError):
        spans, trees = [[], []], None
    left, right = (
        [CodeLine.of(number, text, marks) for number, text in enumerate(lines_of(data), 1)]
        for data, marks in zip((before, after), spans, strict=True)
    )
    return Comparison.of(name, left, right), trees


def _compiled(
    inspection: Inspection, kernels: tuple[str | None, ...], archs: tuple[str | None, ...]
) -> CompiledView | str:
    """Of the kernels and the architectures, the first that it has is shown."""
    versions = {"before": inspection.before, "after": inspection.after}
    notes = [
        f"{side}: {note}" for side, each in versions.items() for note in each.notes if "bank conflicts" not in note
    ]
    old, new = ({kernel.site.function: kernel for kernel in version.kernels} for version in versions.values())
    if not (launched := new | old):
        return "; ".join(notes) or "the case launches no Triton kernel"
    name = next(name for name in (*kernels, *launched) if name in launched)
    built = [build.arch for build in launched[name].builds]
    arch = next(arch for arch in (*archs, *built) if arch in built)
    builds = [side[name].build(arch) if name in side else None for side in (old, new)]
    before, after = (build and build.model_copy(update={"ptx": ""}) for build in builds)
    return CompiledView(
        case=str(inspection.case),
        kernels=tuple(launched),
        kernel=name,
        archs=tuple(built),
        arch=arch,
        before=before,
        after=after,
        ptx=_ptx(name, *(build.ptx if build else "" for build in builds)),
        notes=tuple(notes),
    )


@lru_cache(maxsize=8)
def _ptx(name: str, before: str, after: str) -> Comparison:
    left, right = (
        [
            CodeLine(number=number, parts=tuple(_PTX_PREDICATE.split(re.sub(r"\s+", " ", line).strip())))
            for number, line in enumerate(text.splitlines(), 1)
        ]
        for text in (before, after)
    )
    return Comparison.of(name, left, right, lambda line: _PTX_NUMBERING.sub(r"\1", line))
