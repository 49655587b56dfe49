"""What the sandbox records of a fault for the cockpit: its tile, its compiled layout, and the SMs that ran it."""

import itertools
import json
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest
import torch
import triton
import triton.language as tl
from triton._C.libtriton import gluon_ir, ir
from triton.experimental.gluon.language import BlockedLayout, SliceLayout

from aegis.cases import Case
from aegis.closeups import Subject, ThreadLayout
from aegis.jobs import Dissect, Execute
from aegis.model import sha256
from aegis.sources import Source
from aegis_cli.testing import open_workshop
from aegis_sandbox import ptx
from aegis_sandbox.adapter import compiler
from aegis_sandbox.adapter.flops import flops_of
from aegis_sandbox.dissection import dissect
from targets import CORPUS, EXAMPLES, UNMASKED_STORE, double, edited, probe


def closeups(path, device="cpu", patch=(), **dims):
    """Of the case's primary symptom: in the original, and then with the replacements made."""
    case = Case(dims=dims or {"n": 1})
    with closing(open_workshop(path, device=device)) as workshop:
        fault = workshop.execute(Execute(cases=(case,))).outcomes[0].primary
        subject = Subject(finding="f", case=case, kind=fault.kind, kernel=fault.kernel, access=fault.access)
        (before,) = dissect(workshop, Dissect(subjects=(subject,))).closeups
        if not patch:
            return before
        text = edited(path.read_text(), *patch).encode()
        workshop.blobs[sha256(text)] = text
        subject = subject.model_copy(update={"patched": True, "mark": before.tile and before.tile.mark})
        job = Dissect(subjects=(subject,), source=Source(target=path.name, files={path.name: sha256(text)}))
        return before, dissect(workshop, job).closeups[0]


def test_a_stray_store_is_kept_whole_and_found_again_in_the_branch_that_a_patch_gives_it(tmp_path):
    split = """if tl.program_id(0) < n // BLOCK:
        tl.store(y_ptr + offsets, x * 2)
    else:
        tl.store(y_ptr + offsets, x * 2, mask=mask)"""
    before, after = closeups(
        double(tmp_path, UNMASKED_STORE), n=150, patch=[("tl.store(y_ptr + offsets, x * 2)", split)]
    )
    assert before.tile.stretches == (("active", 128, 1, 22), ("stray", 150, 1, 42))
    assert after.tile.stretches == (("active", 128, 1, 22), ("masked", 150, 1, 42))
    assert after.tile.site.line == before.tile.site.line + 3
    assert (before.offenders, before.tile.grid, before.tile.tensor.shape) == (((2, 0, 0),), (3, 1, 1), (150,))
    assert before.tile.layout == ThreadLayout(per_thread=(1,), threads=(32,), warps=(4,), order=(0,))
    assert (before.roll, after.offenders) == (None, ())


def test_a_wrapped_offset_is_matched_with_the_one_that_was_meant():
    patch = [("row = tl.program_id(0)", "row = tl.program_id(0).to(tl.int64)")]
    dims = {"tokens": 2**18 + 1, "hidden": 8192, "dtype": "torch.bfloat16"}
    before, after = closeups(EXAMPLES / "rms_norm_overflow.py", patch=patch, **dims)
    assert (before.tile.stretches, before.tile.mark.meant) == ((("stray", -(2**31), 1, 8192),), 2**31)
    assert after.tile.stretches == (("active", 2**31, 1, 8192),)
    assert before.sampled and before.tile.layout.per_thread == (8,)


def test_a_load_of_indices_has_a_slice_of_the_layout_that_they_gather_in():
    dims = {"batch": 1, "context": 1, "head_dim": 16, "dtype": "torch.float32"}
    tile = closeups(CORPUS / "targets" / "paged_qk_scores.py", **dims).tile
    assert (len(tile.shape), len(tile.layout.order), tile.layout.sliced) == (1, 2, (1,))


def test_a_races_offenders_are_the_programs_that_touch_the_element(tmp_path):
    body = "tl.store(out_ptr + tl.program_id(0) % 2, tl.program_id(0) + 1.0)"
    found = closeups(probe(tmp_path, body, reference="[0, 0]", out="torch.zeros(2)", grid=5))
    assert (found.subject.kind, sorted(found.offenders)) == ("race", [(0, 0, 0), (2, 0, 0), (4, 0, 0)])
    assert found.tile.layout is None and "one scalar" in found.no_layout


def test_an_element_that_no_program_covers_has_a_tile_only_after_the_patch(tmp_path):
    short = ("triton.cdiv(n, 64)", "n // 64")
    before, after = closeups(double(tmp_path, short), n=70, patch=[short[::-1]])
    assert (before.tile, before.no_tile) == (None, "no access of kernel covers y_ptr[64]")
    assert (after.tile.mark.program, after.tile.stretches[0]) == ((1, 0, 0), ("active", 64, 1, 6))


@pytest.mark.parametrize(
    ("shape", "parts"),
    [
        ((1024,), ((4,), (32,), (4,), (0,))),
        ((16,), ((2,), (32,), (2,), (0,))),
        ((64, 32), ((1, 4), (4, 8), (4, 1), (1, 0))),
        ((32, 8), ((2, 1), (8, 4), (1, 4), (0, 1))),
        ((4, 8, 16), ((1, 2, 2), (2, 2, 8), (2, 2, 1), (2, 0, 1))),
        ((16,), ((1, 4), (8, 4), (4, 1), (1, 0), (1,))),
        ((64,), ((1, 2, 2), (2, 2, 8), (2, 2, 1), (2, 0, 1), (1, 0))),
    ],
)
def test_a_thread_holds_the_elements_that_tritons_own_linear_layout_gives_it(shape, parts):
    ir.load_dialects(context := ir.context())
    builder = gluon_ir.GluonOpBuilder(context)
    layout = ThreadLayout(**dict(zip(ThreadLayout.model_fields, parts, strict=False)))
    encoding = BlockedLayout(*map(list, parts[:4]))
    for axis in reversed(layout.sliced):
        encoding = SliceLayout(axis, encoding)
    linear = builder.to_linear_layout(encoding._to_ir(builder), list(shape))

    def element(register, lane, warp):
        index = [0] * len(shape)
        for number, bases in ((register, linear.reg_bases), (lane, linear.lane_bases), (warp, linear.warp_bases)):
            for bit, base in enumerate(bases):
                index = [a ^ b * (number >> bit & 1) for a, b in zip(index, base, strict=True)]
        return tuple(index)

    for warp, lane in itertools.product(range(2 ** len(linear.warp_bases)), range(32)):
        theirs = (element(register, lane, warp) for register in range(2 ** len(linear.reg_bases)))
        assert layout.held(shape, warp, lane) == list(dict.fromkeys(theirs))


@triton.jit
def fill(pointer):
    tl.store(pointer + tl.program_id(0), 1.0)


def test_the_prologue_assembles_and_reads_the_sm_before_the_kernels_own_store(tmp_path):
    kernel = compiler.Specialisation(fill, {"pointer": "*fp32"}, {}, {}, compiler.backend_for(90).parse_options({}))
    text = ptx.reporting_sm(compiler.lower(kernel, 90, "cubin")[2], 2**46, 1000)
    (tmp_path / "k.cubin").write_bytes(compiler.assemble(text, kernel, 90))
    sass = subprocess.check_output([triton.knobs.nvidia.nvdisasm.path, tmp_path / "k.cubin"], text=True)
    assert sass.index("SR_VIRTUALSMID") < sass.index("STG.E.U16") < sass.index("MEMBAR") < sass.rindex("STG.E")


def test_a_references_arithmetic_is_counted_and_its_copies_are_not():
    a, b = torch.ones(4, 8, dtype=torch.bfloat16), torch.ones(8, 16, dtype=torch.bfloat16)
    assert flops_of(lambda: ((a @ b).float() * 2).sum(1)) == {"fp16": 2 * 4 * 8 * 16, "fp32": 2 * 4 * 16}
    assert flops_of(lambda: a.t().contiguous()[torch.arange(2) + 1]) == {}


ROLL = """
import json, sys, torch, triton, triton.language as tl
from aegis.cases import Case
from aegis.hardware import gpu_for
from aegis_sandbox.adapter import launches
from aegis_sandbox.adapter.roll_call import RollTaker
from aegis_sandbox.messages import RollCall

@triton.jit
def own_sm(out_ptr):
    tl.store(out_ptr + (tl.program_id(0) * 10 + tl.program_id(1)) * 3 + tl.program_id(2), tl.extra.cuda.smid())

taker = RollTaker(gpu_for(sys.argv[1]))
launches.install(taker)
taker.begin(launches.Call(Case(dims={}), {}, set()))
programs = [(x, y, z) for x in range(40) for y in range(10) for z in range(3)]
taker.wanted = RollCall(kernel="own_sm", launch=0, grid=(40, 10, 3), programs=programs)
own_sm[40, 10, 3](out := torch.zeros(len(programs), dtype=torch.int32, device="cuda"))
print(json.dumps([taker.roll.sms, out.tolist()]))
"""


@pytest.mark.gpu
def test_the_roll_is_what_each_program_reads_for_itself(tmp_path):
    (tmp_path / "roll.py").write_text(ROLL)  # In a process of its own, since it replaces torch's allocator.
    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())  # Asking there would start the allocator too soon.
    reported, read = json.loads(subprocess.check_output([sys.executable, tmp_path / "roll.py", arch]))
    assert reported == read and len(set(read)) > 32


@pytest.mark.gpu
@pytest.mark.parametrize(("beyond", "trapped"), [(1, False), (-64, True)])
def test_offenders_report_their_sms_even_if_they_trap(tmp_path, beyond, trapped):
    body = f"tl.store(out_ptr + {beyond} + tl.arange(0, 2), 1.0)"
    found = closeups(probe(tmp_path, body, reference="0", grid=400), device="cuda")
    assert found.roll, found.no_roll
    reported = Counter(sm for sm in found.roll.sms if sm is not None)
    assert (found.offending, found.roll.trapped) == (400, trapped)
    assert reported == {sm: count for sm, count in enumerate(found.roll.programs) if count}
    assert reported if trapped else (reported.total() == 400 and len(reported) > 32)
