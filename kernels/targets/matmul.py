"""Matmul with a bias and an activation. Its backward pass is more matmuls, with transposed operands."""

import torch

import aegis_kernels
from aegis_kernels import reference as plain

DOMAIN = {
    "m": range(1, 2**17 + 1),
    "n": range(1, 2**17 + 1),
    "k": range(1, 2**17 + 1),
    "activation": (None, "relu", "silu", "gelu", "gelu_tanh"),
    "dtype": (torch.bfloat16, torch.float16),
}
GRAD = ("a", "b", "bias")
BENCH = [{"m": 4096, "n": 4096, "k": 4096}]


def inputs(m=136, n=144, k=48, activation=None, dtype=torch.bfloat16):
    return torch.randn(m, k, dtype=dtype), torch.randn(k, n, dtype=dtype), torch.randn(n, dtype=dtype), activation


def reference(a, b, bias, activation):
    return plain.matmul(a, b, bias, activation)


def candidate(a, b, bias, activation):
    return aegis_kernels.matmul(a, b, bias, activation)
