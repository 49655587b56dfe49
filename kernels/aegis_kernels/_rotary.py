"""Rotary position embedding. The backward pass is the same rotation, the other way."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from aegis_kernels._checks import FLOATS, check_devices, check_rows, check_tensor
from aegis_kernels._operator import operator
from aegis_kernels._sizes import block_for, cdiv, empty_as

MAX_HEAD_DIM = 2048
PAIRS, WARPS = 1024, 4


def rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotates element `i` of each head with element `i + dim / 2`, as Llama does.

    `x` is `[seq, heads, dim]` or `[batch, seq, heads, dim]`. The tables are `[seq, dim / 2]`, or have a batch too.
    """
    return _rotary(x, cos, sin, False)


@triton.jit(
    do_not_specialize=[
        "batch_stride", "seq_stride", "head_stride", "table_batch_stride", "table_seq_stride",
        "n_vectors", "seq", "heads", "half",
    ]
)  # fmt: skip
def rotate(
    x_ptr, cos_ptr, sin_ptr, y_ptr, batch_stride, seq_stride, head_stride, table_batch_stride, table_seq_stride,
    n_vectors, seq, heads, half, direction, VECTORS: tl.constexpr, HALF: tl.constexpr, UNIT: tl.constexpr,
):  # fmt: skip
    """Strides and `half` count in units of `UNIT` elements, which tells the compiler how wide an access can be."""
    vectors = tl.program_id(0).to(tl.int64) * VECTORS + tl.arange(0, VECTORS)[:, None]
    tokens = vectors // heads
    batch, position, head = tokens // seq, tokens % seq, vectors % heads
    lanes, width = tl.arange(0, HALF)[None, :], half * UNIT
    mask = (vectors < n_vectors) & (lanes < width)

    source = x_ptr + (batch * batch_stride + position * seq_stride + head * head_stride) * UNIT + lanes
    first, second = tl.load(source, mask).to(tl.float32), tl.load(source + width, mask).to(tl.float32)
    angles = (batch * table_batch_stride + position * table_seq_stride) * UNIT + lanes
    cos = tl.load(cos_ptr + angles, mask).to(tl.float32)
    sin = tl.load(sin_ptr + angles, mask).to(tl.float32) * direction
    result = y_ptr + vectors * 2 * width + lanes
    tl.store(result, first * cos - second * sin, mask)
    tl.store(result + width, second * cos + first * sin, mask)


def _output(x: Tensor, cos: Tensor, sin: Tensor, inverse: bool) -> Tensor:
    check_rows("x", x, FLOATS, MAX_HEAD_DIM)
    if x.ndim not in (3, 4) or x.shape[-1] % 2:
        raise ValueError(f"`x` has shape {tuple(x.shape)}, and must be [batch,] seq, heads, dim, with an even dim.")
    table = (x.shape[-3], x.shape[-1] // 2)
    if cos.ndim == 3 and x.ndim == 4:
        check_tensor("cos", cos, FLOATS, (1 if cos.shape[0] == 1 else x.shape[0], *table))
    else:
        check_tensor("cos", cos, FLOATS, table)
    check_tensor("sin", sin, (cos.dtype,), cos.shape)
    check_devices(x=x, cos=cos, sin=sin)
    return empty_as(x)


@operator(_output)
def _rotary(x: Tensor, cos: Tensor, sin: Tensor, inverse: bool) -> Tensor:
    y = _output(x, cos, sin, inverse)
    if not x.numel():
        return y
    x = x if x.stride(-1) == 1 else x.contiguous()
    if cos.stride(-1) != 1 or cos.stride() != sin.stride():
        cos, sin = cos.contiguous(), sin.contiguous()
    seq, heads, dim = x.shape[-3:]
    half, n_vectors = dim // 2, x.numel() // dim
    strides = (
        x.stride(0) if x.ndim == 4 else 0, x.stride(-3), x.stride(-2),
        cos.stride(0) if cos.ndim == 3 and cos.shape[0] > 1 else 0, cos.stride(-2),
    )  # fmt: skip
    unit = 8
    for size in (half, *strides):
        while size % unit:
            unit //= 2
    block = block_for(half, 16, MAX_HEAD_DIM // 2)
    vectors = PAIRS // block
    rotate[(cdiv(n_vectors, vectors),)](
        x, cos, sin, y, *(stride // unit for stride in strides), n_vectors, seq, heads, half // unit,
        -1.0 if inverse else 1.0, vectors, block, unit, num_warps=WARPS,
    )  # fmt: skip
    return y


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, cos, sin, ctx.inverse = inputs
    if cos.requires_grad or sin.requires_grad:
        raise NotImplementedError("`rotary` has no gradient for `cos` and `sin`. Detach them.")
    ctx.save_for_backward(cos, sin)


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    cos, sin = ctx.saved_tensors
    return _rotary(dy, cos, sin, not ctx.inverse), None, None, None


_rotary.registered.register_autograd(_differentiate, setup_context=_save)
