"""SwiGLU, forward and backward."""

import torch

import aegis_kernels
from aegis_kernels import reference as plain

DOMAIN = {
    "rows": range(1, 2**20 + 1),
    "cols": range(1, 2**20 + 1),
    "dtype": (torch.bfloat16, torch.float16, torch.float32),
}
GRAD = ("gate", "up")
BENCH = [{"rows": 16384, "cols": 4096}]


def inputs(rows=12, cols=200, dtype=torch.bfloat16):
    return torch.randn(rows, cols, dtype=dtype), torch.randn(rows, cols, dtype=dtype)


def reference(gate, up):
    return plain.swiglu(gate, up)


def candidate(gate, up):
    return aegis_kernels.swiglu(gate, up)
