"""LayerNorm, forward and backward."""

import torch

import aegis_kernels
from aegis_kernels import reference as plain

DOMAIN = {
    "rows": range(1, 2**24 + 1),
    "cols": range(1, 2**16 + 1),
    "dtype": (torch.bfloat16, torch.float16, torch.float32),
}
GRAD = ("x", "weight", "bias")
BENCH = [{"rows": 16384, "cols": 4096}]


def inputs(rows=12, cols=200, dtype=torch.bfloat16):
    return torch.randn(rows, cols, dtype=dtype), torch.randn(cols, dtype=dtype), torch.randn(cols, dtype=dtype)


def reference(x, weight, bias):
    return plain.layer_norm(x, weight, bias)


def candidate(x, weight, bias):
    return aegis_kernels.layer_norm(x, weight, bias)
