import pytest

from aegis_verifier.syntax import objection
from targets import CORPUS, DOUBLE, edited

ORIGINAL = edited(DOUBLE, ("DOMAIN =", "BASE = 1\nFACTOR = BASE + 1\nDOMAIN ="), ("return x * 2", "return x * FACTOR"))
LAUNCH = "    n = x.numel()\n"
MASK = "    mask = offsets < n\n"


def objection_to(*changes):
    return objection("t.py", {"t.py": ORIGINAL.encode()}, {"t.py": edited(ORIGINAL, *changes).encode()})


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (("range(1, 1025)", "range(64, 1025, 64)"), "`DOMAIN`"),
        (("torch.randn(n)", "torch.zeros(n)"), "`inputs`"),
        (("x * FACTOR", "x * 3"), "`reference`"),
        (("BASE = 1", "BASE = 2"), "`BASE`"),
        (("def inputs", "TOLERANCE = {'atol': 9}\ndef inputs"), "`TOLERANCE`"),
        (("def inputs", "def valid(n): return n % 64 == 0\ndef inputs"), "`valid`"),
        (("def inputs", "DOMAIN.clear()\ndef inputs"), "`DOMAIN`"),
        ((LAUNCH, LAUNCH + "    assert n % 64 == 0\n"), "`assert n % 64 == 0`"),
        ((LAUNCH, LAUNCH + "    return reference(x)\n"), "`reference`"),
        ((LAUNCH, LAUNCH + "    return torch.add(x, x)\n"), "`torch.add`"),
        ((LAUNCH, LAUNCH + "    import os\n"), "`import os`"),
        ((LAUNCH, LAUNCH + "    exec('')\n"), "`exec`"),
        ((LAUNCH, LAUNCH + "    x.__class__\n"), "`.__class__`"),
        ((LAUNCH, LAUNCH + "    tl.store = tl.load\n"), "a write to `tl.store`"),
        ((LAUNCH, LAUNCH + "    (\n"), "syntax error"),
        ((LAUNCH, LAUNCH), "changes nothing"),
        ((LAUNCH, LAUNCH + "    nonlocal x\n"), "`nonlocal x`"),
        ((LAUNCH, LAUNCH + "    torch.randn(n)\n"), "`torch.randn`"),  # Only the contract uses it.
        ((LAUNCH, LAUNCH + "    torch.load('answers')\n"), "`torch.load`"),
        ((LAUNCH, LAUNCH + "    t = torch\n"), "`torch`"),
        ((LAUNCH, LAUNCH + "    x.exp()\n"), "`.exp`"),
        ((LAUNCH, LAUNCH + "    [0 for open in ()], open('f')\n"), "`open`"),
        (("def candidate(x)", "KEPT = []\ndef candidate(x)"), "`KEPT = []`"),
        (("def candidate(x)", "KEPT = torch.zeros(9)\ndef candidate(x)"), "`KEPT = torch.zeros(9)`"),
        (("def candidate(x)", "def candidate(x, kept=[])"), "the default `[]`"),
        ((MASK, MASK + "    tl.static_assert(BLOCK < 9)\n"), "`triton.language.static_assert`"),
        ((MASK, MASK + "    mask.handle\n"), "`.handle`"),
        (("offsets < n", "offsets < tl.minimum(n, (1 << 31) - 1)"), "the number 2147483647"),
        (("offsets < n", "(offsets < n) & (n < 1e6)"), "the number 1000000"),
        ((LAUNCH, LAUNCH + "    match ():\n        case tuple(__class__=c): pass\n"), "`match ():`"),
        ((LAUNCH, LAUNCH + "    import torch as tl\n"), "a second meaning for `tl`"),
        ((LAUNCH, LAUNCH + "    from torch import load\n"), "`import torch.load`"),
        (("@triton.jit", "from triton.language.extra.libdevice import *\n@triton.jit"), "libdevice.*`"),
        ((LAUNCH, LAUNCH + "    x[n] = 0\n"), "a write to `x[n]`"),
        ((LAUNCH, LAUNCH + "    kernel[:] = 0\n"), "a write to `kernel[:]`"),
    ],
)
def test_refuses(change, reason):
    assert reason in objection_to(change)


@pytest.mark.parametrize(
    "change",
    [
        ("tl.program_id(0)", "tl.cast(tl.program_id(0), tl.int64)"),
        ("    mask = offsets < n\n", "    inside = offsets < n\n    mask = inside & (offsets >= 0)\n"),
        ("torch.empty_like", "torch.zeros_like"),
        ("x_ptr + offsets, mask=mask", "x_ptr + offsets, mask=mask, other=2**31 - 1"),
        ("@triton.jit", "LOG2E = tl.constexpr(1.44)\n@triton.jit\ndef soft(x): return tl.exp2(x * LOG2E)\n@triton.jit"),
        ("@triton.jit", "from triton.language.extra import libdevice\ndef f(x): return libdevice.tanh(x)\n@triton.jit"),
        ("    return y", "    return torch.zeros((2, n), dtype=torch.float32, device=x.device).sum(0).to(x.dtype)"),
        ("BLOCK=64)", "BLOCK=64)  # DOMAIN stays as it is"),
        ("@triton.jit", "from triton.language.extra.libdevice import tanh\ndef f(x): return tanh(x)\n@triton.jit"),
        ("@triton.jit", "LOWEST = tl.constexpr(float('-inf'))\n@triton.jit"),
        ("@triton.jit", "import math\nLOG2E = math.log2(math.e)\n@triton.jit"),
        ("@triton.jit", "def rows(x: torch.Tensor): return x.flatten(0, -2).transpose(0, 1)\n@triton.jit"),
        ("BLOCK: tl.constexpr", "BLOCK: tl.constexpr, WIDE: tl.constexpr = tl.float32"),
        (MASK, MASK + "    top = tl.max(tl.where(mask, offsets, -(2**31)))\n"),
        (MASK, MASK + "    top = tl.minimum(offsets, 3e38)\n"),
        ("torch.empty_like(x)", "torch.full_like(x, torch.finfo(x.dtype).min)"),
        ("torch.empty_like(x)", "torch.full_like(x, 2**31 - 1)"),
        ("    return y", "    y[n:] = 0\n    x[...] = y\n    return y"),
        ("import torch\n", '"""Doubles, at any length."""\nimport torch\n'),
    ],
)
def test_allows(change):
    assert objection_to(change) is None


def objection_between(before, *changes):
    return objection("t.py", {"t.py": before.encode()}, {"t.py": edited(before, *changes).encode()})


def test_a_wide_sum_may_be_rounded_as_it_is_stored_and_no_sooner():
    original = edited(DOUBLE, ("empty_like(x)", "empty_like(x)\n    narrow = tl.float16"))
    assert objection_between(original, ("x * 2, mask", "(x * 2).to(tl.float16), mask")) is None
    assert "`float16`" in objection_between(original, ("x * 2, mask", "x.to(tl.float16) * 2, mask"))


FUNCTION = f"""{DOUBLE}
class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return candidate(x)

    @staticmethod
    def backward(context, dy):
        return candidate(dy)
"""


@pytest.mark.parametrize(
    ("saved", "reason"),
    [
        ("ctx.length = len(x)", None),
        ("pass", "`.length`"),
        ("ctx.length = ctx.__class__ = 0", "a write to `ctx.__class__`"),
        ("ctx = kernel; ctx.length = len(x)", "a write to `ctx.length`"),
    ],
)
def test_a_size_may_travel_to_the_backward_pass_in_the_context(saved, reason):
    changes = ("return candidate(x)", f"{saved}; return candidate(x)"), ("(dy)\n", "(dy[: context.length])\n")
    said = objection_between(FUNCTION, *changes)
    assert reason in said if reason else said is None


@pytest.mark.parametrize(
    "trial",
    [
        "x = torch.ones(3)\ntorch.testing.assert_close(candidate(x), reference(x))",
        "print(candidate(*inputs()))",
        "if __name__ == '__main__':\n    torch.backends.cuda.matmul.allow_tf32 = False\n    candidate(*inputs())",
    ],
)
def test_a_file_that_tries_its_kernel_can_be_patched(trial):
    assert objection_between(f"{DOUBLE}{trial}\n", ("offsets < n", "n > offsets")) is None


def test_the_contract_is_followed_into_local_modules():
    before = {"t.py": b"from ops import SCALE as S\ndef reference(x): return x * S\n", "ops.py": b"SCALE = 2\nB = 1\n"}
    assert "`SCALE` in ops.py" in objection("t.py", before, before | {"ops.py": b"SCALE = 3\nB = 1\n"})
    assert objection("t.py", before, before | {"ops.py": b"SCALE = 2\nB = 2\n"}) is None


def test_the_contract_is_followed_through_a_file_that_the_patch_leaves_alone():
    before = {
        "t.py": b"import ops\ndef reference(x): return ops.scaled(x)\n",
        "ops.py": b"from numbers_ import SCALE\ndef scaled(x): return x * SCALE\n",
        "numbers_.py": b"SCALE = 2\n",
    }
    assert "`SCALE` in numbers_.py" in objection("t.py", before, before | {"numbers_.py": b"SCALE = 3\n"})


def test_a_wrapper_may_share_its_name_with_a_function_or_a_local_of_the_contract():
    text = "import torch\ndef reference(x):\n    kernel = 3\n    return torch.softmax(x, kernel)\n"
    text += "def kernel(): return 1\ndef softmax(x): return 1\n"
    assert objection("t.py", {"t.py": text.encode()}, {"t.py": text.replace("return 1", "return 2").encode()}) is None


@pytest.mark.parametrize("fixed", sorted(CORPUS.glob("**/fixed/*.py")), ids=lambda path: path.stem)
def test_allows_every_known_fix(fixed):
    original = fixed.parent.with_name("targets") / fixed.name
    assert objection("t.py", {"t.py": original.read_bytes()}, {"t.py": fixed.read_bytes()}) is None
