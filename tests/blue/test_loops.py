"""Repairs to loops over blocks, each found by the search and run on the interpreter."""

import pytest

from blue.healing import Defect, target
from blue.tiles import WIDE
from targets import edited

SUMS = """
    @triton.jit
    def kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
        row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
        at = x_ptr + row * n + lanes
        acc = tl.zeros([BLOCK], tl.float32)
        for first in range(0, n, BLOCK):
            acc += tl.load(at + first, first + lanes < n, 0.0)
        tl.store(y_ptr + row, tl.sum(acc))
"""
SUM = target("x.sum(1)", SUMS, "y = x.new_zeros(m)\nkernel[(m,)](x, y, n, BLOCK=16)\nreturn y")
LOOP, LOAD = "for first in range(0, n, BLOCK):", "tl.load(at + first, first + lanes < n, 0.0)"
HALVED = edited(SUM, ("x.sum(1)", "x[:, : x.shape[1] // 2].sum(1)"), ("    at =", "    half = n // 2\n    at ="))
ATTENTION = """
    @triton.jit
    def kernel(q_ptr, k_ptr, y_ptr, m, n, BLOCK: tl.constexpr):
        rows, d = tl.program_id(0) * 16 + tl.arange(0, 16), tl.arange(0, 16)
        q = tl.load(q_ptr + rows[:, None] * 16 + d[None, :], rows[:, None] < m, 0.0)
        top, total = tl.full([16], float("-inf"), tl.float32), tl.zeros([16], tl.float32)
        for first in range(0, n, BLOCK):
            keys = first + tl.arange(0, BLOCK)
            k = tl.load(k_ptr + keys[:, None] * 16 + d[None, :], keys[:, None] < n, 0.0)
            score = {score}
            score *= 0.25
            new = tl.maximum(top, tl.max(score, 1))
            total = total * tl.exp(top - new) + tl.sum(tl.exp(score - new[:, None]), 1)
            top = new
        tl.store(y_ptr + rows, top + tl.log(total), rows < m)
"""


def attention(score):
    text = target(
        "(x @ k.T / 4).logsumexp(1)",
        ATTENTION.format(score=score),
        "y = x.new_empty(m)\nkernel[(triton.cdiv(m, 16),)](x, k, y, m, len(k), BLOCK=32)\nreturn y",
        inputs="torch.randn(m, 16), torch.randn(n, 16)",
        names="x, k",
    )
    return Defect(
        text, WIDE, [("new = ", 'score = tl.where((keys < n)[None, :], score, float("-inf"))\n        new = ')]
    )


DEFECTS = {
    "a range that counts down": Defect(
        edited(SUM, (LOOP, "for left in range(n, 0, -BLOCK):"), (LOAD, "tl.load(at)\n        at += BLOCK")),
        WIDE,
        [("load(at)", "load(at, mask=lanes < left, other=0.0)")],
    ),
    "a while loop over what is left": Defect(
        edited(
            SUM,
            (LOOP, "left = n\n    while left > 0:"),
            (LOAD, "tl.load(at)\n        at += BLOCK\n        left -= BLOCK"),
        ),
        WIDE,
        [("load(at)", "load(at, mask=lanes < left, other=0.0)")],
    ),
    "a loop that ends before its row": Defect(
        edited(HALVED, ("range(0, n,", "range(0, half,")), WIDE, [("lanes < n", "lanes < half")]
    ),
    "a count of blocks that ends before its row": Defect(
        edited(HALVED, (LOOP, "for block in range(tl.cdiv(half, BLOCK)):\n        first = block * BLOCK")),
        WIDE,
        [("lanes < n", "lanes < half")],
    ),
    "an accumulator that starts from what other programs update": Defect(
        edited(
            SUM,
            ("x.sum(1)", "x.unflatten(1, (-1, 16)).sum((0, 1))"),
            ("tl.zeros([BLOCK], tl.float32)", "tl.load(out)"),
            ("    at =", "    out = y_ptr + lanes\n    at ="),
            ("y_ptr + row, tl.sum(acc)", "out, acc"),
            ("new_zeros(m)", "new_zeros(16)"),
            ("n=20", "n=32"),
        ),
        [{}, {"m": 1}],
        [
            ("tl.load(out)", "tl.full(out.shape, 0.0, out.dtype.element_ty)"),
            ("tl.store(out, acc)", 'tl.atomic_add(out, acc, sem="relaxed")'),
        ],
    ),
    "padded keys in a softmax of dots": attention('tl.dot(q, tl.trans(k), input_precision="ieee")'),
    "padded keys in a softmax of sums": attention("tl.sum(q[:, None, :] * k[None, :, :], 2)"),
}


@pytest.mark.parametrize("name", DEFECTS)
def test_is_mended(tmp_path, name):
    DEFECTS[name].check(tmp_path)
