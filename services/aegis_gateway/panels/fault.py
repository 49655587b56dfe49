"""The fault: its line, its tile over the tensor's edge, and the lanes of each warp, before and after the patch."""

import asyncio
from functools import lru_cache

from aegis.closeups import Closeup, Index, ThreadLayout, Verb
from aegis.findings import Finding
from aegis.model import Model
from aegis.observations import Program, Site, TensorFacts
from aegis.sources import lines_of
from aegis_gateway.panels.code import CodeLine, Span
from aegis_gateway.panels.past import Absence, Past, Pick
from aegis_gateway.panels.tiles import TilePlane, TileStrip, elements_of, plane_of, strip_of
from aegis_gateway.panels.warps import ElementTally, Warp, warps_of

CONTEXT_LINES = 5


class AccessView(Model):
    site: Site
    verb: Verb
    program: Program
    grid: Program
    argument: str
    offset: int  # of the offending element
    meant: int | None  # if that offset wrapped
    tensor: TensorFacts | None
    shape: Index
    tally: ElementTally
    plane: TilePlane | None
    strip: TileStrip
    layout: ThreadLayout | None
    warps: tuple[Warp, ...]
    no_layout: str


class FaultView(Model):
    pick: Pick
    finding: Finding
    witness: str
    nearest_passing: str | None
    arch: str
    excerpt: tuple[CodeLine, ...]
    before: AccessView | str  # or why there is none
    after: AccessView | str


class FaultPanel(Model):
    shown: FaultView | Absence


async def fault_panel(past: Past, number: int, case: int | None) -> FaultPanel:
    if not (past.findings and past.brief):
        return FaultPanel(shown=past.why_no_finding())
    pick, before, after = await past.pick(number, case)
    finding = past.findings[pick.finding]
    views = [closeup and await asyncio.to_thread(_access, closeup.model_dump_json()) for closeup in (before, after)]
    view = FaultView(
        pick=pick,
        finding=finding,
        witness=str(finding.witness),
        nearest_passing=finding.nearest_passing and str(finding.nearest_passing),
        arch=past.brief.gpu.arch,
        excerpt=_excerpt(finding, await past.original_file(finding.symptom.site.file)),
        before=views[0] or past.why_no_closeup(finding, before),
        after=views[1] or (past.why_no_closeup(finding, after) if past.verified else past.why_no_patch()),
    )
    return FaultPanel(shown=view)


def _excerpt(finding: Finding, file: bytes | None) -> tuple[CodeLine, ...]:
    site, access = finding.symptom.site, finding.symptom.access
    if file is None:
        return (CodeLine(number=site.line, parts=("", site.text)),)
    # An offset may wrap some lines before the access that it sends astray.
    later = access and access.site.function == site.function and access.site.line > site.end_line
    sites = [site, access.site] if access and later else [site]
    spans = [Span(each.line, each.column, max(each.end_line, each.line), each.end_column) for each in sites]
    if site.text == f"def {site.function}":  # A whole kernel is shown by its first line.
        spans = [Span(site.line, site.column, site.line, 0)]
    first, last = min(span.line for span in spans) - CONTEXT_LINES, max(span.end_line for span in spans) + CONTEXT_LINES
    lines = [CodeLine.of(n, text, spans) for n, text in enumerate(lines_of(file), 1) if first <= n <= last]
    written = [n for n, line in enumerate(lines) if line.text.strip()]
    return tuple(lines[written[0] : written[-1] + 1]) if written else ()


@lru_cache(maxsize=16)  # A live page asks again after every event, and a large tile takes a while to deal out.
def _access(stored: str) -> AccessView | None:
    closeup = Closeup.model_validate_json(stored)
    if (tile := closeup.tile) is None:
        return None
    subject, elements = closeup.subject, elements_of(tile)
    offset = tile.mark.meant if subject.patched else subject.access.offset
    # Several elements can have that offset. The one that offends is one that the mask lets through.
    there = [n for n, (at, _) in enumerate(elements) if at == offset]
    focus = min(there, key=lambda n: elements[n][1] == "masked", default=None)
    return AccessView(
        site=tile.site,
        verb=tile.mark.verb,
        program=tile.mark.program,
        grid=tile.grid,
        argument=subject.access.argument,
        offset=offset,
        meant=tile.mark.meant if tile.mark.meant != offset else None,
        tensor=tile.tensor,
        shape=tile.shape,
        tally=ElementTally.of(state for _, state in elements),
        plane=plane_of(tile, elements, focus),
        strip=strip_of(tile, elements),
        layout=tile.layout,
        warps=warps_of(tile.layout, tile.shape, elements, focus) if tile.layout else (),
        no_layout=closeup.no_layout,
    )
