"""Whole rows held in one program's registers.

Rows that lie `VECTOR` apart are cut at the same columns, so a tile is made of such rows and they share their weights.
A tile is a tuple of spans, and its values are a tuple of parts, one for each span.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from aegis_kernels._rows import VECTOR, body, edge, fetch, load, store
from aegis_kernels._sizes import block_for, cdiv

MAX_TILE_WIDTH = 2**16
TILE_ELEMENTS = 1024
# A comprehension in a kernel runs only over a tuple, so `_RANGE[n]` stands for `range(n)`.
_RANGE = tl.constexpr(((), (0,), (0, 1), (0, 1, 2)))


class Tiling(NamedTuple):
    """How one program holds whole rows."""

    rows: int
    widths: tuple[int, ...]  # the body's spans
    warps: int

    def count(self, n_rows: int) -> int:
        return n_rows if self.rows == 1 else cdiv(n_rows, VECTOR.value * self.rows) * VECTOR.value


def tiling_for(n_cols: int, per_thread: int = 32) -> Tiling:
    """A tile of `TILE_ELEMENTS`, or of one row if that is longer, with warps for `per_thread` elements a thread.

    From 32 on, each span gives every thread whole vectors, so that `_folded` moves nothing between threads.
    """
    longest_body = n_cols // VECTOR.value * VECTOR.value
    width = block_for(longest_body, 128, MAX_TILE_WIDTH)
    rows = max(TILE_ELEMENTS // width, 1)
    # Spans are powers of two, so a second one saves the registers of a quarter that would lie idle.
    widths = (width // 2, width // 4) if width > TILE_ELEMENTS and 4 * longest_body <= 3 * width else (width,)
    return Tiling(rows, widths, min(max(rows * width // (32 * per_thread), 1), 32))


@triton.jit
def tile(index, n_rows, n_cols, ROWS: tl.constexpr, WIDTHS: tl.constexpr, RAGGED: tl.constexpr):
    row = (index // VECTOR).to(tl.int64) * (VECTOR * ROWS) + index % VECTOR
    spans = (body(row, n_rows, n_cols, 0, ROWS, WIDTHS[0], RAGGED),)
    if len(WIDTHS) > 1:
        spans += (body(row, n_rows, n_cols, WIDTHS[0], ROWS, WIDTHS[1], RAGGED),)  # type: ignore[assignment]
    if RAGGED:
        spans += (edge(row, n_rows, n_cols, ROWS),)  # type: ignore[assignment]
    return spans


@triton.jit
def load_tile(ptr, gap, spans, other=0.0):
    return [load(ptr, gap, span, other) for span in spans]


@triton.jit
def prefetch(ptr, gap, spans):
    """Loads that nothing waits for until `finish_loading`."""
    return [fetch(ptr, gap, span) for span in spans]


@triton.jit
def finish_loading(ptr, gap, spans, fetched):
    """A whole tile, of which the last spans were prefetched."""
    return load_tile(ptr, gap, spans[: len(spans) - len(fetched)]) + [part.to(tl.float32) for part in fetched]


@triton.jit
def _load_cols(ptr, span):
    _, cols, _, _, col_mask = span
    return tl.load(ptr + cols, col_mask, 0.0).to(tl.float32)


@triton.jit
def load_cols(ptr, spans):
    return [_load_cols(ptr, span) for span in spans]


@triton.jit
def store_tile(ptr, spans, parts):
    for i in tl.static_range(len(spans)):
        store(ptr, spans[i], parts[i])


@triton.jit
def plus(left, right):
    return [left[i] + right[i] for i in _RANGE[len(left)]]


@triton.jit
def times(left, right):
    return [left[i] * right[i] for i in _RANGE[len(left)]]


@triton.jit
def scaled(parts, factor):
    return [part * factor for part in parts]


@triton.jit
def lowered(parts, amount):
    return [part - amount for part in parts]


@triton.jit
def _zero_outside(span, part):
    _, _, _, _, col_mask = span
    return tl.where(col_mask, part, 0.0)


@triton.jit
def zero_outside(spans, parts):
    return [_zero_outside(spans[i], parts[i]) for i in _RANGE[len(spans)]]


@triton.jit
def _zeros(span):
    _, _, offsets, _, _ = span
    return tl.zeros(offsets.shape, tl.float32)


@triton.jit
def zeros(spans):
    return [_zeros(span) for span in spans]


@triton.jit
def _per_row(values):
    """One value for each row, in a form that broadcasts over a part.

    A single row's is a scalar. As a tensor it would hand the body's layout on to the edge, and so give every thread
    a whole vector of the edge to compute.
    """
    return tl.sum(values, 0) if values.shape[0] == 1 else values[:, None]


@triton.jit
def _folded(parts, MAXIMUM: tl.constexpr):
    """Two spans of a body as one, so that a reduction pays for its barriers once."""
    if len(parts) > 1 and parts[0].shape[1] == 2 * parts[1].shape[1]:
        halves = parts[0].reshape(parts[1].shape[0], 2, parts[1].shape[1])
        both = tl.maximum(tl.max(halves, 1), parts[1]) if MAXIMUM else tl.sum(halves, 1) + parts[1]
        folded = (both,) + parts[2:]  # noqa: RUF005
    else:
        folded = parts
    return folded


@triton.jit
def row_sum(given):
    parts = _folded(given, False)
    total = _per_row(tl.sum(parts[0], 1))
    for i in tl.static_range(1, len(parts)):
        total += _per_row(tl.sum(parts[i], 1))
    return total


@triton.jit
def _sum_both(left, right):
    first, second = tl.split(tl.sum(tl.join(left, right), 1))
    return _per_row(first), _per_row(second)


@triton.jit
def row_sums(first, second):
    """Two sums for the barriers of one."""
    left, right = _folded(first, False), _folded(second, False)
    totals = _sum_both(left[0], right[0])
    for i in tl.static_range(1, len(left)):
        totals = plus(totals, _sum_both(left[i], right[i]))
    return totals


@triton.jit
def row_max(given):
    parts = _folded(given, True)
    top = _per_row(tl.max(parts[0], 1))
    for i in tl.static_range(1, len(parts)):
        top = tl.maximum(top, _per_row(tl.max(parts[i], 1)))
    return top
