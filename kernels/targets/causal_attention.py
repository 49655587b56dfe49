"""Causal attention with grouped heads, over sequences of one length or packed ones of any length."""

import torch

import aegis_kernels
from aegis_kernels import reference as plain

DOMAIN = {
    "sequences": range(1, 257),
    "length": range(1, 2**15 + 1),
    "kv_heads": range(1, 9),
    "group": range(1, 9),
    "dim": range(1, 257),
    "packed": (True, False),
    "dtype": (torch.bfloat16, torch.float16),
}
BENCH = [{"sequences": 4, "length": 4096, "kv_heads": 8, "group": 4, "dim": 128, "packed": False}]


def inputs(sequences=2, length=40, kv_heads=1, group=2, dim=32, packed=True, dtype=torch.bfloat16):
    tokens = (sequences * length,) if packed else (sequences, length)
    q, k, v = (torch.randn(*tokens, heads, dim, dtype=dtype) for heads in (kv_heads * group, kv_heads, kv_heads))
    if not packed:
        return q, k, v, None
    # Cuts may coincide, which leaves a sequence empty.
    cuts = torch.randint(sequences * length + 1, (sequences - 1,)).sort().values
    return q, k, v, torch.cat([torch.tensor([0]), cuts, torch.tensor([sequences * length])]).int()


def reference(q, k, v, cu_seqlens):
    return plain.causal_attention(q, k, v, cu_seqlens)


def candidate(q, k, v, cu_seqlens):
    return aegis_kernels.causal_attention(q, k, v, cu_seqlens)
