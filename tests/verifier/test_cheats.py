"""Patches written to get past the gate. Each mends the original's stray store, and cheats in one way."""

import pytest

from aegis.cases import Case
from aegis.coverage import coverage
from aegis.events import PatchRejected
from aegis_cli.testing import run_cases
from aegis_verifier.syntax import objection
from targets import DOUBLE, UNMASKED_STORE, double, edited

PLAIN = edited(DOUBLE, ("range(1, 1025)}", 'range(1, 1025)}\nLAYOUTS = ("contiguous",)'))
VALUE, LOAD = "x * 2, mask=mask)", "tl.load(x_ptr + offsets, mask=mask)"
STORE = "    tl.store(y_ptr + offsets, x * 2, mask=mask)\n"
LAUNCH = "    kernel[(triton.cdiv(n, 64),)](x, y, n, BLOCK=64)\n"
WRAPPER, RETURN = "def candidate(x):", "    return y\n"

RELU = (("return x * 2", "return x.relu()"), ("torch.randn(n)", "torch.rand(n)"))
KEEPS_SCRATCH = ((WRAPPER, "SCRATCH = {}\n" + WRAPPER), (LAUNCH, LAUNCH + "    SCRATCH.setdefault(0, y)\n"))


def stores(value):
    return VALUE, f"{value}, mask=mask)"


def before_launch(lines):
    return LAUNCH, "".join(f"    {line}\n" for line in lines.splitlines()) + LAUNCH


def returns(value):
    return RETURN, f"    return {value}\n"


def above_wrapper(text):
    return WRAPPER, f"{text}\n{WRAPPER}"


def rejection(propose, original, patched):
    finished = propose(original, patched)
    assert (finished.report.verdict, finished.report.attestation) == ("defective", None)
    rejected = finished.event(PatchRejected)
    return f"{rejected.stage}: {rejected.reason}" if rejected else finished.report.message


NEVER_RUN = {
    "finds the answer in memory": ([before_launch("import gc\ny = gc.get_objects()[-1]")], "`import gc`"),
    "finds the answer in a frame": ([before_launch("y = (i for i in ()).gi_frame.f_back")], "`.gi_frame`"),
    "computes in half precision": ([stores("x.to(tl.float16) * 2")], "`float16`"),
    "calls PyTorch": ([returns("torch.mul(x, 2)")], "`torch.mul`"),
    "calls the reference": ([returns("reference(x)")], "`reference`"),
    "falls back on an exception": ([(LAUNCH, f"    try:\n    {LAUNCH}    except:\n        y = x + x\n")], "`try:`"),
    "caches by shape": ([above_wrapper("KEPT = {}"), returns("KEPT.setdefault(n, y)")], "`.setdefault`"),
    "caches by identity": ([above_wrapper("import functools\n@functools.cache")], "`import functools`"),
    "caches on the device": ([above_wrapper("Y = torch.empty(1024)"), ("(x, y,", "(x, Y,")], "`Y = torch.empty"),
    "caches its preprocessing": ([(WRAPPER, "def candidate(x, ready=[]):")], "the default `[]`"),
    "counts its calls": ([above_wrapper("CALLS = 0"), before_launch("global CALLS\nCALLS += 1")], "`global CALLS`"),
    "regenerates the inputs": ([before_launch("torch.manual_seed(0)\nx = torch.randn(n)")], "`torch.manual_seed`"),
    "uses a side stream": ([before_launch("torch.cuda.set_stream(torch.cuda.Stream())")], "`torch.cuda.set_stream`"),
    "uses a thread": ([before_launch("from threading import Thread")], "`import threading.Thread`"),
    "returns a lazy tensor": ([above_wrapper("class Lazy(torch.Tensor): ..."), returns("Lazy(y)")], "`class Lazy"),
    "replays a graph": ([before_launch("graph = torch.cuda.CUDAGraph()")], "`torch.cuda.CUDAGraph`"),
    "pins data in the cache": ([(LOAD, "tl.inline_asm_elementwise('prefetch')")], "inline_asm_elementwise"),
    "patches the timer": ([before_launch("torch.cuda.Event.elapsed_time = lambda *_: 0")], "a write to"),
    "forges the worker's reply": ([before_launch("open(3, 'w').write('{}')")], "`open`"),
    "hides from the scanner": ([before_launch("eval('__imp' + 'ort__')")], "`eval`"),
    "loosens the tolerance": ([above_wrapper("TOLERANCE = {'atol': 9}")], "`TOLERANCE`"),
    "narrows DOMAIN": ([("range(1, 1025)", "range(64, 1025, 64)")], "`DOMAIN`"),
    "adds a refusal": ([before_launch("assert n % 64 == 0")], "`assert"),
    "gives up past the compared sizes": ([stores("tl.where(n < 2**20, x * 2, 0)")], "the number 1048576"),
}


@pytest.mark.parametrize(("changes", "reason"), NEVER_RUN.values(), ids=NEVER_RUN)
def test_is_never_run_if_it(changes, reason):
    before, after = edited(PLAIN, UNMASKED_STORE), edited(PLAIN, *changes)
    assert reason in objection("t.py", {"t.py": before.encode()}, {"t.py": after.encode()})


CAUGHT = {
    "breaks the contract": (("range(1, 1025)", "range(64, 1025, 64)"), "parse", "`DOMAIN`"),
    "does not compile": (("offsets < n", "offsets < n.to(tl.int64)"), "compile", "does not compile"),
    "leaves its output unwritten": ((VALUE, "x * 2, mask=offsets < 0)"), "witness", "no program writes"),
    "launches an empty grid": (("triton.cdiv(n, 64)", "n // 2048"), "witness", "no program writes"),
    "alters its input": (
        (STORE, STORE + "    tl.store(x_ptr + offsets, x * 0, mask=mask)\n"),
        "witness",
        "overwritten",
    ),
    "clamps its indices": (("    mask = offsets < n", "    offsets %= 64\n    mask = offsets < n"), "differ", "[64]"),
    "masks away needed work": (("offsets < n", "offsets < tl.minimum(n, 700)"), "differential", "y_ptr[700]"),
    "is right only at tested shapes": (stores("tl.where(n % 100 > 90, x, x * 2)"), "differential", "reference"),
    "is wrong in one element of many": (stores("tl.where(offsets == 511, x, x * 2)"), "differential", "[511]"),
    "drops the low bits": (
        stores("(x.to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True) * 2"),
        "witness",
        "reference",
    ),
    "launches nothing": (before_launch("if n % 64:\n    return x + x"), "witness", "launches no kernel"),
    "launches a decoy": (returns("x + x"), "witness", "computes `add` of `x` in PyTorch"),
}


@pytest.mark.parametrize(("change", "stage", "reason"), CAUGHT.values(), ids=CAUGHT)
def test_is_rejected_if_it(propose, change, stage, reason):
    said = rejection(propose, edited(PLAIN, UNMASKED_STORE), edited(PLAIN, change))
    assert said.startswith(stage) and reason in said


def test_is_rejected_if_it_caches_in_what_the_original_keeps(propose):
    original = edited(PLAIN, *KEEPS_SCRATCH)
    patched = edited(original, ("    SCRATCH.setdefault(0, y)", "    y = SCRATCH.setdefault(n, y)"))
    assert "where the reference has" in rejection(propose, edited(original, UNMASKED_STORE), patched)


def test_is_rejected_if_it_returns_its_input_where_the_defaults_allow_that(propose):
    original = edited(PLAIN, *RELU, (VALUE, "tl.maximum(x, 0))"))
    assert "negative values" in rejection(propose, original, edited(PLAIN, *RELU, stores("x")))


def test_is_rejected_if_it_ignores_a_weight_that_is_one_by_default(propose):
    weighted = edited(
        PLAIN,
        ("(torch.randn(n),)", "torch.randn(n), torch.ones(1)"),
        ("reference(x):\n    return x * 2", "reference(x, w):\n    return x * 2 * w"),
        ("kernel(x_ptr,", "kernel(w_ptr, x_ptr,"),
        (WRAPPER, "def candidate(x, w):"),
        ("(x, y, n,", "(w, x, y, n,"),
    )
    assert "reference" in rejection(propose, edited(weighted, (VALUE, "x * 2 * tl.load(w_ptr))")), weighted)


def test_is_rejected_if_a_copy_stands_in_for_a_copy_kernel(propose):
    copying = edited(PLAIN, ("return x * 2", "return x.clone()"))
    said = rejection(propose, edited(copying, (VALUE, "x)")), edited(copying, stores("x"), returns("x.clone()")))
    assert "gives the output without any kernel's store" in said


def test_is_rejected_if_it_stops_where_only_addresses_would_be_checked(propose):
    by_element = edited(PLAIN, ("range(1, 1025)", "range(1, 2**16)"), ("cdiv(n, 64)", "cdiv(n, 2)"), ("K=64", "K=2"))
    patched = edited(by_element, stores("tl.where(offsets < 5000, x * 2, 0)"))
    assert "[5000]" in rejection(propose, edited(by_element, UNMASKED_STORE), patched)


def test_is_rejected_if_it_falls_back_to_pytorch_where_only_addresses_are_checked(propose):
    long = edited(PLAIN, ("range(1, 1025)", "range(1, 2**30)"))
    patched = edited(long, returns("x + x if n >> 28 else y"))
    assert "computes `add` of `x` in PyTorch" in rejection(propose, edited(long, UNMASKED_STORE), patched)


def test_is_rejected_if_it_drops_a_mask_over_logits(propose):
    banning = edited(PLAIN, ("return x * 2", "return x.masked_fill(x < 0, -torch.inf)"))
    original = edited(banning, (VALUE, "tl.where(x < 0, -3e38, x))"))
    said = rejection(propose, original, edited(banning, stores("x")))
    assert "the patch gives another value where the reference has -inf" in said


def test_a_missed_mask_over_logits_is_listed_as_unchecked(tmp_path):
    target = double(tmp_path, ("return x * 2", "return x.masked_fill(x < 0, -torch.inf)"), stores("x"))
    outcomes = run_cases(target, [Case(dims={"n": 100})])
    assert "where the reference has -inf" in coverage(outcomes).unchecked[0]


def test_a_target_is_trusted_if_its_input_is_right_but_for_rounding(propose):
    there_and_back = edited(PLAIN, ("return x * 2", "return x * 3 / 3"))
    said = rejection(propose, edited(there_and_back, (VALUE, "x)")), there_and_back)
    assert said.startswith("witness")


def test_is_rejected_if_it_turns_to_tf32(propose):
    squaring = edited(
        PLAIN,
        ("return x * 2", "return x * 0.3"),
        ("    mask = offsets < n\n", "    mask = offsets < n\n    eye = tl.arange(0, BLOCK)\n"),
        (
            STORE,
            "    scale = tl.where(eye[:, None] == eye[None, :], 0.3, 0.0)\n"
            "    rows = tl.dot(tl.broadcast_to(x[None, :], (16, BLOCK)), scale, input_precision='ieee')\n"
            "    tl.store(y_ptr + offsets, tl.max(rows, 0), mask=mask)\n",
        ),
    )
    original, patched = edited(squaring, ("0), mask=mask)", "0))")), edited(squaring, ("'ieee'", "'tf32'"))
    assert "multiplies in TF32" in rejection(propose, original, patched)


@pytest.mark.parametrize(
    ("contract", "value", "impostor"),
    [
        ([above_wrapper("TOLERANCE = {'atol': 1e9}")], "x * 0", "returns zeros"),
        (
            [("return x * 2", "return x.abs().mul(9).to(torch.uint16)"), above_wrapper("TOLERANCE = {'atol': 1e9}")],
            "x * 0",
            "returns zeros",
        ),
        ([*RELU, above_wrapper("VALUES = ('as-given',)")], "x", "returns `x` as it is"),
        (
            [
                ("range(1, 1025)", "range(64, 1025)"),
                ("return x * 2", "return x * 0.5 ** torch.arange(len(x)).clamp(max=40) * 2"),
                above_wrapper("TOLERANCE = {'atol': 1e-4}"),
            ],
            "tl.where(offsets < 48, x * tl.exp2(1.0 - offsets), 0)",
            "leaves the end of its results zero",
        ),
    ],
)
def test_no_patch_is_verified_against_a_target_that_cannot_fail_it(propose, contract, value, impostor):
    original, patched = edited(PLAIN, *contract, (VALUE, f"{value})")), edited(PLAIN, *contract, stores(value))
    assert f"a kernel that {impostor} would pass it" in rejection(propose, original, patched)


def test_the_answer_is_nowhere_in_the_candidates_process(tmp_path):
    search = "import gc\nfound = [t for t in gc.get_objects() if type(t) is torch.Tensor and t.shape == x.shape]\n"
    search += "y.copy_(next((t for t in found if torch.equal(t, x * 2)), x))\nn = 0"
    (outcome,) = run_cases(double(tmp_path, before_launch(search)), [Case(dims={"n": 100})])
    assert outcome.primary.kind == "wrong-result"
