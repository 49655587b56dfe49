"""Each construct, once as it should be and once broken. The prover sees no run, so it is on its own."""

import subprocess
import sys
from contextlib import closing

import pytest

from aegis.coverage import REFUTED_BY
from aegis.jobs import Prove
from aegis.proofs import CLAIMS
from aegis_cli.testing import open_workshop
from aegis_sandbox.proving import prove
from targets import CORPUS, DOUBLE, ROOT, double, edited

BODY = DOUBLE[DOUBLE.index("    offsets =") : DOUBLE.index("\n\n\ndef candidate")]
LAUNCH = "    kernel[(triton.cdiv(n, 64),)](x, y, n, BLOCK=64)\n"
COPY = "tl.store(y_ptr + offsets, tl.load(x_ptr + offsets, mask=offsets < n) * 2, mask=offsets < n)"
TILE = "offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)"
GRID = "(triton.cdiv(n, 64),)"


def body(*lines):
    return BODY, "\n".join(f"    {line}" for line in lines)


def attempt(path, arch="sm_90"):
    with closing(open_workshop(path, arch)) as workshop:
        result = prove(workshop, Prove(seen=()))
    unknown = {claim: proof.reason for claim, proof in result.proofs.items() if proof.status != "proved"}
    return unknown, {outcome.primary.kind for outcome in result.outcomes if outcome.primary}


CONSTRUCTS = {
    "a single element": (
        [("range(1, 1025)", "(1, 64)")],
        ("x * 2, mask=mask", "x * 2, mask=mask & (n > 1)"),
        ("fully-written", "uninitialized"),
    ),
    "a persistent loop": (
        [
            body(
                "for tile in range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0)):",
                "    offsets = tile * BLOCK + tl.arange(0, BLOCK)",
                f"    {COPY}",
            ),
            (GRID, "(min(triton.cdiv(n, 64), 3),)"),
        ],
        ("tl.num_programs(0))", "4)"),
        ("fully-written", "uninitialized"),
    ),
    "pointers that advance": (
        [
            body(
                "lanes = tl.arange(0, BLOCK)",
                "xs, ys = x_ptr + lanes, y_ptr + lanes",
                "for left in range(n, 0, -BLOCK):",
                "    tl.store(ys, tl.load(xs, mask=lanes < left) * 2, mask=lanes < left)",
                "    xs += BLOCK",
                "    ys += BLOCK",
            ),
            (GRID, "(1,)"),
        ],
        ("xs += BLOCK", "xs += BLOCK + 1"),
        ("in-bounds", "oob-read"),
    ),
    "a branch for whole tiles": (
        [
            body(
                TILE,
                "if (tl.program_id(0) + 1) * BLOCK <= n:",
                "    tl.store(y_ptr + offsets, tl.load(x_ptr + offsets) * 2)",
                "else:",
                f"    {COPY}",
            )
        ],
        ("BLOCK <= n:", "BLOCK <= n + 1:"),
        ("in-bounds", "oob-write"),
    ),
    "a head and a tail in one vector": (
        [
            body(
                "head = 7 - n % 8",
                "whole = tl.maximum(n - head, 0) // 8 * 8",
                "lanes = tl.arange(0, 16)",
                "edge = tl.where(lanes < head, lanes, lanes + whole)",
                "tl.store(y_ptr + edge, tl.load(x_ptr + edge, mask=edge < n) * 2, mask=edge < n)",
                "cols = tl.arange(0, 1024)",
                "tl.store(y_ptr + head + cols, tl.load(x_ptr + head + cols, mask=cols < whole) * 2, mask=cols < whole)",
            ),
            (GRID, "(1,)"),
        ],
        ("tl.arange(0, 16)", "tl.arange(0, 4)"),
        ("fully-written", "uninitialized"),
    ),
    "an early return": (
        [
            body("i = tl.program_id(0)", "if i >= n:", "    return", "tl.store(y_ptr + i, tl.load(x_ptr + i) * 2)"),
            (GRID, "(n + 5,)"),
        ],
        ("i >= n", "i >= n - 1"),
        ("fully-written", "uninitialized"),
    ),
    "a tensor descriptor": (
        [
            body(
                "xs = tl.make_tensor_descriptor(x_ptr, [n], [1], [BLOCK])",
                "ys = tl.make_tensor_descriptor(y_ptr, [n], [1], [BLOCK])",
                "ys.store([tl.program_id(0) * BLOCK], xs.load([tl.program_id(0) * BLOCK]) * 2)",
            ),
            ("x.contiguous()", "x.clone()"),
        ],
        ("(y_ptr, [n]", "(y_ptr, [n + 1]"),
        ("in-bounds", "oob-write"),
    ),
    "a descriptor from the host": (
        [
            body("y_ptr.store([tl.program_id(0) * BLOCK], x_ptr.load([tl.program_id(0) * BLOCK]) * 2)"),
            (
                "import triton\n",
                "import triton\nfrom triton.tools.tensor_descriptor import TensorDescriptor as Tiles\n",
            ),
            ("(x, y, n,", "(Tiles.from_tensor(x + 0, [64]), Tiles(y, [n], [1], [64]), n,"),
        ],
        ("Tiles(y, [n]", "Tiles(y, [n + 1]"),
        ("in-bounds", "oob-write"),
    ),
    "two launches through a scratch buffer": (
        [
            (
                LAUNCH,
                "    half = torch.empty_like(x)\n"
                + LAUNCH.replace("x, y, n", "x / 2, half, n")
                + LAUNCH.replace("(x,", "(half,"),
            )
        ],
        ("half, n,", "half, n - n // 1000,"),
        ("fully-written", "uninitialized"),
    ),
    "aliased arguments": (
        [("torch.empty_like(x)", "torch.cat([x, x])"), ("(x, y, n,", "(y[n:], y, n,"), ("return y", "return y[:n]")],
        ("y[n:]", "y[n - n // 100 :]"),
        ("race-free", "race"),
    ),
    "each autotune config": (
        [
            (
                "@triton.jit",
                '@triton.autotune([triton.Config({"BLOCK": 2**p}) for p in (5, 6, 7)], key=["n"])\n@triton.jit',
            ),
            (GRID, 'lambda meta: (triton.cdiv(n, meta["BLOCK"]),)'),
            (", BLOCK=64)", ")"),
        ],
        ('n, meta["BLOCK"])', 'n, max(meta["BLOCK"], 64))'),
        ("fully-written", "uninitialized"),
    ),
    "indices that inputs draws": (
        [
            ("(torch.randn(n),)", "torch.randn(n), torch.randint(0, n, (n,))"),
            ("reference(x):\n    return x * 2", "reference(x, at):\n    return x[at] * 2"),
            ("candidate(x)", "candidate(x, at)"),
            ("y_ptr, n,", "y_ptr, at_ptr, n,"),
            ("(x, y, n,", "(x, y, at.contiguous(), n,"),
            ("tl.load(x_ptr + offsets,", "tl.load(x_ptr + tl.load(at_ptr + offsets, mask=mask),"),
        ],
        ("x_ptr + tl.load", "x_ptr + 1 + tl.load"),
        ("in-bounds", "oob-read"),
    ),
    "sizes past 32 bits": (
        [("range(1, 1025)", "range(1, 2**33)"), ("id(0)", "id(0).to(tl.int64)")],
        (".to(tl.int64)", ""),
        ("no-overflow", "index-overflow"),
    ),
    "the grid's second axis": (
        [("range(1, 1025)", "range(1, 65535 * 64 + 1)"), ("id(0)", "id(1)"), (GRID, "(1, triton.cdiv(n, 64))")],
        ("65535 * 64 + 1", "65535 * 64 + 2"),
        ("grid-limits", "crash"),
    ),
    "indices that are sorted, with a sentinel": (
        [
            (
                "    return (torch.randn(n),)",
                "    at = torch.rand(n).argsort().flip(0)\n    at[torch.rand(n) < 0.1] = -1\n    at[0] = -1\n"
                "    return torch.randn(n), at",
            ),
            ("reference(x):\n    return x * 2", "reference(x, at):\n    return x[at] * 2 * (at >= 0)"),
            ("candidate(x)", "candidate(x, at)"),
            ("y_ptr, n,", "y_ptr, at_ptr, n,"),
            ("(x, y, n,", "(x, y, at.contiguous(), n,"),
            (
                "    x = tl.load(x_ptr + offsets, mask=mask)",
                "    at = tl.load(at_ptr + offsets, mask, -1)\n    x = tl.load(x_ptr + at, at != -1, 0.0)",
            ),
        ],
        ("at != -1", "mask"),
        ("in-bounds", "oob-read"),
    ),
    "a rule across sizes": (
        [
            ("def reference", "def valid(n):\n    return n % 64 == 0\n\n\ndef reference"),
            ("x * 2, mask=mask)", "x * 2)"),
        ],
        ("n % 64 == 0", "n % 32 == 0"),
        ("in-bounds", "oob-write"),
    ),
}


@pytest.mark.parametrize(("edits", "fault", "expected"), CONSTRUCTS.values(), ids=CONSTRUCTS)
def test_is_proved_and_its_broken_twin_is_refuted(tmp_path, edits, fault, expected):
    assert attempt(double(tmp_path, *edits)) == ({}, set())
    unknown, kinds = attempt(double(tmp_path, *edits, fault))
    assert (expected[0] in unknown, expected[1] in kinds) == (True, True), (unknown, kinds)


@pytest.mark.parametrize(
    ("name", "faults"),
    [
        ("swizzled_tiles", {"fully-written": ("per_group // height", "per_group // GROUP")}),
        (
            "two_halves",
            {
                "fully-written": ("start += tl.num_programs(0)", "start += 4"),
                "in-bounds": ("start + BLOCK <= n", "start + BLOCK <= n + 1"),
            },
        ),
    ],
)
def test_a_whole_target_is_proved_and_its_broken_twins_are_refuted(tmp_path, name, faults):
    path = ROOT / "tests" / "prover" / "targets" / f"{name}.py"
    assert attempt(path) == ({}, set())
    for claim, fault in faults.items():
        (twin := tmp_path / path.name).write_text(edited(path.read_text(), fault))
        unknown, kinds = attempt(twin)
        assert claim in unknown
        assert kinds & set(REFUTED_BY[claim])


def test_a_descriptor_from_the_host_is_followed_where_it_is_lowered_to_pointers(tmp_path):
    edits, fault, _ = CONSTRUCTS["a descriptor from the host"]
    assert attempt(double(tmp_path, *edits), "sm_89") == ({}, set())
    assert "in-bounds" in attempt(double(tmp_path, *edits, fault), "sm_89")[0]


def test_true_hints_and_exact_conversions_cost_no_proof(tmp_path):
    target = double(
        tmp_path,
        body("tl.assume(n > 0)", TILE, "offsets = tl.max_contiguous(tl.multiple_of(offsets, BLOCK), BLOCK)", COPY),
        ("x_ptr + offsets,", "x_ptr + (offsets ^ 1),"),
        ("return x * 2", "return x.view(-1, 2).flip(1).flatten() * 2"),
        ("range(1, 1025)", "range(2, 2000, 2)"),
        ("import torch", "import math, torch"),
        (GRID, "(1,)"),
        ("BLOCK=64", "BLOCK=2 ** math.ceil(math.log2(float(n + 1000)))"),
    )
    assert attempt(target) == ({}, set())


CLAMPED = "x_ptr + tl.minimum(tl.maximum({}, 0), n - 1),"
LARGE = ("range(1, 1025)", "range(1, 70000)")
TUNED = '@triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], key=[])\n@triton.jit'


@pytest.mark.parametrize(
    ("edits", "claim", "reason"),
    [
        ([("    mask =", "    tl.assume(n % 64 == 0)\n    mask =")], "in-bounds", "the assumption at double.py:19"),
        ([("offsets < n", "offsets < tl.multiple_of(n + tl.program_id(1), 16)")], "in-bounds", "the hint"),
        ([("x_ptr + offsets,", "x_ptr + tl.max_contiguous(offsets % n, 64),")], "in-bounds", "the hint"),
        (
            [
                (
                    "    mask =",
                    "    tiles = tl.make_tensor_descriptor(y_ptr, [1, 1], [3, 1], [4, 4])\n"
                    "    tiles.store([0, 0], tl.zeros((4, 4), tl.float32))\n    mask =",
                )
            ],
            "in-bounds",
            "the alignment of the descriptor",
        ),
        (
            [LARGE, ("x_ptr + offsets,", "x_ptr + tl.where(offsets.to(tl.int16) < n, 0, n - 1),")],
            "no-overflow",
            "arithmetic",
        ),
        ([LARGE, ("x_ptr + offsets,", CLAMPED.format("(offsets * n / n).to(tl.int32)"))], "no-overflow", "arithmetic"),
        (
            [("= x.numel()", "= x.numel() + torch.empty_like(x[:, None].expand(-1, 2)).is_contiguous()")],
            "in-bounds",
            "may fail",
        ),
        (
            [
                ("range(1, 1025)}", 'range(1, 1025), "other": (False, True)}'),
                (
                    "64):\n    return (torch.randn(n),)",
                    "64, other=False):\n    return torch.randn(n), torch.randn(n) if other else None",
                ),
                ("reference(x):\n    return x * 2", "reference(x, b):\n    return (x if b is None else b) * 2"),
                ("(x):\n    x = x.contiguous()", "(x, b):\n    x = x.contiguous() if b is None else b"),
            ],
            "in-bounds",
            "may fail",
        ),
        (
            [
                ("@triton.jit", TUNED),
                (
                    LAUNCH,
                    "    kernel[(n,)](x, y, n)\n"
                    "    kernel[(triton.cdiv(n, kernel.best_config.kwargs['BLOCK']),)](x, y, n)\n",
                ),
            ],
            "in-bounds",
            "which config won",
        ),
    ],
)
def test_what_no_run_need_show_still_stops_a_proof(tmp_path, edits, claim, reason):
    unknown, _ = attempt(double(tmp_path, *edits))
    assert reason in unknown[claim]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("x_ptr + offsets,", "x_ptr + (offsets ^ n),"), "arith.xori at double.py:20"),
        (("x_ptr + offsets,", "(x_ptr.to(tl.int64) + 4 * offsets).to(tl.pointer_type(tl.float32)),"), "ptr_to_int"),
        (
            ("y_ptr + offsets, x", "y_ptr.to(tl.pointer_type(tl.float16)) + offsets, x"),
            "an address comes from tt.bitcast",
        ),
        (
            ("    mask =", '    tl.inline_asm_elementwise("", "=r", [], tl.int32, False, 1)\n    mask ='),
            "may touch memory",
        ),
        (("    n = x.numel()", "    n = x.unique().numel()"), "double.py:27 calls aten._unique"),
        (("    n = x.numel()", "    n = len(range(x.numel()))"), "needs a size"),
        (
            ("x * 2, m", 'tl.inline_asm_elementwise("ld.f32 $0, [$1];", "=f,r", [offsets], tl.float32, True, 1), m'),
            "may touch memory",
        ),
        (("x_ptr + offsets,", "x_ptr + offsets.to(tl.int16) % n,"), "arithmetic on under 32 bits"),
        (("    n = x.numel()", "    n = x.numel()\n    x.data = x[:1]"), "replaces a tensor's `data`"),
        (("torch.empty_like(x)", "vars(candidate).setdefault('y', torch.empty_like(x))"), "keeps a tensor"),
        (("= x.numel()", "= vars(candidate).setdefault('n', x.numel())"), "keeps a size"),
        (("= x.numel()", "= x.numel() + len(vars(candidate))\n    candidate.warm = True"), "called again"),
        (("randn(n)", "randn(n + __import__('random').choice([0] * 999 + [1]))"), "draws random numbers"),
        (("def reference", "def valid(n):\n    return n < 99 or type(n) is int\ndef reference"), "`valid` reject"),
        (("    n = x.numel()", "    n = x.numel()\n    assert n != 777"), "may refuse n=777"),
        (
            (
                LAUNCH,
                "    with __import__('contextlib').suppress(Exception):\n        n -= n == 777 and n.real - 776\n"
                + LAUNCH
                + "    y[-1] = x[-1] * 2\n",
            ),
            "does not do what it does at n=777",
        ),
    ],
)
def test_what_is_not_modelled_is_named_and_never_proved(tmp_path, edit, reason):
    unknown, _ = attempt(double(tmp_path, edit))
    assert set(CLAIMS[:4]) <= set(unknown)
    assert reason in unknown["in-bounds"]


@pytest.mark.parametrize("check", ["type(x.numel()) is int", "type(x) is torch.Tensor"])
def test_a_refusal_that_only_symbolic_sizes_cause_proves_nothing(tmp_path, check):
    unknown, _ = attempt(double(tmp_path, ("    x = x.cont", f"    assert {check}\n    x = x.cont")))
    assert set(unknown) == set(CLAIMS)


def test_a_wrapper_that_acts_otherwise_on_symbolic_sizes_proves_nothing(run, tmp_path):
    report = run("check", double(tmp_path, ("cdiv(n, 64),", "cdiv(n, 64) + (type(n) is int),"))).report
    assert (report.verdict, set(report.properties.values())) == ("clean", {"tested"})
    assert "does not do what it does at" in report.proofs["in-bounds"].reason


def test_views_and_operators_on_the_host_agree_with_torch_in_every_real_run(run, tmp_path):
    host = """    assert isinstance(x.shape[0], int) and x.is_cuda
    wide = torch.stack([x.flatten(), x.reshape(-1) + 1], 1).t()[None].expand(2, -1, -1).permute(1, 0, 2)
    first, _ = wide[0].unbind(0)
    shape, x = x.shape, torch.cat([first, first]).chunk(2)[1].to(torch.float64).view(1, -1).sum(0).float()[:]
"""
    target = double(
        tmp_path,
        ('{"n": range(1, 1025)}', '{"m": range(1, 40), "n": range(3, 300, 3)}'),
        ("inputs(n=64):\n    return (torch.randn(n),)", "inputs(m=2, n=63):\n    return (torch.randn(m, n),)"),
        ("    x = x.contiguous()\n", host),
        ("triton.cdiv(n, 64)", '__import__("math").ceil(n / 64)'),
        ("return y", "return y.view(shape)"),
    )
    report = run("check", target).report
    assert {proof.reason for proof in report.proofs.values()} == {""}


@pytest.mark.parametrize(
    ("edit", "kind"),
    [
        (("offsets < n", "offsets < n + (n * 7 % 1000003 == 444445)"), "oob-write"),
        (("cdiv(n, 64),", "cdiv(n, 64) - (n * 7 % 1000003 == 444445),"), "uninitialized"),
        (("    return y", "    return y + 1 if n * 7 % 1000003 == 444445 else y"), "wrong-result"),
    ],
)
def test_finds_a_fault_that_shows_at_one_size_in_a_million(run, tmp_path, edit, kind):
    (finding,) = run("check", double(tmp_path, ("range(1, 1025)", "range(1, 1000001)"), edit)).report.findings
    (size,) = [n for n in range(1, 1000001) if n * 7 % 1000003 == 444445]
    assert (finding.kind, finding.dims) == (kind, {"n": size})


def test_nothing_that_is_proved_of_a_mutant_fails_when_it_runs():
    seeds = [CORPUS / "fixed" / f"{name}.py" for name in ("bias_grad", "dropout_residual", "moe_token_dispatch")]
    command = [sys.executable, ROOT / "benchmarks" / "soundness.py", "--mutants", "16", "--seed", "7", *seeds]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert '"with a proof": 0' not in done.stdout


HUGE = ("range(1, 1025)}", 'range(1, 2**28)}\nLAYOUTS = ("contiguous",)\nVALUES = ("as-given",)'), ("K=64", "K=1024")
CAPPED = (GRID, "(min(triton.cdiv(n, 1024), 65535),)")


def test_a_gap_too_large_to_run_rules_out_a_clean_verdict(run, tmp_path):
    report = run("check", double(tmp_path, *HUGE, CAPPED), device="cpu").report
    assert (report.verdict, report.properties["fully-written"]) == ("inconclusive", "unknown")
    assert report.proofs["fully-written"].counterexample.dims == {"n": 65535 * 1024 + 1}
    assert "fully-written fails at n=67107841" in report.message


def test_a_gap_that_is_only_a_wrong_guess_of_the_writer_does_not(tmp_path):
    # Past the cap, each program writes a second tile, with its lanes swapped in pairs.
    swapped = body(TILE, COPY, "if n > 65535 * BLOCK:", "    offsets = (offsets ^ 1) + 65535 * BLOCK", f"    {COPY}")
    target = double(tmp_path, *HUGE, ("2**28", "2 * 65535 * 1024"), CAPPED, swapped)
    with closing(open_workshop(target)) as workshop:
        proof = prove(workshop, Prove(seen=())).proofs["fully-written"]
    assert (proof.reason, proof.counterexample) == ("the output may fail, but no run showed it", None)
