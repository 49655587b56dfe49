"""Honest patches, and the evidence that comes with them."""

import pytest

from aegis.events import PatchVerified
from aegis.inspection import Inspection
from aegis_verifier.diffs import diffs
from targets import DOUBLE, HEADER, SMALL, UNMASKED_STORE, edited, line_of

COLUMN_SUM = (
    HEADER
    + """
DOMAIN = {"rows": range(1, 9), "cols": range(1, 65)}
LAYOUTS = ("contiguous",)

def inputs(rows=4, cols=64):
    return (torch.randn(cols, rows),)

def reference(x):
    return x.mean(1)

@triton.jit
def kernel(x_ptr, y_ptr, rows, cols):
    row, col = tl.program_id(0), tl.arange(0, 64)
    x = tl.load(x_ptr + col * rows + row, mask=col < cols)
    tl.store(y_ptr + col, tl.load(y_ptr + col, mask=col < cols) + x, mask=col < cols)

def candidate(x):
    cols, rows = x.shape
    y = torch.zeros(cols, device=x.device)
    kernel[(rows,)](x, y, rows, cols)
    return y / rows
"""
)


def inspection_of(finished):
    assert finished.report.verdict == "healed", finished.report.message
    return Inspection.model_validate_json(finished.blob(finished.event(PatchVerified).inspection))


def test_accepts_a_copy_kernels_mask_on_500_fresh_cases(propose, device):
    copying = edited(
        DOUBLE, ("return x * 2", "return x.clone()"), ("n=64", "n=1024"), ("K=64", "K=512"), ("64)", "512)")
    )
    finished = propose(edited(copying, ("x * 2, mask=mask)", "x)")), edited(copying, ("x * 2,", "x,")))
    inspection = inspection_of(finished)
    assert finished.event(PatchVerified).fresh_cases >= 500
    assert (finished.report.benchmark is None) == (device == "cpu")

    (before,), (after,) = inspection.before.kernels, inspection.after.kernels
    assert [build.arch for build in after.builds] == ["sm_89", "sm_90a", "sm_100"]
    for old, new in zip(before.builds, after.builds, strict=True):
        assert f".target {new.arch}" in new.ptx and "aegis-source" not in new.ptx
        assert (old.instructions.predicated, new.instructions.predicated) == (1, 2)
        assert (new.instructions.loads, new.instructions.stores, new.spill_bytes) == ({128: 1}, {128: 1}, 0)
        assert 4 < new.registers < 64
    assert (after.traffic.loaded_bytes, after.traffic.distinct_bytes, after.uncoalesced) == (4096, 8192, ())
    assert {roofline.bound for roofline in after.roofline} == {"memory"}


def test_accepts_a_second_buffer_that_the_wrapper_adds_up(propose, tmp_path):
    patched = edited(
        COLUMN_SUM,
        ("y_ptr + col, tl.load(y_ptr + col, mask=col < cols) + x,", "y_ptr + row * cols + col, x,"),
        ("torch.zeros(cols,", "torch.empty(rows, cols,"),
        ("y / rows", "y.sum(0) / rows"),
    )
    (kernel,) = inspection_of(propose(COLUMN_SUM, patched)).after.kernels
    (scatter,) = kernel.uncoalesced  # A warp's 32 floats lie 16 bytes apart.
    assert (scatter.site.line, scatter.sectors, scatter.needed) == (line_of(tmp_path / "t.py", "x = tl.load"), 16, 4)


@pytest.mark.parametrize(
    ("change", "edits"),
    [
        (UNMASKED_STORE, [("Expr.value.keywords", "mask=mask", None)]),
        (("offsets < n", "offsets <= n"), [("Assign.value", "offsets < n", "offsets <= n")]),
        (
            ("tl.program_id(0)", "tl.program_id(0).to(tl.int64)"),
            [("Assign.value.left.left", "tl.program_id(0)", "tl.program_id(0).to(tl.int64)")],
        ),
        (
            ("    mask = offsets < n", "    last = n - 1\n    mask = offsets < last"),
            [("Assign", None, "last = n - 1"), ("Assign.value.comparators", "n", "last")],
        ),
        (("    return y", "    return y  # a comment"), []),
    ],
)
def test_a_diff_names_the_smallest_subtrees(change, edits):
    before, after = (text.replace("\n", "\r\n").encode() for text in (DOUBLE, edited(DOUBLE, change)))
    (diff,) = diffs({"t.py": before}, {"t.py": after})
    assert [(edit.path, edit.before, edit.after) for edit in diff.edits] == edits
    assert change[1].splitlines()[-1] in "".join(row.after[1] for row in diff.rows if row.changed and row.after)


PRODUCT = (
    HEADER
    + """
DOMAIN = {"k": range(1, 41)}
LAYOUTS, VALUES = ("contiguous",), ("as-given",)

def inputs(k=32):
    return (torch.randn(k, 16),)

def reference(x):
    return x.T @ x / 3

@triton.jit
def kernel(x_ptr, y_ptr, k):
    i, row = tl.arange(0, 16), tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]
    x = tl.load(x_ptr + row * 16 + i, mask=row < k, other=0)
    tl.atomic_add(y_ptr + i[:, None] * 16 + i, tl.dot(tl.trans(x), x))

def candidate(x):
    y = torch.zeros(16, 16, device=x.device)
    kernel[(len(x) // 16,)](x, y, len(x))
    return y / 3
"""
)


def test_accepts_what_the_original_does_wherever_its_fault_lets_it(propose):
    """Under one block, the original neither multiplies in TF32 nor has a kernel's result to divide."""
    inspection_of(propose(PRODUCT, edited(PRODUCT, ("len(x) // 16", "triton.cdiv(len(x), 16)"))))


def test_accepts_a_return_before_a_launch_that_has_nothing_to_do(propose):
    empty = edited(DOUBLE, SMALL, ("range(1, 129)", "range(129)"))
    patched = edited(empty, ("    kernel[", "    if n == 0:\n        return y\n    kernel["))
    inspection_of(propose(edited(empty, UNMASKED_STORE), patched))


def test_a_file_that_is_not_text_and_never_imported_stops_no_heal(run, tmp_path):
    (tmp_path / "ops").mkdir()
    (tmp_path / "ops/__init__.py").write_text("")
    (tmp_path / "ops/old.py").write_bytes(b"kernel = 'caf\xe9'\n")
    (tmp_path / "t.py").write_text("import ops\n" + edited(DOUBLE, SMALL, UNMASKED_STORE))
    report = run("heal", tmp_path / "t.py").report
    assert report.verdict == "healed", report.message
