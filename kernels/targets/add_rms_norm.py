"""Residual add + RMSNorm, forward and backward."""

import torch

import aegis_kernels
from aegis_kernels import reference as plain

DOMAIN = {
    "rows": range(1, 2**24 + 1),
    "cols": range(1, 2**16 + 1),
    "dtype": (torch.bfloat16, torch.float16, torch.float32),
}
GRAD = ("x", "residual", "weight")
BENCH = [{"rows": 16384, "cols": 4096}]


def inputs(rows=12, cols=200, dtype=torch.bfloat16):
    x, residual = (torch.randn(rows, cols, dtype=dtype) for _ in range(2))
    return x, residual, torch.randn(cols, dtype=dtype)


def reference(x, residual, weight):
    return plain.add_rms_norm(x, residual, weight)


def candidate(x, residual, weight):
    return aegis_kernels.add_rms_norm(x, residual, weight)
