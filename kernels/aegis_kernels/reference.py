"""What each kernel computes, in plain PyTorch: float32 arithmetic or wider, rounded once at the end."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    "relu": functional.relu,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}


def _wide(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def _normalised(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    y = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> Tensor:
    return _normalised(_wide(x), weight, None, eps).to(x.dtype)


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> tuple[Tensor, Tensor]:
    added = x + residual
    return rms_norm(added, weight, eps), added


def layer_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    wide = _wide(x)
    return _normalised(wide - wide.mean(-1, keepdim=True), weight, bias, eps).to(x.dtype)


def softmax(x: Tensor) -> Tensor:
    return _wide(x).softmax(-1).to(x.dtype)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return (functional.silu(_wide(gate)) * up).to(gate.dtype)


def rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = _wide(x).chunk(2, -1)
    cos, sin = cos.unsqueeze(-2), sin.unsqueeze(-2)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def cross_entropy(logits: Tensor, labels: Tensor, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    rows = _wide(logits).reshape(-1, logits.shape[-1])
    loss = functional.cross_entropy(rows, labels.flatten().long(), ignore_index=ignore_index, reduction=reduction)
    return loss.view(labels.shape) if reduction == "none" else loss


def matmul(a: Tensor, b: Tensor, bias: Tensor | None = None, activation: str | None = None) -> Tensor:
    product = _wide(a) @ _wide(b)
    return ACTIVATIONS[activation](product if bias is None else product + bias).to(a.dtype)


def causal_attention(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor | None = None, scale: float | None = None
) -> Tensor:
    if cu_seqlens is not None:
        cuts = [slice(*ends) for ends in pairwise(cu_seqlens.tolist())]
        return torch.cat([causal_attention(q[cut], k[cut], v[cut], None, scale) for cut in cuts])
    queries, keys, values = (_wide(x).transpose(-2, -3) for x in (q, k, v))
    attended = functional.scaled_dot_product_attention(
        queries, keys, values, is_causal=True, scale=scale, enable_gqa=True
    )
    return attended.transpose(-2, -3).to(q.dtype)
