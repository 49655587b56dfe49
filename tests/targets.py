"""Writing small targets in tests."""

from pathlib import Path
from textwrap import dedent, indent

import pytest

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT / "tests" / "corpus"
EXAMPLES = ROOT / "kernels" / "examples"

HEADER = "import torch\nimport triton\nimport triton.language as tl\n"

# A correct target. Tests make their own from it, by replacing a part.
DOUBLE = (
    HEADER
    + """
DOMAIN = {"n": range(1, 1025)}


def inputs(n=64):
    return (torch.randn(n),)


def reference(x):
    return x * 2


@triton.jit
def kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask)
    tl.store(y_ptr + offsets, x * 2, mask=mask)


def candidate(x):
    x = x.contiguous()
    y = torch.empty_like(x)
    n = x.numel()
    kernel[(triton.cdiv(n, 64),)](x, y, n, BLOCK=64)
    return y
"""
)
UNMASKED_STORE = ("x * 2, mask=mask)", "x * 2)")
SMALL = ("range(1, 1025)}", 'range(1, 129)}\nLAYOUTS = ("contiguous",)\nVALUES = ("as-given",)')


def slow(*values, **options):
    return pytest.param(*values, marks=pytest.mark.thorough, **options)


def edited(text, *replacements):
    for old, new in replacements:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


def double(folder, *replacements, name="double.py"):
    path = folder / name
    path.write_text(edited(DOUBLE, *replacements))
    return path


def probe(folder, body, *, reference, x="torch.zeros(1)", out="torch.zeros(1)", grid=1, scalar="0", helpers=""):
    """A target with one fixed input `x`, and a kernel `(x_ptr, out_ptr, s)` whose body is given."""
    path = folder / "probe.py"
    path.write_text(
        f"""{HEADER}from triton.language.extra import libdevice
DOMAIN = {{"n": (1,)}}
TOLERANCE = {{"atol": 0, "rtol": 1e-6}}
nan, inf = float("nan"), float("inf")
def inputs(n=1):
    return ({x},)
def reference(x):
    return torch.as_tensor({reference}).to(({out}).dtype).reshape(({out}).shape)
{dedent(helpers)}
@triton.jit
def kernel(x_ptr, out_ptr, s):
{indent(dedent(body).strip(), "    ")}
def candidate(x):
    out = ({out}).to(x.device)
    kernel[({grid},)](x, out, {scalar})
    return out
"""
    )
    return path


def line_of(path, text):
    (number,) = [n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line]
    return number
