"""RMSNorm, and LayerNorm as the same with `CENTRED` rows. A pointer that is None turns its step off."""

import triton
import triton.language as tl

from aegis_kernels._rows import VECTOR
from aegis_kernels._tiles import (
    finish_loading,
    load_cols,
    load_tile,
    lowered,
    plus,
    prefetch,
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
    CENTRED: tl.constexpr, ROWS: tl.constexpr, WIDTHS: tl.constexpr, RAGGED: tl.constexpr, REPEATED: tl.constexpr,
):  # fmt: skip
    """`REPEATED` weights and biases have `VECTOR` equal rows, of which one is cut where this tile is.

    Otherwise a ragged row loads them an element at a time. L1 keeps up with one vector loaded so, but not with two.
    """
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
    if REPEATED:
        alike = tile(tl.program_id(0) % VECTOR, VECTOR, n_cols, 1, WIDTHS, RAGGED)
        y = plus(times(y, load_tile(weight_ptr, 0, alike)), load_tile(bias_ptr, 0, alike))
    else:
        y = y if weight_ptr is None else times(y, load_cols(weight_ptr, spans))
        y = y if bias_ptr is None else plus(y, load_cols(bias_ptr, spans))
    store_tile(y_ptr, spans, y)


@triton.jit(do_not_specialize=["n_rows", "n_cols", "n_tiles"])
def norm_backward(
    x_ptr, weight_ptr, dy_ptr, dsum_ptr, dx_ptr, dweights_ptr, dbiases_ptr, x_gap, dy_gap, dsum_gap,
    n_rows, n_cols, n_tiles, eps,
    CENTRED: tl.constexpr, ROWS: tl.constexpr, WIDTHS: tl.constexpr, RAGGED: tl.constexpr, STAGES: tl.constexpr,
    PIPED: tl.constexpr,
):  # fmt: skip
    """Each program takes many tiles, all cut at the same columns, and leaves one row of partial gradients.

    The compiler's pipeline loads the first `PIPED` spans ahead of time, through shared memory. It cannot take an
    edge's 16-bit loads, for which every turn would then wait. So the other spans are prefetched into registers.
    """
    columns = tile(tl.program_id(0), n_rows, n_cols, ROWS, WIDTHS, RAGGED)
    weight = None if weight_ptr is None else load_cols(weight_ptr, columns)
    dweight, dbias, share = zeros(columns), zeros(columns), 1.0 / n_cols
    next_x, next_dy = prefetch(x_ptr, x_gap, columns[PIPED:]), prefetch(dy_ptr, dy_gap, columns[PIPED:])
    for index in tl.range(tl.program_id(0), n_tiles, tl.num_programs(0), num_stages=STAGES):
        spans = tile(index, n_rows, n_cols, ROWS, WIDTHS, RAGGED)
        x, dy = finish_loading(x_ptr, x_gap, spans, next_x), finish_loading(dy_ptr, dy_gap, spans, next_dy)
        dsum = None if dsum_ptr is None else load_tile(dsum_ptr, dsum_gap, spans)  # Not needed until the end.
        coming = tile(index + tl.num_programs(0), n_rows, n_cols, ROWS, WIDTHS, RAGGED)[PIPED:]
        next_x, next_dy = prefetch(x_ptr, x_gap, coming), prefetch(dy_ptr, dy_gap, coming)

        dnormed = dy if weight_ptr is None else times(dy, weight)
        if CENTRED:
            x_total, dnormed_total = row_sums(x, dnormed)
            x = zero_outside(spans, lowered(x, x_total * share))
            centred = lowered(dnormed, dnormed_total * share)
        # Centring first keeps the rounding of x's mean out of the overlap. It takes registers, and bfloat16 hides it.
        exact = centred if CENTRED and x_ptr.dtype.element_ty != tl.bfloat16 else dnormed
        squares, overlap = row_sums(times(x, x), times(x, exact))
        scale = tl.rsqrt(squares * share + eps)
        if ROWS > 1:
            # If `eps` is 0, a row past the end has an infinite scale.
            _, _, _, row_mask, _ = spans[0]
            scale = tl.where(row_mask, scale, 0.0)
        normed = scaled(x, scale)
        dx = scaled(plus(centred if CENTRED else dnormed, scaled(normed, -overlap * scale * share)), scale)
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
