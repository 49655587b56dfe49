"""RMSNorm, and LayerNorm as the same with `CENTRED` rows. A pointer that is None turns its step off."""

import triton
import triton.language as tl

from aegis_kernels._tiles import (
    load_cols,
    load_tile,
    lowered,
    plus,
    row_sum,
    row_sums,
    scaled,
    store_tile,
    tile,
    times,
    zero_outside,
    zeros,
)


@triton.jit(do_not_specialize=["n_rows", "n_cols"])
def norm_forward(
    x_ptr, residual_ptr, weight_ptr, bias_ptr, y_ptr, sum_ptr, x_gap, residual_gap, n_rows, n_cols, eps,
    CENTRED: tl.constexpr, ROWS: tl.constexpr, WIDTHS: tl.constexpr, RAGGED: tl.constexpr,
):  # fmt: skip
    spans = tile(tl.program_id(0), n_rows, n_cols, ROWS, WIDTHS, RAGGED)
    x = load_tile(x_ptr, x_gap, spans)
    if residual_ptr is not None:
        # What is normalised is the sum as it is stored, which is also all that the backward pass sees.
        x = plus(x, load_tile(residual_ptr, residual_gap, spans))
        x = [part.to(sum_ptr.dtype.element_ty).to(tl.float32) for part in x]
        store_tile(sum_ptr, spans, x)
    if CENTRED:
        x = zero_outside(spans, lowered(x, row_sum(x) / n_cols))
    y = scaled(x, tl.rsqrt(row_sum(times(x, x)) / n_cols + eps))
    if weight_ptr is not None:
        y = times(y, load_cols(weight_ptr, spans))
    if bias_ptr is not None:
        y = plus(y, load_cols(bias_ptr, spans))
    store_tile(y_ptr, spans, y)


@triton.jit(do_not_specialize=["n_rows", "n_cols", "n_tiles"])
def norm_backward(
    x_ptr, weight_ptr, dy_ptr, dsum_ptr, dx_ptr, dweights_ptr, dbiases_ptr, x_gap, dy_gap, dsum_gap,
    n_rows, n_cols, n_tiles, eps,
    CENTRED: tl.constexpr, ROWS: tl.constexpr, WIDTHS: tl.constexpr, RAGGED: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Each program takes many tiles, all cut at the same columns, and leaves one row of partial gradients."""
    columns = tile(tl.program_id(0), n_rows, n_cols, ROWS, WIDTHS, RAGGED)
    weight = None if weight_ptr is None else load_cols(weight_ptr, columns)
    dweight, dbias = zeros(columns), zeros(columns)
    for index in tl.range(tl.program_id(0), n_tiles, tl.num_programs(0), num_stages=STAGES):
        spans = tile(index, n_rows, n_cols, ROWS, WIDTHS, RAGGED)
        x, dy = load_tile(x_ptr, x_gap, spans), load_tile(dy_ptr, dy_gap, spans)
        dsum = None if dsum_ptr is None else load_tile(dsum_ptr, dsum_gap, spans)
        dnormed = dy if weight_ptr is None else times(dy, weight)
        if CENTRED:
            x_total, dnormed_total = row_sums(x, dnormed)
            x = zero_outside(spans, lowered(x, x_total / n_cols))
            dnormed = lowered(dnormed, dnormed_total / n_cols)
        squares, overlap = row_sums(times(x, x), times(x, dnormed))
        scale = tl.rsqrt(squares / n_cols + eps)
        if ROWS > 1:
            # If `eps` is 0, a row past the end has an infinite scale.
            _, _, _, row_mask, _ = spans[0]
            scale = tl.where(row_mask, scale, 0.0)
        normed = scaled(x, scale)
        dx = scaled(plus(dnormed, scaled(normed, -overlap * scale / n_cols)), scale)
        store_tile(dx_ptr, spans, dx if dsum_ptr is None else plus(dx, dsum))
        dweight, dbias = plus(dweight, times(dy, normed)), plus(dbias, dy)
    if dweights_ptr is not None:
        _store_partial(dweights_ptr, n_cols, columns, dweight)
    if dbiases_ptr is not None:
        _store_partial(dbiases_ptr, n_cols, columns, dbias)


@triton.jit
def _store_partial(ptr, n_cols, spans, parts):
    row_ptr = ptr + tl.program_id(0).to(tl.int64) * n_cols
    for i in tl.static_range(len(spans)):
        _, cols, _, _, col_mask = spans[i]
        tl.store(row_ptr + cols, tl.sum(parts[i], 0, keep_dims=True), col_mask)


@triton.jit(do_not_specialize=["n_rows", "n_cols"])
def sum_partials(partials_ptr, out_ptr, n_rows, n_cols, ROWS: tl.constexpr, COLS: tl.constexpr):
    """Adds in a fixed order, so that gradients are the same in every run, as they would not be with atomics."""
    cols = tl.program_id(0) * COLS + tl.arange(0, COLS)
    total = tl.zeros((ROWS, COLS), tl.float32)
    for start in range(0, n_rows, ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        total += tl.load(partials_ptr + rows * n_cols + cols[None, :], (rows < n_rows) & (cols[None, :] < n_cols), 0.0)
    tl.store(out_ptr + cols, tl.sum(total, 0), cols < n_cols)
