"""Softmax, with one row in each program."""

import torch
import triton
import triton.language as tl

DOMAIN = {"rows": range(1, 2**20 + 1), "cols": range(1, 2**14 + 1), "dtype": (torch.bfloat16, torch.float32)}
BENCH = [{"rows": 16381, "cols": 4099}]


def inputs(rows=6, cols=200, dtype=torch.bfloat16):
    return (torch.randn(rows, cols, dtype=dtype),)


def reference(x):
    return x.float().softmax(-1).to(x.dtype)


@triton.jit
def softmax_kernel(x_ptr, y_ptr, x_stride, y_stride, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    mask = cols < n_cols
    x = tl.load(x_ptr + row * x_stride + cols, mask=mask, other=float("-inf")).to(tl.float32)
    weights = tl.exp(x - tl.max(x, axis=0))
    tl.store(y_ptr + row * y_stride + cols, weights / tl.sum(weights, axis=0), mask=mask)


def candidate(x):
    if x.stride(1) != 1:
        x = x.contiguous()
    n_rows, n_cols = x.shape
    y = x.new_empty(n_rows, n_cols)
    block = triton.next_power_of_2(n_cols)
    softmax_kernel[(n_rows,)](x, y, x.stride(0), y.stride(0), n_cols, BLOCK=block, num_warps=8)
    return y
