"""Softmax, forward and backward."""

import torch

import aegis_kernels
from aegis_kernels import reference as plain

DOMAIN = {
    "rows": range(1, 2**20 + 1),
    "cols": range(1, 2**20 + 1),
    "dtype": (torch.bfloat16, torch.float16, torch.float32),
}
GRAD = ("x",)
BENCH = [{"rows": 16384, "cols": 4096}]


def inputs(rows=12, cols=200, dtype=torch.bfloat16):
    return (torch.randn(rows, cols, dtype=dtype),)


def reference(x):
    return plain.softmax(x)


def candidate(x):
    return aegis_kernels.softmax(x)
