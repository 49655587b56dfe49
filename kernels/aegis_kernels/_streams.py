"""Rows too long for a program's registers, taken a block at a time."""

import triton
import triton.language as tl

from aegis_kernels._rows import VECTOR, body, edge, load

LOG2_E = tl.constexpr(1.4426950408889634)
# A finite start for a running maximum, so that a block of -inf gives exp(-inf) and not exp(-inf + inf).
_LOWEST = tl.constexpr(-3.4028234663852886e38)


@triton.jit
def exp(x):
    """`tl.exp` spends three more instructions on results below 2⁻¹²⁶."""
    return tl.exp2(x * LOG2_E)


@triton.jit
def place(blocks, BLOCK: tl.constexpr):
    """This program's row and its start in that row, when each row has `blocks` programs."""
    return (tl.program_id(0) // blocks).to(tl.int64), (tl.program_id(0) % blocks).to(tl.int64) * BLOCK


@triton.jit
def block(row, n_cols, start, BLOCK: tl.constexpr, RAGGED: tl.constexpr):
    return body(row, row + 1, n_cols, start, 1, BLOCK, RAGGED)


@triton.jit
def ends(row, n_cols):
    return edge(row, row + 1, n_cols, 1)


@triton.jit
def max_and_exp_sum(x_ptr, gap, row, n_cols, BLOCK: tl.constexpr, RAGGED: tl.constexpr, EVICTION: tl.constexpr):
    """A row's maximum, and the sum of `exp(x - maximum)`, in one pass."""
    # Each vector's lane keeps a maximum of its own, so that no thread waits for another until the row ends.
    tops = tl.full((BLOCK // VECTOR,), _LOWEST, tl.float32)
    totals = tl.zeros((BLOCK // VECTOR,), tl.float32)
    if RAGGED:
        rest = load(x_ptr, gap, ends(row, n_cols), float("-inf"))
    for start in range(0, n_cols // VECTOR * VECTOR, BLOCK):
        x = load(x_ptr, gap, block(row, n_cols, start, BLOCK, RAGGED), float("-inf"), EVICTION)
        x = x.reshape(BLOCK // VECTOR, VECTOR)
        raised = tl.maximum(tops, tl.max(x, 1))
        totals = totals * exp(tops - raised) + tl.sum(exp(x - raised[:, None]), 1)
        tops = raised
    top = tl.maximum(tl.max(tops), tl.max(rest)) if RAGGED else tl.max(tops)
    total = tl.sum(totals * exp(tops - top))
    return top, total + tl.sum(exp(rest - top)) if RAGGED else total
