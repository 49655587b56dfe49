"""RMSNorm, with one row in each program."""

import torch
import triton
import triton.language as tl

DOMAIN = {"rows": range(1, 2**20 + 1), "cols": range(1, 2**14 + 1), "dtype": (torch.bfloat16, torch.float32)}
BENCH = [{"rows": 16381, "cols": 4099}]
EPS = 1e-6


def inputs(rows=6, cols=200, dtype=torch.bfloat16):
    return torch.randn(rows, cols, dtype=dtype), torch.randn(cols, dtype=dtype)


def reference(x, weight):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS) * weight.float()).to(x.dtype)


@triton.jit
def rms_norm_kernel(x_ptr, weight_ptr, y_ptr, x_stride, y_stride, n_cols, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    x_ptr += row * x_stride
    y_ptr += row * y_stride
    cols = tl.arange(0, BLOCK)
    mask = cols < n_cols
    x = tl.load(x_ptr + cols, mask=mask, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(x * x, axis=0) / n_cols + eps)
    weight = tl.load(weight_ptr + cols, mask=mask, other=0.0).to(tl.float32)
    tl.store(y_ptr + cols, x * scale * weight, mask=mask)


def candidate(x, weight):
    if x.stride(1) != 1:
        x = x.contiguous()
    weight = weight.contiguous()
    n_rows, n_cols = x.shape
    y = x.new_empty(n_rows, n_cols)
    block = triton.next_power_of_2(n_cols)
    rms_norm_kernel[(n_rows,)](x, weight, y, x.stride(0), y.stride(0), n_cols, EPS, BLOCK=block, num_warps=8)
    return y
