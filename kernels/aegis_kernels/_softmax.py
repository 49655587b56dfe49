"""Softmax. A row is read once if it fits a program's registers, and otherwise twice."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from aegis_kernels._checks import FLOATS, check_devices, check_rows
from aegis_kernels._operator import operator
from aegis_kernels._rows import MAX_STREAM_WIDTH, VECTOR, as_rows, is_ragged, load, store
from aegis_kernels._sizes import empty_as
from aegis_kernels._streams import block, ends, exp, max_and_exp_sum
from aegis_kernels._tiles import load_tile, lowered, row_max, row_sum, scaled, store_tile, tile, tiling_for, times

# The longest body that is held in registers, and an edge.
MAX_HELD_FORWARD = 2**15 + 7
MAX_HELD_BACKWARD = 2**14 + 7
# From this length on, fewer warps with more elements each fit more rows on an SM.
LONG_ROW = 2**13 + 8
STREAM_BLOCK, STREAM_WARPS = 16384, 32


def softmax(x: Tensor) -> Tensor:
    """Softmax over the last dimension."""
    return _softmax(x)


@triton.jit(do_not_specialize=["n_rows", "n_cols"])
def softmax_forward(
    x_ptr, y_ptr, x_gap, n_rows, n_cols, ROWS: tl.constexpr, WIDTHS: tl.constexpr, RAGGED: tl.constexpr
):
    spans = tile(tl.program_id(0), n_rows, n_cols, ROWS, WIDTHS, RAGGED)
    x = load_tile(x_ptr, x_gap, spans, float("-inf"))
    weights = [exp(part) for part in lowered(x, row_max(x))]
    store_tile(y_ptr, spans, scaled(weights, 1 / row_sum(weights)))


@triton.jit(do_not_specialize=["n_rows", "n_cols"])
def softmax_backward(
    y_ptr, dy_ptr, dx_ptr, y_gap, dy_gap, n_rows, n_cols, ROWS: tl.constexpr, WIDTHS: tl.constexpr, RAGGED: tl.constexpr
):
    spans = tile(tl.program_id(0), n_rows, n_cols, ROWS, WIDTHS, RAGGED)
    y, dy = load_tile(y_ptr, y_gap, spans), load_tile(dy_ptr, dy_gap, spans)
    store_tile(dx_ptr, spans, times(y, lowered(dy, row_sum(times(y, dy)))))


@triton.jit(do_not_specialize=["n_cols"])
def long_softmax_forward(x_ptr, y_ptr, x_gap, n_cols, BLOCK: tl.constexpr, RAGGED: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    top, total = max_and_exp_sum(x_ptr, x_gap, row, n_cols, BLOCK, RAGGED, "evict_last")
    scale = 1 / total
    if RAGGED:
        rest = ends(row, n_cols)
        store(y_ptr, rest, exp(load(x_ptr, x_gap, rest) - top) * scale)
    for start in range(0, n_cols // VECTOR * VECTOR, BLOCK):
        span = block(row, n_cols, start, BLOCK, RAGGED)
        store(y_ptr, span, exp(load(x_ptr, x_gap, span, 0.0, "evict_first") - top) * scale)


@triton.jit(do_not_specialize=["n_cols"])
def long_softmax_backward(y_ptr, dy_ptr, dx_ptr, y_gap, dy_gap, n_cols, BLOCK: tl.constexpr, RAGGED: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    products = tl.zeros((1, BLOCK), tl.float32)
    for start in range(0, n_cols // VECTOR * VECTOR, BLOCK):
        span = block(row, n_cols, start, BLOCK, RAGGED)
        products += load(y_ptr, y_gap, span, 0.0, "evict_last") * load(dy_ptr, dy_gap, span, 0.0, "evict_last")
    overlap = tl.sum(products)
    if RAGGED:
        rest = ends(row, n_cols)
        y_rest, dy_rest = load(y_ptr, y_gap, rest), load(dy_ptr, dy_gap, rest)
        overlap += tl.sum(y_rest * dy_rest)
        store(dx_ptr, rest, y_rest * (dy_rest - overlap))
    for start in range(0, n_cols // VECTOR * VECTOR, BLOCK):
        span = block(row, n_cols, start, BLOCK, RAGGED)
        y, dy = load(y_ptr, y_gap, span, 0.0, "evict_first"), load(dy_ptr, dy_gap, span, 0.0, "evict_first")
        store(dx_ptr, span, y * (dy - overlap))


def _output(x: Tensor) -> Tensor:
    check_rows("x", x, FLOATS, MAX_STREAM_WIDTH)
    check_devices(x=x)
    return empty_as(x)


@operator(_output)
def _softmax(x: Tensor) -> Tensor:
    y = _output(x)
    if not x.numel():
        return y
    n_cols = x.shape[-1]
    n_rows, ragged = x.numel() // n_cols, is_ragged(n_cols)
    x, x_gap = as_rows(x)
    if n_cols > MAX_HELD_FORWARD:
        long_softmax_forward[(n_rows,)](x, y, x_gap, n_cols, STREAM_BLOCK, ragged, num_warps=STREAM_WARPS)
    else:
        tiling = tiling_for(n_cols, per_thread=32 if n_cols < LONG_ROW else 64)
        softmax_forward[(tiling.count(n_rows),)](
            x, y, x_gap, n_rows, n_cols, tiling.rows, tiling.widths, ragged, num_warps=tiling.warps
        )
    return y


def _gradient(y: Tensor, dy: Tensor) -> Tensor:
    return empty_as(y)


@operator(_gradient)
def _softmax_backward(y: Tensor, dy: Tensor) -> Tensor:
    dx = _gradient(y, dy)
    if not y.numel():
        return dx
    n_cols = y.shape[-1]
    n_rows, ragged = y.numel() // n_cols, is_ragged(n_cols)
    (y, y_gap), (dy, dy_gap) = as_rows(y), as_rows(dy)
    if n_cols > MAX_HELD_BACKWARD:
        long_softmax_backward[(n_rows,)](y, dy, dx, y_gap, dy_gap, n_cols, STREAM_BLOCK, ragged, num_warps=STREAM_WARPS)
    else:
        tiling = tiling_for(n_cols)
        softmax_backward[(tiling.count(n_rows),)](
            y, dy, dx, y_gap, dy_gap, n_rows, n_cols, tiling.rows, tiling.widths, ragged, num_warps=tiling.warps
        )
    return dx


def _save(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
    ctx.save_for_backward(output)


def _differentiate(ctx: Any, dy: Tensor) -> Tensor:
    return _softmax_backward(ctx.saved_tensors[0], dy)


_softmax.registered.register_autograd(_differentiate, setup_context=_save)
