"""Matmul with a fused bias and activation."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from aegis_kernels._checks import FLOATS, HALVES, check_choice, check_devices, check_rows, check_tensor
from aegis_kernels._matmul_kernels import plain_matmul, realign, tma_matmul
from aegis_kernels._operator import operator
from aegis_kernels._sizes import Gpu, cdiv, gpu_at
from aegis_kernels._tma import AMPLE_SHARED_BYTES, bind_context, suits_tma
from aegis_kernels.reference import ACTIVATIONS

# Descriptors take 32-bit coordinates, and a tile may overhang.
MAX_SIDE = 2**30
# The columns of the strip past the last whole tile, and of each piece in which a tile is stored.
STRIP, PIECE = 32, 64
# A copy's rows are padded to a cache line of elements. 16 bytes would do for a descriptor.
LINE = 64
COPY_ROWS, COPY_COLS, COPY_WARPS = 4, 512, 4


class _Tiles(NamedTuple):
    rows: int
    cols: int
    depth: int
    warps: int
    stages: int


def matmul(a: Tensor, b: Tensor, bias: Tensor | None = None, activation: str | None = None) -> Tensor:
    """`activation(a @ b + bias)`, for `a` of `[..., k]` and `b` of `[k, n]`. For a linear layer, `b` is `weight.T`."""
    return _matmul(a, b, bias, activation)


def _output(a: Tensor, b: Tensor, bias: Tensor | None, activation: str | None) -> Tensor:
    check_rows("a", a, HALVES, MAX_SIDE)
    if b.ndim != 2:
        raise ValueError(f"`b` has shape {tuple(b.shape)}, and must be a matrix.")
    check_rows("b", b, (a.dtype,), MAX_SIDE)
    check_tensor("b", b, (a.dtype,), (a.shape[-1], b.shape[-1]))
    if bias is not None:
        check_tensor("bias", bias, FLOATS, (b.shape[1],))
    check_choice("activation", activation, ACTIVATIONS)
    check_devices(a=a, b=b, bias=bias)
    return a.new_empty((*a.shape[:-1], b.shape[1]))


@operator(_output)
def _matmul(a: Tensor, b: Tensor, bias: Tensor | None, activation: str | None) -> Tensor:
    out = _output(a, b, bias, activation)
    if not out.numel():
        return out
    (k, n), gpu = b.shape, gpu_at(a.get_device())
    m = out.numel() // n
    a, bias = a if a.ndim == 2 else a.reshape(m, k), None if bias is None else bias.contiguous()
    if gpu.has_tma and m > 128 and n > 128 and k:
        _launch_with_tma(a, b, bias, out, activation, gpu)
    else:
        tiles = _plain_tiles(m, n, gpu)
        plain_matmul[(cdiv(m, tiles.rows) * cdiv(n, tiles.cols),)](
            a, b, bias, out, *a.stride(), *b.stride(), m, n, k, activation, tiles.rows, tiles.cols, tiles.depth,
            num_warps=tiles.warps, num_stages=tiles.stages,
        )  # fmt: skip
    return out


def _plain_tiles(m: int, n: int, gpu: Gpu) -> _Tiles:
    if m <= 16:
        return _Tiles(16, 32, 256, 4, 4)
    if cdiv(m, 128) * cdiv(n, 128) < gpu.sms:
        return _Tiles(64, 64, 64, 4, 4)
    return _Tiles(128, 128, 64, 8, 3)


def _tma_tiles(m: int, n: int, gpu: Gpu) -> _Tiles:
    if gpu.shared_bytes < AMPLE_SHARED_BYTES:
        return _Tiles(128, 128, 64, 8, 2)
    if 2 * cdiv(m, 128) * cdiv(n, 256) <= gpu.sms:
        return _Tiles(128, 128, 64, 8, 4)
    return _Tiles(128, 256, 64, 8, 4)


def _launch_with_tma(a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor, activation: str | None, gpu: Gpu) -> None:
    (m, k), n = a.shape, b.shape[1]
    rows, cols, depth, warps, stages = _tma_tiles(m, n, gpu)
    (a, a_turned), (b, b_turned) = _as_stored(a), _as_stored(b)
    a, b = _addressable(a, b)
    has_strip = 0 < n % cols <= STRIP
    tile_rows, tile_cols = cdiv(m, rows), n // cols if has_strip else cdiv(n, cols)
    # A tile takes about as long as two of the strip's pieces.
    helpers = min(max(-tile_rows * tile_cols % gpu.sms, cdiv(tile_rows, 2)), gpu.sms)
    bind_context(out)
    tma_matmul[(gpu.sms,)](
        _described(a, a_turned, rows, depth),
        _described(b, b_turned, depth, cols),
        _described(b, b_turned, depth, STRIP) if has_strip else None,
        bias,
        _described(out.view(m, n), False, rows, PIECE) if n % 8 == 0 else None,
        out, m, n, k, tile_cols, helpers, activation, (a_turned, b_turned), rows, cols, depth, STRIP, 2 * stages, PIECE,
        gpu.sms, num_warps=warps, num_stages=stages,
    )  # fmt: skip


def _as_stored(x: Tensor) -> tuple[Tensor, bool]:
    """The matrix as it is stored, and whether that is its transpose."""
    turned = bool(x.stride(0) == 1 and x.stride(1) != 1)
    return x.T if turned else x, turned


def _addressable(*matrices: Tensor) -> list[Tensor]:
    """Those that a descriptor cannot read are copied, in one launch."""
    results, copies, blocks = [], [], []
    for x in matrices:
        if not suits_tma(x):
            n_rows, n_cols = x.shape
            padded = x.new_empty((n_rows, cdiv(n_cols, LINE) * LINE))
            copies.append((x, padded, *x.stride(), padded.shape[1], n_rows, n_cols))
            blocks.append(cdiv(n_rows, COPY_ROWS) * cdiv(n_cols, COPY_COLS))
            x = padded[:, :n_cols]
        results.append(x)
    if copies:
        second = copies[1] if len(copies) > 1 else None
        realign[(sum(blocks),)](copies[0], second, blocks[0], COPY_ROWS, COPY_COLS, num_warps=COPY_WARPS)
    return results


def _described(stored: Tensor, turned: bool, rows: int, cols: int) -> TensorDescriptor:
    return TensorDescriptor.from_tensor(stored, [cols, rows] if turned else [rows, cols])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, bias, ctx.activation = inputs
    ctx.save_for_backward(a, b, bias)


def _differentiate(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
    a, b, bias = ctx.saved_tensors
    if ctx.activation is not None:
        # The forward pass never stores what the activation was given, so that is computed again.
        dout = _through_activation(dout, _matmul(a, b, bias, None), ctx.activation)
    m, (k, n) = math.prod(a.shape[:-1]), b.shape
    wants_a, wants_b, wants_bias = ctx.needs_input_grad[:3]
    da = _matmul(dout, b.T, None, None) if wants_a else None
    db = _matmul(a.reshape(m, k).T, dout.reshape(m, n), None, None) if wants_b else None
    dbias = dout.reshape(m, n).sum(0, dtype=torch.float32).to(bias.dtype) if wants_bias else None
    return da, db, dbias, None


def _through_activation(dout: Tensor, given: Tensor, activation: str) -> Tensor:
    aten = torch.ops.aten
    if given.dtype == torch.float16:
        # A sum past 65504 is stored as an infinity, whose slope comes out as NaN. Every slope is flat long before.
        given = given.clamp(-1000, 1000)
    if activation == "relu":
        gradient: Tensor = aten.threshold_backward(dout, given, 0)
    elif activation == "silu":
        gradient = aten.silu_backward(dout, given)
    else:
        gradient = aten.gelu_backward(dout, given, approximate="tanh" if activation == "gelu_tanh" else "none")
    return gradient


_matmul.registered.register_autograd(_differentiate, setup_context=_save)
