"""Repairs to arithmetic, each found by the search and run on the interpreter."""

import pytest

from blue.healing import Defect, target
from targets import edited

LARGE = [{"values": "large"}, {}, {"values": "negative"}, {"values": "large", "n": 1}]
LONG = [{**case, "n": 150} for case in LARGE] + LARGE[-1:]
HALF = {"dtype": "torch.float16"}
ROW = """
    @triton.jit
    def kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
        row, cols = tl.program_id(0), tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * n + cols, mask=cols < n, other={other})
        {body}
"""
LOOP = """
    @triton.jit
    def kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
        row = tl.program_id(0)
        {start}
        for first in range(0, n, BLOCK):
            cols = first + tl.arange(0, BLOCK)
            x = tl.load(x_ptr + row * n + cols, mask=cols < n, other={other})
            {step}
        {end}
"""
EACH = "y = torch.empty_like(x)\nkernel[(m,)](x, y, n, BLOCK=32)\nreturn y"
ONE = "y = x.new_empty(m)\nkernel[(m,)](x, y, n, BLOCK=32)\nreturn y"
LOWEST = 'float("-inf")'


def each(reference, *lines, other="0.0"):
    body = "\n        ".join([*lines, "tl.store(y_ptr + row * n + cols, y, mask=cols < n)"])
    return target(reference, ROW.format(other=other, body=body), EACH)


def one(reference, value, other="0.0"):
    return target(reference, ROW.format(other=other, body=f"tl.store(y_ptr + row, {value})"), ONE)


def looped(reference, start, step, value, other="0.0"):
    end = f"tl.store(y_ptr + row, {value})" if value else ""
    return target(reference, LOOP.format(start=start, step=step, end=end, other=other), ONE)


DEFECTS = {
    "tanh from two exponentials": Defect(
        each("x.tanh()", "up = tl.exp(x)", "down = tl.exp(-x)", "y = (up - down) / (up + down)"),
        LARGE,
        [
            ("    up = tl.exp(x)\n    down = tl.exp(-x)\n", ""),
            ("(up - down) / (up + down)", "2.0 * tl.sigmoid(2.0 * x) - 1.0"),
        ],
    ),
    "a sigmoid among other factors": Defect(
        each("x * (1.702 * x).sigmoid()", "e = tl.exp2(1.702 * x * 1.44269504)", "y = x * e / (1 + e)"),
        LARGE,
        [("    e = tl.exp2(1.702 * x * 1.44269504)\n", ""), ("e / (1 + e)", "tl.sigmoid(1.702 * x)")],
    ),
    "softplus": Defect(
        each("torch.nn.functional.softplus(x)", "y = tl.log(1 + tl.exp(x))"),
        LARGE,
        [("tl.log(1 + tl.exp(x))", "tl.where(x > 20, x, tl.log(1 + tl.exp(x)))")],
    ),
    "the logarithm of one less a sigmoid": Defect(
        each("torch.nn.functional.logsigmoid(-x)", "y = tl.log(1 - tl.sigmoid(x))"),
        LARGE,
        [("tl.log(1 - tl.sigmoid(x))", "-(tl.maximum(x, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(x))))")],
    ),
    "a tanh of a softplus": Defect(
        each(
            "torch.nn.functional.mish(x)", "s = tl.log(1 + tl.exp(x))", "e = tl.exp(2 * s)", "y = x * (e - 1) / (e + 1)"
        ),
        LARGE,
        [("    e = tl.exp(2 * s)\n", ""), ("(e - 1) / (e + 1)", "(2.0 * tl.sigmoid(2.0 * s) - 1.0)")],
    ),
    "a ratio of no known form": Defect(
        each("x.sigmoid() * (1 + x * (-x).sigmoid())", "e = tl.exp(-x)", "y = (1 + e + x * e) / ((1 + e) * (1 + e))"),
        LARGE,
        [("exp(-x)", "exp(tl.where(-x > 40.0, 40.0, -x))")],
    ),
    "an infinity times a condition": Defect(
        each("torch.nn.functional.elu(x)", "y = tl.maximum(x, 0.0) + (tl.exp(x) - 1) * (x < 0)"),
        LARGE,
        [("(tl.exp(x) - 1) * (x < 0)", "tl.where(x < 0, tl.exp(x) - 1, 0.0)")],
    ),
    "softmax": Defect(
        each("x.softmax(1)", "e = tl.exp(x)", "y = e / tl.sum(e, 0)", other=LOWEST),
        LARGE,
        [("exp(x)", "exp(x - tl.max(x, axis=0))")],
    ),
    "logaddexp": Defect(
        each("torch.logaddexp(x, x / 2 + 1)", "z = x / 2 + 1", "y = tl.log(tl.exp(x) + tl.exp(z))"),
        LARGE,
        [
            ("y = tl.log", "peak = tl.maximum(x, z)\n    y = peak + tl.log"),
            ("tl.exp(x) + tl.exp(z)", "tl.exp(x - peak) + tl.exp(z - peak)"),
        ],
    ),
    "logsumexp in a loop": Defect(
        looped("x.logsumexp(1)", "total = 0.0", "total += tl.sum(tl.exp(x))", "tl.log(total)", LOWEST),
        LONG,
        [
            ("    for first", f"    peak = {LOWEST}\n    for first"),
            (
                "total += tl.sum(tl.exp(x))",
                "previous = peak\n        peak = tl.maximum(peak, tl.max(x))\n"
                "        total *= tl.exp(previous - peak)\n        total += tl.sum(tl.exp(x - peak))",
            ),
            ("tl.log(total)", "peak + tl.log(total)"),
        ],
    ),
    "an accumulator in the input's type": Defect(
        looped(
            "x.float().mean(1).to(x.dtype)",
            "acc = tl.zeros([BLOCK], x_ptr.dtype.element_ty)",
            "acc += x",
            "tl.sum(acc) / n",
        ).replace("randn", "rand"),
        [{**HALF, "n": 300, "values": "large"}, HALF, {}],
        [("x_ptr.dtype.element_ty", "tl.float32")],
    ),
    "a name for a narrow type": Defect(
        looped(
            "x.float().norm(dim=1).to(x.dtype)",
            "kind = x_ptr.dtype.element_ty\n        acc = tl.zeros([BLOCK], kind)",
            "acc += x.to(kind) * x.to(kind)",
            "tl.sqrt(tl.sum(acc.to(tl.float32)))",
        ),
        [{**HALF, "values": "large"}, HALF, {}],
        [("x_ptr.dtype.element_ty", "tl.float32")],
    ),
    "padding that a difference spoils": Defect(
        looped(
            "(x - x[:, :16].sum(1, True)).square().sum(1)",
            "acc, mid = tl.zeros([BLOCK], tl.float32), tl.sum(tl.load(x_ptr + row * n + tl.arange(0, 16)))",
            "off = x - mid\n            acc = tl.fma(off, off, acc)",
            "tl.sum(acc)",
        ),
        [{"n": 150}, {}],
        [("x - mid", "tl.where(cols < n, x - mid, 0.0)")],
    ),
    "squares in half precision": Defect(
        one("x.float().norm(dim=1).to(x.dtype)", "tl.sqrt(tl.sum(x * x).to(tl.float32))"),
        [{**HALF, "values": "large"}, HALF, {}],
        [("other=0.0)", "other=0.0).to(tl.float32)")],
    ),
    "a running maximum that starts at zero": Defect(
        looped("x.amax(1)", "top = tl.zeros([BLOCK], tl.float32)", "top = tl.maximum(top, x)", "tl.max(top)", LOWEST),
        [{"values": "negative"}, {"n": 150}],
        [("zeros([BLOCK]", f"full([BLOCK], {LOWEST}")],
    ),
    "a mean over the block": Defect(one("x.mean(1)", "tl.sum(x) / BLOCK"), [{}, {"n": 32}], [("/ BLOCK", "/ n")]),
    "only the last block counts": Defect(
        looped("x.sum(1)", "total = 0.0", "total = tl.sum(x)", "total"),
        [{"n": 150}, {}],
        [("total = tl", "total += tl")],
    ),
    "each block's sum goes to the next element": Defect(
        looped("x.sum(1)", "y_ptr += row", "tl.store(y_ptr, tl.sum(x))\n            y_ptr += 1", ""),
        [{"n": 150}, {}],
        [
            ("    for first", "    total = 0.0\n    for first"),
            ("tl.store(y_ptr, tl.sum(x))\n        y_ptr += 1", "total += tl.sum(x)\n        tl.store(y_ptr, total)"),
        ],
    ),
    "padding and an overflow together": Defect(
        one("torch.nn.functional.softplus(x).sum(1)", "tl.sum(tl.log(1 + tl.exp(x)))"),
        [{"values": "large"}, {}, {"n": 32, "values": "large"}],
        [("tl.log(1 + tl.exp(x))", "tl.where(cols < n, tl.where(x > 20, x, tl.log(1 + tl.exp(x))), 0.0)")],
    ),
    "padding from a block pointer": Defect(
        edited(
            one("x.amax(1)", "tl.max(x)"),
            ("row, cols = tl.program_id(0), tl.arange(0, BLOCK)", "row = tl.program_id(0)"),
            (
                "x_ptr + row * n + cols, mask=cols < n, other=0.0",
                "tl.make_block_ptr(x_ptr + row * n, (n,), (1,), (0,), (BLOCK,), (0,)), "
                'boundary_check=(0,), padding_option="zero"',
            ),
        ),
        [{"values": "negative"}, {}],
        [("tl.max(x)", f"tl.max(tl.where(tl.arange(0, BLOCK) < n, x, {LOWEST}))")],
    ),
}


@pytest.mark.parametrize("name", DEFECTS)
def test_is_mended(tmp_path, name):
    DEFECTS[name].check(tmp_path)
