"""The other ways of computing each operation, where one takes more than a line."""

from functools import cache
from importlib import import_module

import torch
from torch.nn import functional
from torch.nn.attention import sdpa_kernel

EPS = 1e-6


def liger(name, *constants):
    """One of Liger's autograd functions. It is imported on first use, so that a run can do without it."""

    @cache
    def function():
        return getattr(import_module("liger_kernel.ops"), f"Liger{name}Function").apply

    return lambda *arguments: function()(*arguments, *constants)


def llama_rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + EPS)).to(x.dtype)


def after_adding(norm):
    return lambda x, residual, weight: (norm(added := x + residual, weight), added)


def torch_rms_norm(x, weight):
    return functional.rms_norm(x, weight.shape, weight, EPS)


def llama_rotary(q, k, cos, sin):
    def rotate(x):
        first, second = x.chunk(2, -1)
        return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]

    return rotate(q), rotate(k)


_LIGER_ROPE, _LIGER_LOSS = liger("Rope"), liger("CrossEntropy", None)


def liger_cross_entropy(logits, labels):
    return _LIGER_LOSS(logits, labels)[0]


def liger_rotary(q, k, cos, sin):
    rotated = _LIGER_ROPE(q.transpose(1, 2), k.transpose(1, 2), cos, sin)
    return tuple(x.transpose(1, 2) for x in rotated)


def sdpa(backend):
    def attend(q, k, v):
        with sdpa_kernel(backend):
            heads_first = (x.transpose(1, 2) for x in (q, k, v))
            grouped = q.shape[2] != k.shape[2]
            out = functional.scaled_dot_product_attention(*heads_first, is_causal=True, enable_gqa=grouped)
        return out.transpose(1, 2)

    return attend


def packed_flash(q, k, v, cuts, longest):
    """What SDPA's flash back end runs for nested tensors."""
    return torch.ops.aten._flash_attention_forward(q, k, v, cuts, cuts, longest, longest, 0.0, True, False)[0]
