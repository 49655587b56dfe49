"""Causal self-attention, forward only, over sequences of one length or of many."""

import math
from typing import Any, NamedTuple

from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from aegis_kernels._attention_kernels import attention_forward
from aegis_kernels._checks import HALVES, INDICES, check_devices, check_rows, check_tensor
from aegis_kernels._operator import operator
from aegis_kernels._sizes import Gpu, block_for, cdiv, empty_as, gpu_at
from aegis_kernels._tma import AMPLE_SHARED_BYTES, bind_context, suits_tma

MAX_HEAD_DIM = 256
# Descriptors take 32-bit coordinates, and a tile may overhang.
MAX_TOKENS = 2**29
# How many heads of keys and values are in use at a time.
HEADS_IN_L2 = 4


class _Tiles(NamedTuple):
    queries: int
    keys: int  # divides `queries`
    warps: int
    stages: int


def causal_attention(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor | None = None, scale: float | None = None
) -> Tensor:
    """Each token attends to itself and to those before it in its sequence.

    The tensors are `[batch, seq, heads, dim]`, or `[tokens, heads, dim]` with sequence `i` running from
    `cu_seqlens[i]` to `cu_seqlens[i + 1]`. `k` and `v` may have fewer heads, each shared by a group of `q`'s.
    """
    return _causal_attention(q, k, v, cu_seqlens, scale)


def _output(q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor | None, scale: float | None) -> Tensor:
    check_rows("q", q, HALVES, MAX_HEAD_DIM)
    if q.ndim not in ((3, 4) if cu_seqlens is None else (3,)):
        layout = "[batch,] seq" if cu_seqlens is None else "tokens"
        raise ValueError(f"`q` has shape {tuple(q.shape)}, and must be {layout}, heads, dim.")
    if math.prod(q.shape[:-2]) > MAX_TOKENS:
        raise ValueError(f"`q` has shape {tuple(q.shape)}, which is over the limit of {MAX_TOKENS} tokens.")
    heads = q.shape[-2]
    shared_heads = k.shape[-2] if k.ndim == q.ndim else heads
    check_tensor("k", k, (q.dtype,), (*q.shape[:-2], shared_heads, q.shape[-1]))
    check_tensor("v", v, (q.dtype,), k.shape)
    if heads and (not shared_heads or heads % shared_heads):
        raise ValueError(f"`k` has {shared_heads} heads, which must divide the {heads} heads of `q`.")
    if cu_seqlens is not None:
        check_rows("cu_seqlens", cu_seqlens, INDICES, MAX_TOKENS)
        if cu_seqlens.ndim != 1 or cu_seqlens.shape[0] < (2 if q.shape[0] else 1):
            raise ValueError(f"`cu_seqlens` has shape {tuple(cu_seqlens.shape)}, and must be sequences + 1.")
    if scale is not None and not 0 < scale < math.inf:
        raise ValueError(f"`scale` is {scale}, and must be positive and finite.")
    check_devices(q=q, k=k, v=v, cu_seqlens=cu_seqlens)
    return empty_as(q)


def _tiles(dim: int, tma: bool, gpu: Gpu) -> _Tiles:
    if not tma or gpu.shared_bytes < AMPLE_SHARED_BYTES:
        return _Tiles(64, 64 if dim <= 128 else 32, 4, 2)
    return _Tiles(64, 64, 4, 3) if dim <= 128 else _Tiles(128, 64, 8, 2)


@operator(_output)
def _causal_attention(q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor | None, scale: float | None) -> Tensor:
    out = _output(q, k, v, cu_seqlens, scale)
    if not out.numel():
        return out
    (seq, heads, dim), gpu = q.shape[-3:], gpu_at(q.get_device())
    n_sequences = q.shape[0] if q.ndim == 4 else 1 if cu_seqlens is None else cu_seqlens.shape[0] - 1
    q, k, v = map(_by_token, (q, k, v))
    n_tokens, block = q.shape[0], block_for(dim, 32, MAX_HEAD_DIM)
    tma = gpu.has_tma and all(map(suits_tma, (q, k, v)))
    if tma:
        bind_context(out)
    tiles = _tiles(block, tma, gpu)
    slots = n_sequences * cdiv(seq, tiles.queries) if cu_seqlens is None else n_tokens // tiles.queries + n_sequences
    sources = [
        TensorDescriptor.from_tensor(x, [tokens, 1, block]) if tma else (x, x.stride(0), x.stride(1))
        for x, tokens in ((q, tiles.queries), (k, tiles.keys), (v, tiles.keys))
    ]
    group = heads // k.shape[1]
    attention_forward[(slots * heads,)](
        *sources, None if cu_seqlens is None else cu_seqlens.contiguous(), out, n_sequences, n_tokens, heads,
        group, min(HEADS_IN_L2 * group, heads), dim, math.log2(math.e) * (dim**-0.5 if scale is None else scale),
        tiles.queries, tiles.keys, block, tma, num_warps=tiles.warps, num_stages=tiles.stages,
    )  # fmt: skip
    return out


def _by_token(x: Tensor) -> Tensor:
    x = x.flatten(0, 1) if x.ndim == 4 else x
    return x if x.stride(2) == 1 else x.contiguous()


def _differentiate(ctx: Any, dout: Tensor) -> None:
    raise NotImplementedError("`causal_attention` has no backward pass. Call it under `torch.no_grad()`.")


_causal_attention.registered.register_autograd(_differentiate)
