import pytest
from hypothesis import given
from hypothesis import strategies as st

from aegis.errors import CannotCheck
from aegis.inspection import Instructions
from aegis_sandbox.ptx import count
from aegis_sandbox.worker.profiler import conflicts_in

KERNEL = """
.version 8.7
.visible .entry k(
	.param .u64 .ptr .global .align 1 k_param_0
)
.reqntid 128
{
	.reg .pred 	%p<9>;
	ld.param.b64 	%rd1, [k_param_0];
	.loc	1 5 28                          // a;b.py:5:28
	mov.u32 	%r1, %tid.x;
	mov.u32 	%r2, %ctaid.x;
	mad.wide.s32 	%rd2, %r1, 4, %rd1;
	ld.global.b32 { %r3 }, [ %rd1 + 0 ];
	@%p1 ld.global.L1::evict_last.v4.b32 { %r4, %r5, %r6, %r7 }, [ %rd2 + 0 ];
	cp.async.cg.shared.global [ %r8 + 0 ], [ %rd2 + 0 ], 0x10, %r9;
	cp.async.ca.shared.global [ %r8 + 0 ], [ %rd2 + 0 ], 0x4, 0x4;
	setp.lt.s32 	%p2, %r2, %r3;
	@%p2 bra 	$L__BB0_2;
$L__BB0_1:
	setp.lt.s32 	%p3, %r10, 9;
	@!%p3 bra 	$L__BB0_2;
	add.s32 	%r10, %r10, %r7;
	bra.uni 	$L__BB0_1;
$L__BB0_2:
	@%p3 atom.global.gpu.acq_rel.add.f32 %r11, [ %rd1 + 0 ], %r3;
	st.shared.b32 	[%r8], %r3;
	@%p3 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd1, {%r2, %r3}], [%r8];
	st.global.v2.b16 [ %rd2 + 0 ], { %rs1, %rs2 };
}
	.section	.debug_info
	{
.b8 1
	}
"""


def test_counts_accesses_and_tells_a_threads_branch_from_a_programs():
    assert count(KERNEL) == Instructions(
        loads={32: 2, 128: 2}, stores={32: 1}, atomics=1, bulk_copies=1, predicated=3, branches=2, divergent_branches=1
    )


@given(st.lists(st.sampled_from([*KERNEL.splitlines(), *KERNEL.split(), ";", ","]) | st.text(max_size=5)))
def test_reads_any_text(pieces):
    counted = count(" ".join(pieces))
    assert counted.divergent_branches <= counted.branches


def test_adds_up_conflicts_by_kernel_and_passes_on_a_profilers_error():
    rows = ['"ID","Kernel Name","Metric Value"', '"0","k","1,024"', '"0","k","6"', '"1","other","0"']
    assert conflicts_in("\n".join(["==PROF== Connected", *rows])) == {"k": 1030, "other": 0}
    with pytest.raises(CannotCheck, match="ERR_NVGPUCTRPERM"):
        conflicts_in("==ERROR== ERR_NVGPUCTRPERM - no permission\n==PROF== Disconnected")
