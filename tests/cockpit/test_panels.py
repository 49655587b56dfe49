"""The read models of the fault, the die, the patch and its speed."""

import ast
import asyncio

import pytest

from aegis.closeups import Mark, Roll, Stretch, Tile
from aegis.events import AttackFinished, Briefed, PatchProposed, PatchRejected, PatchVerified, RunRequested
from aegis.jobs import Dissected
from aegis.log import Record
from aegis.observations import Site, TensorFacts
from aegis.sources import Source
from aegis.store import embedded_store
from aegis.timing import Benchmark, Row
from aegis_gateway.panels import syntax
from aegis_gateway.panels.code import CodeLine, Span
from aegis_gateway.panels.die import die_panel
from aegis_gateway.panels.fault import fault_panel
from aegis_gateway.panels.past import Past
from aegis_gateway.panels.patch import patch_panel
from aegis_gateway.panels.speed import speed_panel
from aegis_gateway.panels.tiles import MAX_AREAS, elements_of, plane_of, strip_of
from servers import unpack
from targets import SMALL, UNMASKED_STORE, double, line_of


def panels(records, blobs, case=None):
    async def read():
        past = Past(records, blobs)
        views = await fault_panel(past, 0, case), await die_panel(past, 0, case), await patch_panel(past, None, None)
        return *(panel.shown for panel in views), await speed_panel(past)

    return asyncio.run(read())


def marked(lines):
    return [part for line in lines if line for part in line.parts[1::2]]


def up_to(records, kind):
    return records[: [type(record.event) for record in records].index(kind) + 1]


def amended(records, kind, **changes):
    return [
        Record.of(r.run, r.id, r.event.model_copy(update=changes), None) if isinstance(r.event, kind) else r
        for r in records
    ]


def test_a_heal_as_it_ends_as_it_goes_and_with_what_a_gpu_adds(run, tmp_path):
    target = double(tmp_path, UNMASKED_STORE, SMALL)
    healed = run("heal", target, device="cpu")
    shows_the_whole(healed, line_of(target, "tl.store"))
    shows_only_what_has_happened(healed)
    shows_a_refused_patch_that_does_not_parse(healed)
    shows_a_roll_and_timings(healed)
    shows_a_product_under_the_roof_of_its_kernels_format(healed)


def shows_the_whole(healed, line):
    fault, die, patch, speed = panels(healed.records, healed.store.blobs, case=0)
    assert (fault.pick.cases[0], len(fault.pick.cases)) == ("n=1", 2)
    assert [(each.number, marked([each])) for each in fault.excerpt if marked([each])] == [
        (line, ["tl.store(y_ptr + offsets, x * 2)"])
    ]
    for side, state in ((fault.before, "stray"), (fault.after, "masked")):
        assert [lane.runs for lane in side.warps[0].lanes] == [(("active", 1),), *[((state, 1),)] * 31]
        assert [(area.state, area.x) for area in side.strip.areas] == [("active", (0, 1)), (state, (1, 64))]
    # Four warps share 64 elements, so two hold each.
    assert [[n for n, lane in enumerate(w.lanes) if lane.holds_focus] for w in fault.before.warps] == [[1], [], [1], []]

    assert (die.gpu.sm_count, die.offenders.programs) == (132, ((0, 0, 0),)) and "on the CPU" in die.roll

    (changed,) = [pair for pair in patch.source[0].pairs if pair.changed]
    assert (patch.status, marked([changed.before]), marked([changed.after])) == ("verified", [], ["mask=mask"])
    assert [pair.after.text.strip() for pair in patch.trees[0].pairs if pair.changed] == ["keywords: keyword mask=mask"]
    code = patch.compiled
    assert (code.arch, code.after.ptx) == ("sm_90a", "") and code.after.registers > 0
    (store,) = [pair.after for pair in code.ptx.pairs if pair.after and "st.global" in pair.after.text]
    assert marked([store])[0].startswith("@%p")
    assert sum(pair.changed for pair in code.ptx.pairs) < len(code.ptx.pairs) / 3

    (point,) = speed.points
    assert "on the CPU" in speed.clock and not point.timings
    assert (point.basis, point.bytes, point.flops) == ("counted", 64 * 8, 64)
    assert {bound.gpu: bound.flops_per_s for bound in point.bounds}["H100 SXM"] == pytest.approx(3.35e12 / 8)


def shows_only_what_has_happened(healed):
    def at(kind):
        return panels(up_to(healed.records, kind), healed.store.blobs)

    *absences, speed = at(RunRequested)
    assert [each.title for each in absences] == ["No fault yet", "No GPU is chosen", "No patch"]
    assert (speed.points, speed.chosen) == ((), None)
    fault, _, patch, _ = at(PatchProposed)
    assert fault.before.tally.stray and fault.after == "no patch has been verified yet"
    assert patch.status == "proposed" and "passed the gate" in patch.compiled


def shows_a_refused_patch_that_does_not_parse(healed):
    source = asyncio.run(Source.store("double.py", {"double.py": b"def kernel(:\n\xff"}, healed.store.blobs))
    records = amended(up_to(healed.records, PatchProposed), PatchProposed, source=source)
    refusal = PatchRejected(proposal=records[-1].event, stage="parse", reason="a syntax error")
    _, _, patch, _ = panels([*records, Record.of(records[0].run, "refusal", refusal, None)], healed.store.blobs)
    assert (patch.status, patch.rejection, patch.trees) == ("rejected", "parse: a syntax error", ())
    assert patch.source[0].pairs[0].after.text == "def kernel(:"


def shows_a_roll_and_timings(healed):
    closeup = Dissected.model_validate_json(healed.blob(healed.event(AttackFinished).closeups)).closeups[0]
    roll = Roll(gpu="a card", sms=(2, None, 2), programs=(1, 0, 3), trapped=True)
    closeup = closeup.model_copy(update={"offenders": ((5, 0, 0), (6, 0, 0), (1, 0, 0)), "offending": 3, "roll": roll})
    stored = asyncio.run(healed.store.blobs.put(Dissected(closeups=(closeup,)).model_dump_json().encode()))
    absent = dict.fromkeys(("original_us", "pytorch_us", "patch_over_original", "patch_over_pytorch"))
    work = {"bytes_moved": 335_000_000, "flops": {"fp32": 10**8}, "intervals_us": {"patch": (199, 202)}}
    row = Row(dims={"n": 8}, baseline={"n": 8}, patch_us=200, bandwidth_share=0.5, **absent, **work)
    records = amended(amended(healed.records, AttackFinished, closeups=stored), Briefed, device="cuda")
    records = amended(records, PatchVerified, benchmark=Benchmark(gpu="a card", rounds=30, noise=None, rows=(row,)))
    _, die, _, speed = panels(records, healed.store.blobs)
    assert [(sm.programs, sm.offenders) for sm in die.roll.sms] == [(1, ()), (0, ()), (3, ((1, 0, 0), (5, 0, 0)))]
    assert (die.roll.unreported, die.roll.trapped) == (1, True)
    (timing,) = speed.points[0].timings
    assert (timing.contestant, timing.interval, timing.flops_per_s) == ("patch", (199, 202), 5e11)
    assert {bound.gpu: bound.microseconds for bound in speed.points[0].bounds}["H100 SXM"] == pytest.approx(100)


def shows_a_product_under_the_roof_of_its_kernels_format(healed):
    """An H100's time for a bfloat16 matmul, whose reference multiplies in float32."""
    counted = healed.blob(healed.event(PatchVerified).inspection).replace(b'"fp32"', b'"fp16"')
    absent = dict.fromkeys(("original_us", "pytorch_us", "patch_over_original", "patch_over_pytorch"))
    work = {"bytes_moved": 6 * 4096**2, "flops": {"fp32": 2 * 4096**3}}
    row = Row(dims={"n": 4096}, baseline={"n": 4096}, patch_us=200.5, bandwidth_share=0.15, **absent, **work)
    benchmark = Benchmark(gpu="an H100", rounds=30, noise=None, rows=(row,))
    inspection = asyncio.run(healed.store.blobs.put(counted))
    records = amended(healed.records, PatchVerified, benchmark=benchmark, inspection=inspection)
    point = panels(records, healed.store.blobs)[-1].points[0]
    least = {bound.gpu: bound.microseconds for bound in point.bounds}["H100 SXM"]
    assert (point.format, least) == ("fp16", pytest.approx(138.9, abs=0.1))


def test_a_stored_run_shows_what_it_has_and_says_what_it_lacks(tmp_path):
    with embedded_store(unpack(tmp_path) / "home") as store:
        healed, failed = (asyncio.run(store.log.read(each.run)) for each in asyncio.run(store.views.runs(limit=2)))
        fault, die, patch, _ = panels(healed, store.blobs)
        assert panels(failed, store.blobs)[0].title == "No attack was finished"
    assert "did not record" in fault.before and "did not record" in die.offenders
    assert marked(fault.excerpt) == ["tl.store(y_ptr + offsets, x * scale + shift)"]
    assert any(pair.changed for pair in patch.source[0].pairs)


def tile(shape, stretches, sizes, strides):
    return Tile(
        site=Site(file="k.py", function="k", line=1),
        mark=Mark(launch=0, program=(0, 0, 0), verb="load", turn=0, meant=0),
        grid=(1, 1, 1),
        tensor=TensorFacts(shape=sizes, strides=strides, dtype="torch.float32"),
        span=1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True)),
        shape=shape,
        stretches=[Stretch(*each) for each in stretches],
    )


def drawn(areas):
    return [(area.state, area.x, area.y) for area in areas]


def test_a_transposed_tile_is_drawn_on_the_tensors_axes_in_its_own_slice():
    # Rows 2 to 5 and columns 3 and 4 of the second 3 × 5 matrix. The tile's rows are the tensor's columns.
    stretches = [part for first in (28, 29) for part in (("active", first, 5, 1), ("stray", first + 5, 5, 3))]
    over = tile((2, 4), stretches, (2, 3, 5), (15, 5, 1))
    plane = plane_of(over, elements_of(over), 5)
    assert (plane.subscript, plane.rows, plane.columns, plane.focus) == ("[1, :, :]", 3, 5, (4, 3))
    assert drawn(plane.areas) == [("active", (3, 5), (2, 3)), ("stray", (3, 5), (3, 6))]
    assert not plane.aliased


def test_a_tile_that_runs_on_into_the_next_row_says_so():
    over = tile((2, 4), [("active", 0, 1, 4), ("active", 3, 1, 3), ("stray", 6, 0, 1)], (2, 3), (3, 1))
    assert plane_of(over, elements_of(over), None).aliased


def test_a_gather_is_drawn_along_memory_with_the_gaps_of_its_view():
    gather = tile((2, 2), [("active", 9, 1, 2), ("stray", 3, 0, 1), ("active", 0, 0, 1)], (2, 3), (9, 1))
    strip = strip_of(gather, elements_of(gather))
    assert plane_of(gather, elements_of(gather), None) is None
    assert [(area.state, area.x) for area in strip.areas] == [
        ("active", (0, 1)),
        ("active", (9, 11)),
        ("stray", (3, 4)),
    ]
    assert (strip.pitch, strip.filled) == (9, 3)


def test_too_many_even_gaps_are_all_closed():
    many = tile((4 * MAX_AREAS,), [("active", 0, 2, 4 * MAX_AREAS)], (8 * MAX_AREAS,), (1,))
    assert [area.x for area in strip_of(many, elements_of(many)).areas] == [(0, 8 * MAX_AREAS - 1)]


def test_marks_are_cut_by_utf8_columns_and_merge_where_they_overlap():
    assert CodeLine.of(1, "é = a < b", [Span(1, 5, 1, 10), Span(1, 9, 1, 10)]).parts == ("é = ", "a < b", "")
    assert CodeLine.of(2, "    b) + c", [Span(1, 7, 2, 6)]).parts == ("    ", "b)", " + c")


def test_predicates_are_those_of_kernels_alone():
    text = "@triton.jit\ndef k():\n  if FLAG: tl.store(p, tl.load(q, m, 0), mask=i < n)\ndef host():\n  assert n > 0"
    found = {ast.unparse(node) for node in syntax.predicates(ast.parse(text))}
    assert found == {"FLAG", "m", "mask=i < n", "i < n"}
