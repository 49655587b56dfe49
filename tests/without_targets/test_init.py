"""`aegis init`. Drafts from a captured launch are tested with the plugin that captures it."""

import json
import subprocess
import sys

import pytest

from aegis.errors import BadInput
from aegis.settings import load_settings
from aegis_cli.drafting.command import Request, init, make_draft
from aegis_cli.drafting.guesses import named_shapes
from targets import HEADER

OPS = (
    HEADER
    + """

@triton.jit
def scale_kernel(x_ptr, w_ptr, y_ptr, cols, alpha, BLOCK: tl.constexpr):
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    at, mask = tl.program_id(0) * cols + col, col < cols
    tl.store(y_ptr + at, tl.load(x_ptr + at, mask=mask) * tl.load(w_ptr + col, mask=mask) * alpha, mask=mask)


def scale(x, weight, *, alpha: float, out=None):
    assert x.is_cuda
    M, N = x.shape
    y = x.new_empty(M, N) if out is None else out
    scale_kernel[(M, triton.cdiv(N, 1024))](x.contiguous(), weight.contiguous(), y, N, alpha, BLOCK=1024)
    return y


def plain(x, weight, *, alpha):
    return x * weight * alpha


def in_place(x, v):
    assert v.shape == x.shape[1:]
    scale(x, v, alpha=2.0, out=x)


def lookup(x, indices):
    return scale(x[indices], x[0], alpha=1.0)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        return scale(x, weight, alpha=1.0)
"""
)


@pytest.fixture
def request_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg" / "__init__.py").write_text("")
    (tmp_path / "pkg" / "ops.py").write_text(OPS)
    return lambda name, reference=None, out=None, report=None: Request.of(name, out, reference, report, overwrite=False)


def test_a_draft_is_not_clean_until_it_has_a_reference(request_for, server, run):
    request = request_for("pkg.ops:scale")
    init(request, server, load_settings(), as_json=False)
    text = request.out.read_text()
    assert "torch.randn(M, N, dtype=dtype),  # x" in text and "torch.randn(N, dtype=dtype),  # weight" in text
    report = run("check", request.out).report
    assert report.verdict == "inconclusive" and "write `reference`" in report.message


def test_the_command_imports_nothing_outside_the_sandbox_and_its_draft_checks(request_for, tmp_path, run):
    marker = tmp_path / "imported"
    (tmp_path / "pkg" / "__init__.py").write_text(f"try:\n    open({str(marker)!r}, 'w')\nexcept OSError:\n    pass\n")
    command = [sys.executable, "-m", "aegis_cli", "init", "pkg/ops.py:scale", "--reference", "pkg.ops:plain", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["target"] == "scale_target.py" and not marker.exists()
    draft = tmp_path / "scale_target.py"
    draft.write_text(draft.read_text().replace("4097", "70"))
    assert run("check", draft).report.verdict == "clean"


def test_a_package_under_src_is_found_without_being_installed(request_for, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "pkg").rename(tmp_path / "src" / "pkg")
    assert request_for("pkg.ops:scale").out.as_posix() == "src/scale_target.py"


def test_trials_settle_shapes_and_find_what_is_written(request_for, server):
    draft = make_draft(request_for("pkg.ops:in_place"), server, load_settings())
    assert draft.inputs.arguments[1].value == "torch.randn(cols, dtype=dtype)"
    assert (draft.mutates, draft.doubts) == (("x",), ())


def test_an_autograd_function_is_drafted_from_its_forward(request_for, server):
    draft = make_draft(request_for("pkg.ops:Scale.apply"), server, load_settings())
    assert "return Scale.apply(x, weight)" in draft.text() and not draft.doubts


@pytest.mark.parametrize(("function", "doubt"), [("lookup", "seems to hold integers"), ("plain", "no Triton kernel")])
def test_inputs_in_doubt_refuse_to_run(request_for, server, run, function, doubt):
    request = request_for(f"pkg.ops:{function}")
    init(request, server, load_settings(), as_json=False)
    assert doubt in request.out.read_text()
    report = run("check", request.out).report
    assert (report.exit_code, report.findings) == (2, ()) and "confirm these inputs" in report.message


@pytest.mark.parametrize(
    ("function", "reference", "complaint"),
    [
        ("pkg.ops:scale", "pkg.ops:scale", "must be plain PyTorch"),
        ("pkg.ops:scale_kernel", None, "is a kernel"),
        ("pkg.ops:Scale", None, "is a class"),
        ("pkg.ops:absent", None, "cannot import name 'absent'"),
        ("absent:scale", None, "No module named 'absent'"),
        ("pkg.ops", None, "MODULE:FUNCTION"),
        ("absent.py:scale", None, "not a file"),
    ],
)
def test_rejects_what_cannot_be_drafted(request_for, server, function, reference, complaint):
    with pytest.raises(BadInput, match=complaint):
        make_draft(request_for(function, reference), server, load_settings())


def test_rejects_bad_files(request_for, tmp_path):
    report = tmp_path / "report.json"
    with pytest.raises(BadInput, match="exists"):
        request_for("pkg.ops:scale", out=tmp_path / "pkg" / "ops.py")
    for text, complaint in (("[]", "was not written by"), ('{"verdict": "clean"}', "has no call of pkg.ops:scale")):
        report.write_text(text)
        with pytest.raises(BadInput, match=complaint):
            request_for("pkg.ops:scale", report=report)


def test_sizes_that_are_asserted_equal_are_one():
    source = "def f(a, b):\n    assert a.shape[1] == b.shape[0]\n    M, K = a.shape\n    _, N = b.size()\n"
    assert named_shapes(source) == {"a": ("M", "K"), "b": ("K", "N")}
