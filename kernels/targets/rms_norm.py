"""RMSNorm, forward and backward."""

import torch

import aegis_kernels
from aegis_kernels import reference as plain

DOMAIN = {
    "rows": range(1, 2**24 + 1),
    "cols": range(1, 2**16 + 1),
    "dtype": (torch.bfloat16, torch.float16, torch.float32),
}
GRAD = ("x", "weight")
BENCH = [{"rows": 16384, "cols": 4096}]


def inputs(rows=12, cols=200, dtype=torch.bfloat16):
    return torch.randn(rows, cols, dtype=dtype), torch.randn(cols, dtype=dtype)


def reference(x, weight):
    return plain.rms_norm(x, weight)


def candidate(x, weight):
    return aegis_kernels.rms_norm(x, weight)
