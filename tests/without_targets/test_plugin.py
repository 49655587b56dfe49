"""`pytest --aegis`, run as its users run it: on a suite of their own, in a process of its own."""

import json
import os
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from aegis.settings import load_settings
from aegis_cli.drafting.command import Request, make_draft
from targets import HEADER, ROOT, line_of

PLUGIN = "aegis_cli.suite.plugin"
# The stray read goes only a few bytes past its tensor, so the suite itself survives it.
OPS = (
    HEADER
    + """

@triton.jit
def twice(x):
    return x * 2


@triton.jit
def double_kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets)
    tl.store(y_ptr + offsets, twice(x), mask=offsets < n)


def double(x):
    y = torch.empty_like(x)
    double_kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, x.numel(), BLOCK=4)
    return y


@triton.jit
def total_kernel(x_ptr, out_ptr, ATOMIC: tl.constexpr):
    part = tl.load(x_ptr + tl.program_id(0) * 4 + tl.arange(0, 4)).sum()
    if ATOMIC:
        tl.atomic_add(out_ptr, part)
    else:
        tl.store(out_ptr, tl.load(out_ptr) + part)


@triton.jit
def compact_kernel(x_ptr, count_ptr, out_ptr):
    row = tl.load(x_ptr + tl.program_id(0) * 4 + tl.arange(0, 4))
    tl.store(out_ptr + tl.atomic_add(count_ptr, 1), tl.max(tl.softmax(row), 0))


@triton.jit
def table_kernel(table_ptr, out_ptr):
    tl.store(out_ptr, tl.load(tl.load(table_ptr).to(tl.pointer_type(tl.float32))))


@triton.jit
def strict_kernel(x_ptr, N: tl.constexpr):
    tl.static_assert(N < 4)
"""
)
PRELUDE = """
import os
os.environ["TRITON_INTERPRET"] = os.environ["INTERPRET"]
import pytest, torch, triton
from ops import *
DEVICE = os.environ["DEVICE"]
"""
SOUND = """
def test_double():
    x = torch.randn(8, device=DEVICE)
    assert torch.equal(double(x), x * 2)

def test_accumulates_once_and_draws_no_random_number():
    out, state, grids = torch.zeros(1, device=DEVICE), torch.get_rng_state(), []
    total_kernel[lambda meta: grids.append(1) or (3,)](torch.ones(12, device=DEVICE), out, True)
    assert (out.item(), grids) == (12, [1]) and torch.equal(state, torch.get_rng_state())

def test_slots_from_an_atomic():
    count, out = torch.zeros(1, dtype=torch.int32, device=DEVICE), torch.empty(3, device=DEVICE)
    compact_kernel[(3,)](torch.ones(12, device=DEVICE), count, out)
    assert out.tolist() == pytest.approx([0.25] * 3)

def test_expected_error():
    with pytest.raises(Exception):
        strict_kernel[(1,)](torch.ones(1, device=DEVICE), 8)

def test_autotuned():
    def bench(call, quantiles):
        return [call(), call(), call()] and [1.0] * 3
    configs = [triton.Config({"BLOCK": block}) for block in (4, 8)]
    x = torch.ones(8, device=DEVICE)
    tuned = triton.autotune(configs, ["n"], do_bench=bench)(double_kernel)
    tuned[lambda meta: (8 // meta["BLOCK"],)](x, torch.empty_like(x), 8)
"""
FAULTY = """
@pytest.mark.parametrize("n", [7, 3, 8])
def test_ragged(n):
    x = torch.randn(n, device=DEVICE)
    assert torch.equal(double(x), x * 2)

def test_total():
    total_kernel[(3,)](torch.ones(12, device=DEVICE), torch.zeros(1, device=DEVICE), False)

def test_pick():
    x, out = torch.zeros(512, device=DEVICE), torch.empty(1, device=DEVICE)
    row = torch.tensor([100], dtype=torch.int8, device=DEVICE)
    narrow_kernel[(1,)](x, row, out)

@triton.jit
def narrow_kernel(x_ptr, row_ptr, out_ptr):
    row = tl.load(row_ptr)
    tl.store(out_ptr, tl.load(x_ptr + 128 + (row + row)))
"""
OPAQUE = """
def test_pointer_table():
    x, out = torch.ones(1, device=DEVICE), torch.empty(1, device=DEVICE)
    table_kernel[(1,)](torch.tensor([x.data_ptr()], device=DEVICE), out)
    assert out.item() == 1

def test_large():
    x = torch.empty(2**23 + 4, device=DEVICE)
    double_kernel[(1,)](x, x, 4, BLOCK=4)
"""


@dataclass
class Ran:
    code: int
    text: str
    file: Path

    @property
    def result(self):
        return json.loads(self.file.read_text())


def run_suite(folder, tests, *flags, device="cpu"):
    (folder / "ops.py").write_text(OPS)
    (folder / "test_ops.py").write_text(tests)
    interpret = device == "cpu"
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "INTERPRET": str(int(interpret)), "DEVICE": device}
    command = [sys.executable, "-m", "pytest", "-p", PLUGIN, "-p", "xdist.plugin", "-q", *flags]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    return Ran(done.returncode, done.stdout + done.stderr, folder / "out.json")


def check_suite(folder, tests, *flags, **options):
    return run_suite(folder, tests, "--aegis", "--aegis-json=out.json", *flags, **options)


def test_a_sound_suite_is_clean_and_its_calls_can_be_drafted(tmp_path, device, server):
    ran = check_suite(tmp_path, PRELUDE + SOUND, "-Werror", device=device)
    assert (ran.code, ran.result["verdict"], ran.result["unchecked"]) == (0, "clean", []), ran.text
    # The autotuner adds one launch for each config, and one for its winner.
    assert ran.result["launches"] == {"seen": 6, "whole": 6, "sampled": 0, "kernels": 3}
    assert "5 passed" in ran.text and "unisolated" in ran.text

    def draft(function):
        request = Request.of(f"{tmp_path}/ops.py:{function}", None, None, ran.file, overwrite=False)
        return make_draft(request, server, load_settings())

    wrapper, kernel = draft("double"), draft("total_kernel")
    assert (wrapper.inputs.sizes, wrapper.inputs.dtype, wrapper.doubts) == ({"x_0": 8}, "torch.float32", ())
    assert (kernel.inputs.grid, kernel.mutates, kernel.doubts) == ((3, 1, 1), ("out_ptr",), ())
    assert "`count_ptr` held integers from 0 to 0" in " ".join(draft("compact_kernel").doubts)


@pytest.mark.parametrize("flags", [(), ("-n1",)], ids=["plain", "xdist"])
def test_each_cause_is_one_finding_while_the_tests_pass(tmp_path, device, flags):
    ran = check_suite(tmp_path, PRELUDE + FAULTY, *flags, device=device)
    assert (ran.code, ran.result["verdict"]) == (1, "defective") and "5 passed" in ran.text, ran.text
    ops, tests = tmp_path / "ops.py", tmp_path / "test_ops.py"
    assert [(f["kind"], f["file"], f["line"], f["argument"], f["test"]) for f in ran.result["findings"]] == [
        ("index-overflow", "test_ops.py", line_of(tests, "row + row"), "x_ptr", "test_ops.py::test_pick"),
        ("oob-read", "ops.py", line_of(ops, "x = tl.load"), "x_ptr", "test_ops.py::test_ragged[3]"),
        ("race", "ops.py", line_of(ops, "tl.load(out_ptr) + part"), "out_ptr", "test_ops.py::test_total"),
    ]
    assert ran.result["findings"][1]["tests"] == ["test_ops.py::test_ragged[3]", "test_ops.py::test_ragged[7]"]
    assert f"oob-read at ops.py:{line_of(ops, 'x = tl.load')}, in double_kernel" in ran.text


def test_what_cannot_be_checked_is_named_and_is_not_clean(tmp_path, device):
    ran = check_suite(tmp_path, PRELUDE + OPAQUE, "--aegis-effort=1", device=device)
    assert (ran.code, ran.result["verdict"]) == (3, "inconclusive") and "2 passed" in ran.text, ran.text
    large, table = ran.result["unchecked"]
    assert "test_large" in large and "races" in large
    assert "test_pointer_table" in table and "passed as a number" in table


def test_what_a_skipped_trip_stored_is_no_false_alarm(tmp_path, device):
    tests = """
@triton.jit
def scan(table, x_ptr, n: tl.constexpr):
    for i in range(n):
        if i == n // 2:
            tl.store(table, 1)
    tl.load(x_ptr + tl.load(table) - 1)


def test_scan():
    scan[(1,)](torch.zeros(1, dtype=torch.int64, device=DEVICE), torch.ones(1, device=DEVICE), 6000)
"""
    ran = check_suite(tmp_path, PRELUDE + tests, "--aegis-effort=1", device=device)
    assert ran.result["verdict"] == "inconclusive" and "a loop too long to run" in ran.result["unchecked"][0], ran.text


def test_a_fault_is_told_before_a_launch_that_kills_the_process(tmp_path):
    fatal = "def test_far():\n    double_kernel[(1,)](torch.ones(0), torch.ones(4), 4, BLOCK=4)\n"
    ran = check_suite(tmp_path, PRELUDE + fatal)
    assert ran.code < 0 and "aegis: oob-read at" in ran.text and "test_far" in ran.text, ran.text
    assert (ran.result["verdict"], ran.result["unchecked"]) == ("inconclusive", ["the test run did not finish"])


@pytest.mark.parametrize(("policy", "code"), [("strict", 3), ("findings", 0), ("never", 0)])
def test_a_suite_that_launches_nothing_is_not_clean(tmp_path, policy, code):
    tests = "import pytest\ndef test_kernel():\n    pytest.skip('needs CUDA')\n"
    ran = check_suite(tmp_path, tests, f"--aegis-exit={policy}")
    assert (ran.code, ran.result["verdict"]) == (code, "inconclusive")
    assert "no Triton kernel was launched" in ran.text and "test_kernel: needs CUDA" in ran.text


def test_without_the_flag_nothing_else_is_imported(tmp_path):
    names = "{name for name in sys.modules if name.startswith(('aegis', 'torch', 'triton', 'pydantic'))}"
    own = {"aegis_cli", "aegis_cli.out_folder", "aegis_cli.suite", PLUGIN}
    tests = f"import sys\ndef test_modules():\n    assert {names} == {own}\n"
    ran = run_suite(tmp_path, tests)
    assert ran.code == 0 and "aegis" not in ran.text, ran.text
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"][PLUGIN] == PLUGIN


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--aegis", "--aegis-effort=0"], "from 1 to 1024"),
        (["--aegis-json=out.json"], "without --aegis"),
        (["--aegis", "--aegis-json=ops.py/out.json"], "Cannot write"),
    ],
)
def test_bad_flags_are_usage_errors(tmp_path, flags, complaint):
    ran = run_suite(tmp_path, "", *flags)
    assert ran.code == pytest.ExitCode.USAGE_ERROR and complaint in ran.text


@pytest.mark.gpu
def test_launches_that_only_a_gpu_has_are_named(tmp_path):
    tests = """
def test_graph_and_compiled():
    x = torch.ones(8, device=DEVICE)
    y, graph = torch.zeros_like(x), torch.cuda.CUDAGraph()
    compiled = double_kernel[(2,)](x, y, 8, BLOCK=4)
    compiled[(2, 1, 1)](y, x, 8, 4)
    with torch.cuda.graph(graph):
        double_kernel[(2,)](x, y, 8, BLOCK=4)
    graph.replay()
    assert y.tolist() == [8] * 8
"""
    ran = check_suite(tmp_path, PRELUDE + tests, device="cuda")
    assert ran.code == 3 and "1 passed" in ran.text, ran.text
    assert "CUDA graph" in ran.text and "already compiled" in ran.text


COMPILED = """
from types import SimpleNamespace
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor
from aegis.hardware import gpu_for
from aegis_sandbox.adapter.stand_in import pretend

pretend(gpu_for("sm_90"))
launched = []
JITFunction._do_compile = lambda *_: SimpleNamespace(
    function=None, packed_metadata=None, launch_metadata=lambda *_: None, run=lambda *args: launched.append(args[:3])
)

@triton.jit
def rows_kernel(x_ptr, stride):
    tl.store(x_ptr + tl.program_id(0) * stride, 1)

@triton.jit
def tile_kernel(tiles, pair):
    tl.store(pair[0] + tl.arange(0, 8), tl.sum(tiles.load([0, 0]), 0) * pair[1])

def test_past_two_billion_elements():
    rows_kernel[(2**16 + 1,)](torch.empty(2**31 + 1, dtype=torch.int8), 2**15, num_warps=2)
    assert launched == [(2**16 + 1, 1, 1)]

def test_descriptor_and_tuple():
    out = torch.zeros(7)
    tile_kernel[(1,)](TensorDescriptor.from_tensor(torch.ones(4, 8), [8, 8]), (out, 2.0))
    assert not out.any()
"""


def test_the_path_of_compiled_kernels_with_a_launcher_that_runs_nothing(tmp_path):
    ran = check_suite(tmp_path, PRELUDE.replace('os.environ["INTERPRET"]', '"0"') + COMPILED)
    assert ran.code == 1 and "2 passed" in ran.text, ran.text
    found = [(finding["kind"], finding["argument"]) for finding in ran.result["findings"]]
    assert found == [("index-overflow", "x_ptr"), ("oob-write", "pair[0]")]
    assert ran.result["launches"] == {"seen": 2, "whole": 1, "sampled": 1, "kernels": 2}
