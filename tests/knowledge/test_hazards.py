"""Each hazard is seen in a kernel that has it, and not in the same kernel mended."""

import pytest

from aegis.cases import Axis
from aegis.hardware import gpu_for
from aegis.lessons import Hint, Probe, Repair
from aegis.probes import cases_for, probe_for
from aegis_blue.rules import RULES, in_order
from aegis_knowledge.source.hazards import HAZARDS, hazards_in
from aegis_knowledge.source.programs import Program
from knowledge.past import CONTRACT
from targets import DOUBLE, UNMASKED_STORE, edited

WIDE = CONTRACT.model_copy(
    update={
        "axes": (
            Axis(name="n", default=64, span=(1, 2**32, 1)),
            Axis(name="dtype", default="torch.float16", choices=("torch.float16",)),
        ),
        "mutates": ("x",),
    }
)
STORE = "tl.store(y_ptr + offsets, x * 2, mask=mask)"
# From DOUBLE to a form with the hazard, and from that to one without.
FORMS = {
    "unmasked-range": ([UNMASKED_STORE], ("x * 2)", "x * 2, mask)")),
    "inclusive-bound": ([("< n", "<= n")], ("<= n", "< n")),
    "narrow-offset": ([], ("program_id(0)", "program_id(0).to(tl.int64)")),
    "assumed-stride": ([("x = x.contiguous()", "s = x.stride(0)")], ("stride(0)", "stride(-1)")),
    "floored-grid": ([("triton.cdiv(n, 64)", "n // 64")], ("n // 64", "(n + 64 - 1) // 64")),
    "long-short-axis": ([("program_id(0)", "program_id(axis=1)")], ("axis=1", "axis=0")),
    "bare-exponential": ([("x * 2, mask", "tl.exp(x), mask")], ("exp(x)", "exp(x - tl.max(x))")),
    "padded-maximum": ([("x * 2, mask", "tl.max(x), mask")], ("offsets, mask=mask)", 'offsets, mask, -float("inf"))')),
    "padded-sum": (
        [("x * 2, mask", "tl.sum(x - tl.sum(x)), mask")],
        ("x - tl.sum(x)", "tl.where(mask, x - tl.sum(x), 0)"),
    ),
    "narrow-sum": ([("x * 2, mask", "tl.sum(x), mask")], ("sum(x)", "sum(x.to(tl.float32))")),
    "atomic-into-empty": ([("tl.store", "tl.atomic_add")], ("empty_like", "zeros_like")),
    "shared-store": ([(STORE, "tl.store(y_ptr, tl.sum(x))")], ("(y_ptr, tl", "(y_ptr + offsets, tl")),
    "autotuned-in-place": (
        [("@triton.jit", "@triton.autotune(C, key=[])\n@triton.jit")],
        ("key=[]", "restore_value=[]"),
    ),
    "unchecked-index": ([(STORE, "tl.store(y_ptr + x, 1, mask=mask)")], ("1, mask=mask", "1, mask=mask & (x >= 0)")),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_goes_when_it_is_mended(name):
    changes, mend = FORMS[name]
    texts = (edited(DOUBLE, *changes), edited(DOUBLE, *changes, mend))
    assert [name in hazards_in(Program({"t.py": text.encode()}, WIDE)) for text in texts] == [True, False]


def test_a_plain_kernel_has_none_and_a_broken_module_is_passed_over():
    assert hazards_in(Program({"t.py": DOUBLE.encode(), "other.py": b"def (", "k.cu": b"\xff"}, CONTRACT)) == []


@pytest.mark.parametrize("size", ["smallest", "past-a-tile", "past-the-grid", "largest"])
def test_a_probes_cases_teach_the_same_probe(size):
    probe, gpu = Probe(size=size, layout="sliced", values="large"), gpu_for("sm_90")
    assert {probe_for(case, WIDE, gpu) for case in cases_for(probe, WIDE, gpu)} == {probe}


def test_a_probe_never_leaves_the_contract():
    plain = CONTRACT.model_copy(update={"arguments": ()})
    assert cases_for(Probe(size="smallest", layout="sliced"), plain, gpu_for("sm_90")) == []
    assert cases_for(Probe(size="past-the-grid"), CONTRACT, gpu_for("sm_90")) == []


def test_lessons_reorder_the_rules_and_drop_none():
    actions = [Repair(rule="zeroing"), Repair(rule="grid-limits", avoid=True), Repair(rule="configs")]
    order = list(in_order([Hint(id="", title="", action=action) for action in actions]))
    assert (order[0], order[-1], sorted(order)) == ("zeroing", "grid-limits", sorted(RULES))
