"""An inspection as one page that loads nothing and runs nothing. Elements are built as a tree, so text stays text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from xml.etree.ElementTree import Element, tostring

from aegis.inspection import Build, FileDiff, Inspection, Kernel

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { margin: 2rem auto; padding: 0 1rem; max-width: 100rem }
table { border-collapse: collapse; margin: .75rem 0 }
th, td { padding: .15rem .75rem; text-align: left; vertical-align: top }
th { border-bottom: 1px solid #8888 }
.code { width: 100%; table-layout: fixed; font: 13px/1.4 ui-monospace, monospace }
.code td { white-space: pre-wrap; overflow-wrap: anywhere; padding: 0 .75rem }
.changed td { background: #e8a00028 }
summary { cursor: pointer }
"""
_COUNTS = ("Loads", "Stores", "Predicated", "Branches", "Divergent", "Registers", "Spilled bytes", "Shared bytes")
_SIDES = ("Before", "After")


def page(inspection: Inspection) -> bytes:
    head = _tag(
        "head",
        Element("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        Element("meta", name="viewport", content="width=device-width"),
        _tag("title", "The patch, before and after"),
        _tag("style", _STYLE),
    )
    body = _tag("body", _tag("h1", "The patch, before and after"), _tag("p", f"Compiled and run at {inspection.case}."))
    for file in inspection.files:
        body.extend(_source(file))
    for before, after in inspection.pairs():
        body.extend(_kernel(before, after))
    for side, version in zip(_SIDES, (inspection.before, inspection.after), strict=True):
        body.extend([_tag("p", f"{side}: {note}.") for note in version.notes])
    return b"<!doctype html>\n" + tostring(_tag("html", head, body, lang="en"), method="html")


def _tag(name: str, *children: Element | str, **attributes: str) -> Element:
    element = Element(name, {key.rstrip("_"): value for key, value in attributes.items()})
    element.text = "".join(child for child in children if isinstance(child, str))
    element.extend([child for child in children if isinstance(child, Element)])
    return element


def _row(cells: Iterable[object], **attributes: str) -> Element:
    return _tag("tr", *(_tag("td", "not measured" if cell is None else str(cell)) for cell in cells), **attributes)


def _table(headings: Sequence[str], rows: Iterable[Element], **attributes: str) -> Element:
    return _tag("table", _tag("tr", *(_tag("th", heading) for heading in headings)), *rows, **attributes)


def _source(file: FileDiff) -> Iterator[Element]:
    def line(side: tuple[int, str] | None, sign: str) -> str:
        return f"{side[0]:>4} {sign} {side[1]}" if side else ""

    yield _tag("h2", file.name)
    rows = (
        _row((line(row.before, "-"), line(row.after, "+")), class_="changed")
        if row.changed
        else _row((line(row.before, " "), line(row.after, " ")))
        for row in file.rows
    )
    yield _table(_SIDES, rows, class_="code")
    yield _tag("h3", "Syntax tree")
    edits = (_row((f"{e.function}:{e.line} {e.path}", e.before or "", e.after or "")) for e in file.edits)
    yield _table(("Node", *_SIDES), edits, class_="code")


def _kernel(before: Kernel | None, after: Kernel | None) -> Iterator[Element]:
    sides = [(side, kernel) for side, kernel in zip(_SIDES, (before, after), strict=True) if kernel]
    yield _tag("h2", sides[0][1].site.function)
    builds = sorted(((side, build) for side, kernel in sides for build in kernel.builds), key=lambda pair: pair[1].arch)
    yield _table(("Architecture", "", *_COUNTS), (_row((b.arch, side, *_counts(b))) for side, b in builds))
    headings = ("", "Bytes loaded", "Bytes stored", "Distinct bytes", "Uncoalesced accesses", "Bank conflicts")
    yield _table(headings, (_row((side, *_accesses(kernel))) for side, kernel in sides))
    points = [
        _row((point.gpu, side, f"{point.flops_per_byte:.3g}", point.bound, f"{point.least_microseconds:.3g}"))
        for side, kernel in sides
        for point in kernel.roofline
    ]
    if points:
        yield _table(("Roofline, modelled", "", "FLOPs for each byte", "Bound by", "Least µs"), points)
    for arch in dict.fromkeys(build.arch for _, build in builds):
        texts = (build.ptx if kernel and (build := kernel.build(arch)) else "" for kernel in (before, after))
        lines = map(_row, zip_longest(*(text.splitlines() for text in texts), fillvalue=""))
        yield _tag("details", _tag("summary", f"PTX for {arch}"), _table(_SIDES, lines, class_="code"))


def _counts(build: Build) -> tuple[object, ...]:
    if build.error:
        return (f"does not compile: {build.error}",)
    seen = build.instructions
    widths = (", ".join(f"{n} × {bits} bits" for bits, n in sorted(kind.items())) for kind in (seen.loads, seen.stores))
    branches = seen.branches, seen.divergent_branches
    return *widths, seen.predicated, *branches, build.registers, build.spill_bytes, build.shared_bytes


def _accesses(kernel: Kernel) -> tuple[object, ...]:
    if (traffic := kernel.traffic) is None:
        return None, None, None, None, kernel.bank_conflicts
    scatters = (f"line {s.site.line}: {s.sectors} sectors where {s.needed} would do" for s in kernel.uncoalesced or ())
    moved = (f"{count:,}" for count in (traffic.loaded_bytes, traffic.stored_bytes, traffic.distinct_bytes))
    return *moved, "; ".join(scatters) or "none", kernel.bank_conflicts
