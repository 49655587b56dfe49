"""A grouped swizzle that takes its row from the program's id, into an output that keeps its input's strides."""

import torch
import triton
import triton.language as tl

DOMAIN = {"m": range(1, 4097), "n": range(1, 4097)}


def inputs(m=40, n=24):
    return (torch.randn(m, n),)


def reference(x):
    return x * 2


@triton.jit
def kernel(x_ptr, y_ptr, m, n, x_row, x_col, y_row, y_col, TILE: tl.constexpr, GROUP: tl.constexpr):
    pid = tl.program_id(0)
    per_group = GROUP * tl.cdiv(n, TILE)
    first = pid // per_group * GROUP
    height = min(tl.cdiv(m, TILE) - first, GROUP)
    rows = (first + pid % height) * TILE + tl.arange(0, TILE)[:, None]
    cols = (pid % per_group // height) * TILE + tl.arange(0, TILE)[None, :]
    mask = (rows < m) & (cols < n)
    x = tl.load(x_ptr + rows * x_row + cols * x_col, mask=mask)
    tl.store(y_ptr + rows * y_row + cols * y_col, x * 2, mask=mask)


def candidate(x):
    (m, n), y = x.shape, torch.empty_like(x)
    kernel[(triton.cdiv(m, 16) * triton.cdiv(n, 16),)](x, y, m, n, *x.stride(), *y.stride(), TILE=16, GROUP=8)
    return y
