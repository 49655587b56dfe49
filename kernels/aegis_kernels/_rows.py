"""Rows of any length, moved 16 bytes at a time.

One odd row length makes the compiler move every element of a tensor alone. So a row is cut where its offset in a
contiguous tensor is a multiple of `VECTOR`. The body between the outermost cuts gets wide accesses, and the few
elements on either side make one small span, the edge:

    offsets   ... 4099 | 4104 ................ 8191 | 8192 ... 8197
                  edge |            body            |     edge

A span is a tuple: its rows, its columns, its offsets in a contiguous tensor, and the masks of its rows and columns.

An input's rows may have a gap between them. Triton specialises on the alignment of each pointer and gap, so it falls
back to narrow accesses by itself for just those tensors that need them.
"""

import triton
import triton.language as tl
from torch import Tensor

VECTOR = tl.constexpr(8)
_AS_USUAL = tl.constexpr("")
# Loop counters along a row stay within 32 bits.
MAX_STREAM_WIDTH = 2**30


def is_ragged(n_cols: int) -> bool:
    return bool(n_cols % VECTOR.value)


def as_rows(x: Tensor) -> tuple[Tensor, int]:
    """`x` as evenly spaced rows, and the gap between them. It is copied only if it has no such form."""
    if x.is_contiguous():
        return x, 0
    rows = x.reshape(-1, x.shape[-1])
    return (rows, rows.stride(0) - rows.shape[1]) if rows.stride(1) == 1 else (rows.contiguous(), 0)


@triton.jit
def _cuts(row, n_cols, RAGGED: tl.constexpr):
    """The first column of a row's body, and the body's length."""
    head = (VECTOR - (row % VECTOR).to(tl.int32) * (n_cols % VECTOR) % VECTOR) % VECTOR if RAGGED else 0
    return head, tl.maximum(n_cols - head, 0) // VECTOR * VECTOR


@triton.jit
def body(row, n_rows, n_cols, start, ROWS: tl.constexpr, WIDTH: tl.constexpr, RAGGED: tl.constexpr):
    """`WIDTH` elements from `start` on, in the body of `row` and of the next rows that are cut at the same columns."""
    head, length = _cuts(row, n_cols, RAGGED)
    first = tl.multiple_of(row * n_cols + head, VECTOR) if RAGGED else tl.multiple_of(row * n_cols, VECTOR)
    steps = tl.arange(0, ROWS)[:, None].to(tl.int64) * VECTOR
    lanes = start + tl.arange(0, WIDTH)[None, :]
    return row + steps, head + lanes, first + steps * n_cols + lanes, row + steps < n_rows, lanes < length


@triton.jit
def edge(row, n_rows, n_cols, ROWS: tl.constexpr):
    head, length = _cuts(row, n_cols, True)
    rows = row + tl.arange(0, ROWS)[:, None].to(tl.int64) * VECTOR
    lanes = tl.arange(0, 2 * VECTOR)[None, :]
    cols = tl.where(lanes < head, lanes, lanes + length)
    return rows, cols, rows * n_cols + cols, rows < n_rows, cols < n_cols


@triton.jit
def fetch(ptr, gap, span, other=0.0, EVICTION: tl.constexpr = _AS_USUAL):
    rows, _, offsets, row_mask, col_mask = span
    return tl.load(ptr + rows * gap + offsets, row_mask & col_mask, other, eviction_policy=EVICTION)


@triton.jit
def load(ptr, gap, span, other=0.0, EVICTION: tl.constexpr = _AS_USUAL):
    return fetch(ptr, gap, span, other, EVICTION).to(tl.float32)


@triton.jit
def store(ptr, span, values):
    _, _, offsets, row_mask, col_mask = span
    tl.store(ptr + offsets, values, row_mask & col_mask)
