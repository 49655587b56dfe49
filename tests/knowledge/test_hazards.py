"""Each hazard is seen in a kernel that has it, and not in the same kernel mended."""

import json
import runpy
import time
from types import SimpleNamespace

import pytest

from aegis.cases import Axis
from aegis_knowledge.source.hazards import GROUPS, HAZARDS, hazards_in
from aegis_knowledge.source.programs import Program
from aegis_sandbox.worker import contract
from aegis_sandbox.worker.target import Target
from knowledge.past import CONTRACT
from targets import CORPUS, DOUBLE, UNMASKED_STORE, edited

WIDE = CONTRACT.model_copy(
    update={
        "axes": (
            Axis(name="n", default=64, span=(1, 2**32, 1)),
            Axis(name="dtype", default="torch.float16", choices=("torch.float16",)),
        )
    }
)
STORE = "tl.store(y_ptr + offsets, x * 2, mask=mask)"
GRID = "triton.cdiv(n, 64)"
LAUNCH = f"kernel[({GRID},)](x, y, n, BLOCK=64)"
# From DOUBLE to a form with the hazard, and from that to one without.
FORMS = {
    "unmasked-range": ([UNMASKED_STORE], ("x * 2)", "x * 2, mask)")),
    "lagging-mask": ([("offsets < n", "tl.arange(0, BLOCK) < n")], ("< n", "< n - tl.program_id(0) * BLOCK")),
    "inclusive-bound": ([("< n", "<= n")], ("<= n", "<= n - 1")),
    "narrow-offset": (
        [("tl.program_id(0) * BLOCK", "(tl.program_id(0) * BLOCK).to(tl.int64)")],
        (" * BLOCK).to(tl.int64)", ".to(tl.int64) * BLOCK)"),
    ),
    "assumed-stride": (
        [("x = x.contiguous()", "pass"), ("n, BLOCK: ", "n, step, BLOCK: "), ("y, n, B", "y, n, x.stride(0), B")],
        ("x_ptr + offsets", "x_ptr + offsets * step"),
    ),
    "unchecked-index": (
        [(STORE, "tl.store(y_ptr + x, 1, mask=mask & (x < n))"), ("randn(n)", "randint(-1, n, (n,))")],
        ("(x < n)", "(x >= 0)"),
    ),
    "floored-grid": ([(GRID, "n // 64")], ("n // 64", "(n + 64 - 1) // 64")),
    "long-short-axis": ([(f"{GRID},", f"1, {GRID}")], (f"1, {GRID}", f"{GRID}, 1")),
    "early-return": ([(STORE, f"if tl.load(x_ptr) > 0:\n        return\n    {STORE}")], ("empty_like", "zeros_like")),
    "atomic-into-empty": ([("tl.store", "tl.atomic_add")], ("empty_like(x)", "empty_like(x).zero_()")),
    "read-of-empty": ([("x * 2, mask", "x + tl.load(y_ptr + offsets, mask), mask")], ("empty_like", "zeros_like")),
    "shared-store": ([(STORE, "tl.store(y_ptr, tl.sum(x))")], ("(y_ptr, tl", "(y_ptr + tl.program_id(0), tl")),
    "overlapping-store": ([("(0) * BLOCK", "(0) * 32")], ("* 32", "* 64")),
    "autotuned-in-place": (
        [("@triton.jit", "@triton.autotune(C, key=[])\n@triton.jit"), ("(x, y, n, B", "(x, x, n, B")],
        ("key=[]", "restore_value=[]"),
    ),
    "bare-exponential": ([("x * 2, mask", "tl.exp(x) / (1 + tl.exp(x)), mask")], ("tl.exp(x) /", "1 /")),
    "padded-maximum": ([("x * 2, mask", "tl.max(x), mask")], ("offsets, mask=mask)", 'offsets, mask, -float("inf"))')),
    "padded-sum": (
        [("x * 2, mask", "tl.sum(x - tl.sum(x)), mask")],
        ("x - tl.sum(x)", "tl.where(mask, x - tl.sum(x), 0)"),
    ),
    "narrow-sum": ([("x * 2, mask", "tl.sum(x), mask")], ("sum(x)", "sum(x.to(tl.float32))")),
}


def hazards(text, within=CONTRACT):
    return hazards_in(Program("t.py", {"t.py": text.encode()}, within))


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_goes_when_it_is_mended(name):
    changes, mend = FORMS[name]
    texts = (edited(DOUBLE, *changes), edited(DOUBLE, *changes, mend))
    assert [name in hazards(text, WIDE) for text in texts] == [True, False]


def test_groups_are_of_hazards_and_have_names_of_their_own():
    assert {member for group in GROUPS.values() for member in group.members} <= {*HAZARDS} - {*GROUPS}
    assert not {*GROUPS} & {*HAZARDS}


def test_a_plain_kernel_has_none_and_a_broken_module_is_passed_over(caplog):
    files = {"t.py": DOUBLE.encode(), "other.py": b"def (", "old.py": b"# \xe9", "k.cu": b"\xff"}
    assert (hazards_in(Program("t.py", files, CONTRACT)), caplog.text) == ([], "")


def test_domain_decides_what_needs_a_mask_or_wide_offsets():
    def within(*span):
        return CONTRACT.model_copy(update={"axes": (Axis(name="n", default=64, span=span),)})

    assert hazards(edited(DOUBLE, UNMASKED_STORE), within(64, 4097, 64)) == []
    assert hazards(DOUBLE, within(1, 2**31 + 1, 1)) == []
    assert hazards(DOUBLE, within(1, 2**31 + 2, 1)) == ["narrow-offset"]
    assert hazards(DOUBLE + "def valid(n):\n    return n < 2**31\n", within(1, 2**32, 1)) == []


@pytest.mark.parametrize(
    "launch",
    [
        *(
            LAUNCH.replace(GRID, grid)
            for grid in ("(n + 63) // 64", "-(-n // 64)", "n // 64 + 1", "math.ceil(n / 64)", "triton.cdiv(len(x), 64)")
        ),
        "kernel[lambda meta: (triton.cdiv(meta['n'], meta['BLOCK']),)](x, y, n)",
        f"go = kernel[{GRID},]\n    go(*(x, y), **dict(n=n, BLOCK=64))",
        f"class F:\n        def forward(self, x, y, n):\n            {LAUNCH}\n    F()(x, y, n)",
        "class F:\n        def forward(ctx, x):\n            ctx.save_for_backward(x)\n            return x\n"
        "        def backward(ctx, y):\n            (x,) = ctx.saved_tensors\n            (n,) = x.shape\n"
        f"            {LAUNCH}\n    F.apply(x)",
    ],
)
def test_a_launch_is_followed_however_it_is_written(launch):
    text = "import math\n" + edited(DOUBLE, (LAUNCH, launch))
    assert hazards(text) == []
    assert hazards(edited(text, UNMASKED_STORE)) == ["unmasked-range"]


@pytest.mark.parametrize(
    "care",
    [
        "assert x.stride(-1) == 1",
        "assert all(each.is_contiguous() for each in (x, x))",
        "for each in (x,):\n        assert each.is_contiguous()",
        "if not x.is_contiguous():\n        raise ValueError",
        "x = x.clone(memory_format=torch.contiguous_format)",
        "x = something_unknown(x)",
    ],
)
def test_a_wrapper_that_sees_to_the_layout_assumes_no_stride(care):
    assert hazards(edited(DOUBLE, ("x = x.contiguous()", care))) == []


@pytest.mark.parametrize(
    "change",
    [
        ("    return y", "    return candidate(x), candidate(x), candidate(x), candidate(x)"),
        ("n = x.numel()", "n = 9 ** 9 ** 9 ** 9 << 9 ** 99 // 0"),
        ("n = x.numel()", "n = (1, 1)" + "\n    n = (*n, *n)" * 200),
        ("    mask =", "    offsets = offsets // 2 + offsets // 3\n" * 60 + "    mask ="),
        (STORE, "; ".join(["kernel(x_ptr, y_ptr, n, BLOCK)"] * 20)),
        ("offsets < n", "offsets" + " + 1" * 400 + " < n"),
    ],
    ids=["recursion", "powers", "doubling", "shared terms", "helpers", "depth"],
)
def test_no_source_takes_long_to_read(change):
    started = time.process_time()
    hazards(edited(DOUBLE, change), WIDE)
    assert time.process_time() - started < 5


def hazards_of(path):
    target = Target(path.name, SimpleNamespace(**runpy.run_path(str(path))))
    return hazards(path.read_text(), contract.read(target, lambda _: target.named(target.module.inputs())))


@pytest.mark.parametrize(
    ("folder", "unread"),
    [("", ["int8_scaled_mm"]), ("unseen", []), ("styles", ["lora_expand", "pairwise_distance", "ray_transmittance"])],
)
def test_the_corpus_has_hazards_only_where_it_has_defects(folder, unread):
    expected = json.loads((CORPUS / folder / "expected.json").read_text())
    defective = {name for name, entry in expected.items() if entry.get("defective", True)}
    marked = {name for name in expected if hazards_of(CORPUS / folder / "targets" / f"{name}.py")}
    assert marked == defective - {*unread}
    assert not [path.stem for path in (CORPUS / folder / "fixed").glob("*.py") if hazards_of(path)]
