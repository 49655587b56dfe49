"""LayerNorm, with one row in each program."""

import torch
import triton
import triton.language as tl

DOMAIN = {"rows": range(1, 2**20 + 1), "cols": range(1, 2**14 + 1), "dtype": (torch.bfloat16, torch.float32)}
BENCH = [{"rows": 16381, "cols": 4099}]
EPS = 1e-5


def inputs(rows=6, cols=200, dtype=torch.bfloat16):
    return torch.randn(rows, cols, dtype=dtype), torch.randn(cols, dtype=dtype), torch.randn(cols, dtype=dtype)


def reference(x, weight, bias):
    return torch.nn.functional.layer_norm(x.float(), weight.shape, weight.float(), bias.float(), EPS).to(x.dtype)


@triton.jit
def layer_norm_kernel(x_ptr, weight_ptr, bias_ptr, y_ptr, n_cols, eps, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * n_cols
    cols = tl.arange(0, BLOCK)
    mask = cols < n_cols
    x = tl.load(x_ptr + start + cols, mask=mask, other=0.0).to(tl.float32)
    mean = tl.sum(x, axis=0) / n_cols
    centred = tl.where(mask, x - mean, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, axis=0) / n_cols + eps)
    weight = tl.load(weight_ptr + cols, mask=mask, other=0.0).to(tl.float32)
    bias = tl.load(bias_ptr + cols, mask=mask, other=0.0).to(tl.float32)
    tl.store(y_ptr + start + cols, centred * scale * weight + bias, mask=mask)


def candidate(x, weight, bias):
    x, weight, bias = x.contiguous(), weight.contiguous(), bias.contiguous()
    n_rows, n_cols = x.shape
    y = torch.empty_like(x)
    block = triton.next_power_of_2(n_cols)
    layer_norm_kernel[(n_rows,)](x, weight, bias, y, n_cols, EPS, BLOCK=block, num_warps=8)
    return y
