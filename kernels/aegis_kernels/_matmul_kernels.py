"""Matmul with a bias and an activation: through the tensor memory accelerator, or through plain pointers."""

import triton
import triton.language as tl

from aegis_kernels._streams import exp

# Tiles run down this many rows before moving right, so that those in flight share their operands in L2.
GROUP = tl.constexpr(8)


@triton.jit
def _corner(index, tile_rows, tile_cols):
    group, within = index // (GROUP * tile_cols), index % (GROUP * tile_cols)
    height = tl.minimum(tile_rows - group * GROUP, GROUP)
    return group * GROUP + within % height, within // height


@triton.jit
def _activate(x, bias_ptr, cols, n, ACTIVATION: tl.constexpr):
    if bias_ptr is not None:
        x += tl.load(bias_ptr + cols, cols < n, 0.0).to(tl.float32)[None, :]
    if ACTIVATION == "relu":
        x = tl.where(x < 0, 0.0, x)  # `maximum` would drop a NaN.
    elif ACTIVATION == "silu":
        x = x / (1 + exp(-x))
    elif ACTIVATION == "gelu":
        x = 0.5 * x * (1 + tl.erf(x * 0.7071067811865476))
    elif ACTIVATION == "gelu_tanh":
        x = x / (1 + exp(-1.5957691216057308 * (x + 0.044715 * x * x * x)))  # 1 + tanh(u) is 2 sigmoid(2u).
    return x


@triton.jit
def _finish(product, bias_ptr, out, row, col, m, n, ACTIVATION: tl.constexpr, DESCRIBED: tl.constexpr):
    cols = col + tl.arange(0, product.shape[1])
    result = _activate(product, bias_ptr, cols, n, ACTIVATION)
    if DESCRIBED:
        out.store([row, col], result.to(out.dtype))
    else:
        rows = row + tl.arange(0, product.shape[0])[:, None]
        tl.store(out + rows.to(tl.int64) * n + cols[None, :], result, (rows < m) & (cols[None, :] < n))


@triton.jit
def _finish_in_pieces(
    product, bias_ptr, out, row, col, m, n, ACTIVATION: tl.constexpr, DESCRIBED: tl.constexpr, WIDTH: tl.constexpr
):
    """A piece needs less shared memory than a whole tile, which leaves room for another stage of loads."""
    if product.shape[1] <= WIDTH:
        _finish(product, bias_ptr, out, row, col, m, n, ACTIVATION, DESCRIBED)
    else:
        HALF: tl.constexpr = product.shape[1] // 2
        left, right = product.reshape(product.shape[0], 2, HALF).permute(0, 2, 1).split()
        _finish_in_pieces(left, bias_ptr, out, row, col, m, n, ACTIVATION, DESCRIBED, WIDTH)
        _finish_in_pieces(right, bias_ptr, out, row, col + HALF, m, n, ACTIVATION, DESCRIBED, WIDTH)


@triton.jit
def _product(
    a, b, row, col, k,
    ROWS: tl.constexpr, COLS: tl.constexpr, DEPTH: tl.constexpr, TURNED: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """One tile. A descriptor reads zeros beyond its matrix, so nothing needs a mask."""
    product = tl.zeros((ROWS, COLS), tl.float32)
    for step in tl.range(tl.cdiv(k, DEPTH), num_stages=STAGES):
        left = a.load([step * DEPTH, row]).T if TURNED[0] else a.load([row, step * DEPTH])
        right = b.load([col, step * DEPTH]).T if TURNED[1] else b.load([step * DEPTH, col])
        product = tl.dot(left, right, product)
    return product


@triton.jit(do_not_specialize=["m", "k", "tile_cols", "helpers"])
def tma_matmul(
    a, b, b_strip, bias_ptr, out, out_ptr, m, n, k, tile_cols, helpers,
    ACTIVATION: tl.constexpr, TURNED: tl.constexpr, ROWS: tl.constexpr, COLS: tl.constexpr, DEPTH: tl.constexpr,
    STRIP: tl.constexpr, STRIP_STAGES: tl.constexpr, PIECE: tl.constexpr, PROGRAMS: tl.constexpr,
):  # fmt: skip
    """One program stays on each SM. `TURNED` says which operands are stored transposed.

    A few columns past the last whole tile would cost a whole extra round of tiles. They are a narrow strip instead,
    shared among the last `helpers` programs, which have the fewest tiles. It does so little with each load that it
    needs more stages of them.
    """
    tile_rows = tl.cdiv(m, ROWS)
    DESCRIBED: tl.constexpr = out is not None
    target = out if DESCRIBED else out_ptr
    for index in tl.range(tl.program_id(0), tile_rows * tile_cols, PROGRAMS, flatten=True):
        down, across = _corner(index, tile_rows, tile_cols)
        row, col = down * ROWS, across * COLS
        product = _product(a, b, row, col, k, ROWS, COLS, DEPTH, TURNED, None)
        _finish_in_pieces(product, bias_ptr, target, row, col, m, n, ACTIVATION, DESCRIBED, PIECE)
    if b_strip is not None:
        turn = tl.num_programs(0) - 1 - tl.program_id(0)
        for place in range(turn, tl.where(turn < helpers, tile_rows, 0), helpers):
            strip = _product(a, b_strip, place * ROWS, tile_cols * COLS, k, ROWS, STRIP, DEPTH, TURNED, STRIP_STAGES)
            _finish(strip, bias_ptr, out_ptr, place * ROWS, tile_cols * COLS, m, n, ACTIVATION, False)


@triton.jit(do_not_specialize=["m"])
def plain_matmul(
    a_ptr, b_ptr, bias_ptr, out_ptr, a_row_stride, a_col_stride, b_row_stride, b_col_stride, m, n, k,
    ACTIVATION: tl.constexpr, ROWS: tl.constexpr, COLS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    down, across = _corner(tl.program_id(0), tl.cdiv(m, ROWS), tl.cdiv(n, COLS))
    rows = (down * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    cols = (across * COLS + tl.arange(0, COLS)).to(tl.int64)[None, :]
    product = tl.zeros((ROWS, COLS), tl.float32)
    for step in range(tl.cdiv(k, DEPTH)):
        inner = step * DEPTH + tl.arange(0, DEPTH)
        wide = inner.to(tl.int64)
        left_ptrs = a_ptr + rows * a_row_stride + wide[None, :] * a_col_stride
        right_ptrs = b_ptr + wide[:, None] * b_row_stride + cols * b_col_stride
        left = tl.load(left_ptrs, (rows < m) & (inner[None, :] < k), 0.0)
        right = tl.load(right_ptrs, (inner[:, None] < k) & (cols < n), 0.0)
        product = tl.dot(left, right, product)
    _finish(product, bias_ptr, out_ptr, down * ROWS, across * COLS, m, n, ACTIVATION, False)


@triton.jit
def _copy_block(copy, index, ROWS: tl.constexpr, COLS: tl.constexpr):
    x_ptr, out_ptr, row_stride, col_stride, out_stride, n_rows, n_cols = copy
    blocks = tl.cdiv(out_stride, COLS)
    rows = (index // blocks).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = (index % blocks).to(tl.int64) * COLS + tl.arange(0, COLS)[None, :]
    x = tl.load(x_ptr + rows * row_stride + cols * col_stride, (rows < n_rows) & (cols < n_cols), 0.0)
    tl.store(out_ptr + rows * out_stride + cols, x, (rows < n_rows) & (cols < out_stride))


@triton.jit(do_not_specialize=["first_blocks"])
def realign(first, second, first_blocks, ROWS: tl.constexpr, COLS: tl.constexpr):
    """Copies one matrix, or two, to longer rows, which it fills up with zeros."""
    if tl.program_id(0) < first_blocks:
        _copy_block(first, tl.program_id(0), ROWS, COLS)
    elif second is not None:
        _copy_block(second, tl.program_id(0) - first_blocks, ROWS, COLS)
