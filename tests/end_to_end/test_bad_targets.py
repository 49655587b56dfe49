"""A target that cannot be checked gets a sentence and exit 2 or 3. It is never clean, and never defective."""

import socket

import pytest

from aegis.events import Recalled
from aegis.log import latest
from targets import HEADER, SMALL, double

INPUTS, CANDIDATE = "    return (torch.randn(n),)", "    x = x.contiguous()"
SPIN = "while True: pass"
HOG = "hoard = bytearray(2**36)"
SEGFAULT = "import ctypes; ctypes.string_at(0)"


def at_import(code):
    return ("DOMAIN =", f"{code}\nDOMAIN =")


def before(line, code):
    return (line, f"    {code}\n{line}")


BAD = {
    "no reference": (("def reference", "def refrence"), 2, "has no `reference`"),
    "a misspelt option": (at_import("GRADS = ('x',)"), 2, "Rename it GRAD"),
    "a relative import": (at_import("from . import ops"), 2, "import by the full name"),
    "reference launches": (("return x * 2", "return candidate(x)"), 3, "`reference` launches a Triton kernel"),
    "no DOMAIN": (("DOMAIN =", "DOMAINS ="), 2, "has no `DOMAIN`"),
    "empty DOMAIN": (('{"n": range(1, 1025)}', "{}"), 2, "DOMAIN is empty"),
    "empty range": (("range(1, 1025)", "range(5, 1)"), 2, "DOMAIN['n'] is empty"),
    "a number for a range": (("range(1, 1025)", "1024"), 2, "must be a range or a tuple"),
    "a stray dimension": (('"n":', '"m":'), 2, "must name the parameters of `inputs`"),
    "an unknown layout": (at_import("LAYOUTS = ('strided',)"), 2, "The choices are: contiguous"),
    "an unknown argument": (at_import("MUTATES = ('z',)"), 2, "MUTATES names 'z'"),
    "a bad tolerance": (at_import("TOLERANCE = 0.1"), 2, "TOLERANCE must look like"),
    "BENCH outside DOMAIN": (at_import("BENCH = [{'n': 0}]"), 2, "not in DOMAIN"),
    "a missing package": (at_import("import nowhere"), 2, "No module named 'nowhere'"),
    "exit at import": (at_import("raise SystemExit(0)"), 2, "SystemExit: 0. A target is imported"),
    "inputs raises": (before(INPUTS, "raise ValueError('no data')"), 2, "double.py:9, in inputs: ValueError: no data"),
    "inputs raises sometimes": (before(INPUTS, "1 / (n - 65)"), 3, "n=65: double.py:9, in inputs: ZeroDivisionError"),
    "reference raises": (("return x * 2", "return x.nope"), 3, "in reference: AttributeError"),
    "reference returns nothing": (("return x * 2", "return None"), 3, "nothing to compare"),
    "reference is never finite": (("return x * 2", "return x * torch.nan"), 3, "no result was compared"),
    "candidate always raises": (before(CANDIDATE, "x.nope"), 3, "even on the default inputs"),
    "candidate refuses a size": (before(CANDIDATE, "assert len(x) % 2 == 0"), 3, "refused inside DOMAIN, such as n=1"),
    "no kernel": (before(CANDIDATE, "return x + x"), 3, "launches no Triton kernel"),
    "nothing is valid": (at_import("def valid(n): return False"), 3, "`valid` allows no point"),
    "a useless tolerance": (at_import("TOLERANCE = {'atol': 1e9}"), 3, "zeros would pass"),
    "a hog at import": (at_import(HOG), 3, "out of memory"),
    "a hog in candidate": (before(CANDIDATE, HOG), 3, "out of memory"),
    "a hog in reference": (before("    return x * 2", f"if len(x) != 64: {HOG}"), 3, "out of memory"),
    "a full GPU": (before(CANDIDATE, "raise RuntimeError('CUDA out of memory')"), 3, "the GPU ran out of memory"),
    "a message that is not Unicode": (before(INPUTS, r"raise ValueError('a\udc80b')"), 2, "ValueError: a?b"),
    "a crash at import": (at_import(SEGFAULT), 3, "SIGSEGV (exit 139)"),
    "a crash in candidate": (before(CANDIDATE, SEGFAULT), 3, "SIGSEGV (exit 139)"),
    "a quiet exit": (before(CANDIDATE, "import os; os._exit(0)"), 3, "ended the process with exit 0"),
    "a flood of output": (before(CANDIDATE, "while True: print('x' * 2**20)"), 3, "printed more than the limit"),
}


@pytest.mark.parametrize("name", BAD)
def test_says_what_is_wrong(run, tmp_path, name):
    change, code, message = BAD[name]
    report = run("heal", double(tmp_path, change), device="cpu").report
    assert (report.verdict, report.exit_code) == ("inconclusive", code)
    assert message in report.message
    assert report.unchecked


@pytest.mark.parametrize("change", [at_import(SPIN), before(INPUTS, SPIN), before(CANDIDATE, SPIN)])
def test_an_endless_loop_is_stopped(run, tmp_path, monkeypatch, change):
    monkeypatch.setenv("AEGIS_STEP_SECONDS", "2")
    report = run("check", double(tmp_path, change), device="cpu").report
    assert (report.verdict, report.exit_code) == ("inconclusive", 3)
    assert "endless loop" in report.message


def test_a_module_of_kernels_is_pointed_to_init(run, tmp_path):
    (tmp_path / "ops.py").write_text(HEADER)
    assert "aegis init" in run("check", tmp_path / "ops.py", device="cpu").report.message


def test_a_candidate_that_returns_nothing_is_told_so(run, tmp_path):
    (finding,) = run("check", double(tmp_path, SMALL, ("    return y\n", "")), device="cpu").report.findings
    assert "`candidate` gives nothing" in finding.message


def test_a_backward_pass_that_never_ran_is_listed_as_unchecked(run, tmp_path):
    # The name is close to an option's, and is let be since the file reads it.
    wrapped = "VALUE = 2\nclass Double(torch.autograd.Function):\n    forward = staticmethod(lambda _, x: launch(x))\n"
    wrapped += "candidate = lambda x: Double.apply(x) * VALUE / 2\ndef launch(x):"
    target = double(tmp_path, ("range(1, 1025)", "(64,)"), ("def candidate(x):", wrapped))
    report = run("check", target, device="cpu").report
    assert report.verdict == "clean"
    assert ["GRAD" in note for note in report.unchecked] == [True]


def test_a_budget_that_runs_out_is_never_clean(run, tmp_path):
    slow = before(CANDIDATE, "import time; time.sleep(0.5)")
    report = run("check", double(tmp_path, slow), device="cpu", budget_seconds=3).report
    assert (report.verdict, report.exit_code) == ("inconclusive", 3)
    assert "--budget" in report.message


def test_a_target_reaches_neither_the_network_nor_the_signing_key(run, tmp_path, aegis_home):
    assert run("check", double(tmp_path), device="cpu").report.verdict == "clean"
    key = next(aegis_home.rglob("signing-key.pem"))
    assert "FileNotFoundError" in run("check", double(tmp_path, at_import(f"open({str(key)!r})"))).report.message
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()})"
        assert "Error" in run("check", double(tmp_path, at_import(connect))).report.message


def test_an_input_that_broke_a_target_is_tried_again_after_an_edit(run, tmp_path):
    rare = ("x * 2, mask", "tl.where(n == 777, x, x * 2), mask")
    # Nothing points at 777 in the second version, so only memory can find it.
    hidden = ("x * 2, mask", "tl.where(n * n == 603729, x, x * 2), mask")
    assert run("check", double(tmp_path, hidden), device="cpu").report.verdict == "clean"
    assert run("check", double(tmp_path, rare), device="cpu").report.verdict == "defective"
    again = run("check", double(tmp_path, hidden), device="cpu")
    assert [case.dims for case in latest(again.records, Recalled).cases] == [{"n": 777}]
    assert again.report.findings[0].dims == {"n": 777}
