"""Rotary embedding, with tables that the batch shares or not, forward and backward."""

import torch

import aegis_kernels
from aegis_kernels import reference as plain

DOMAIN = {
    "batch": range(1, 65),
    "seq": range(1, 2**17 + 1),
    "heads": range(1, 129),
    "dim": range(2, 2049, 2),
    "shared": (True, False),
    "dtype": (torch.bfloat16, torch.float16, torch.float32),
}
GRAD = ("x",)
BENCH = [{"batch": 4, "seq": 4096, "heads": 32, "dim": 128}]


def inputs(batch=2, seq=5, heads=3, dim=64, shared=True, dtype=torch.bfloat16):
    angles = torch.randn(seq, dim // 2) if shared else torch.randn(batch, seq, dim // 2)
    return torch.randn(batch, seq, heads, dim, dtype=dtype), angles.cos().to(dtype), angles.sin().to(dtype)


def reference(x, cos, sin):
    return plain.rotary(x, cos, sin)


def candidate(x, cos, sin):
    return aegis_kernels.rotary(x, cos, sin)
