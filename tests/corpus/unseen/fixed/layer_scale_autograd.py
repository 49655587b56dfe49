import torch
import triton
import triton.language as tl

DOMAIN = {"n_rows": range(1, 2**15 + 1), "n_cols": range(1, 8193)}
GRAD = ("x", "gamma")
BLOCK_ROWS = 16
BLOCK_COLS = 64


def inputs(n_rows=20, n_cols=48):
    return torch.randn(n_rows, n_cols), torch.randn(n_cols)


def reference(x, gamma):
    return x * gamma


@triton.jit
def _tile(n_rows, n_cols, BLOCK_R: tl.constexpr, BLOCK_C: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_R + tl.arange(0, BLOCK_R)
    cols = tl.program_id(1) * BLOCK_C + tl.arange(0, BLOCK_C)
    return rows, cols, (rows < n_rows)[:, None] & (cols < n_cols)[None, :]


@triton.jit
def _layer_scale_forward(
    Y, X, X_row_stride, X_col_stride, G,
    n_rows, n_cols,
    BLOCK_R: tl.constexpr, BLOCK_C: tl.constexpr,
):
    rows, cols, mask = _tile(n_rows, n_cols, BLOCK_R, BLOCK_C)
    X_tile = tl.load(X + rows[:, None] * X_row_stride + cols[None, :] * X_col_stride, mask=mask, other=0)
    G_row = tl.load(G + cols, mask=cols < n_cols, other=0)
    tl.store(Y + rows[:, None] * n_cols + cols[None, :], X_tile * G_row[None, :], mask=mask)


@triton.jit
def _layer_scale_backward(
    dY, dX, dG, X, X_row_stride, X_col_stride, G,
    n_rows, n_cols,
    BLOCK_R: tl.constexpr, BLOCK_C: tl.constexpr,
):
    rows, cols, mask = _tile(n_rows, n_cols, BLOCK_R, BLOCK_C)
    dense = rows[:, None] * n_cols + cols[None, :]
    dY_tile = tl.load(dY + dense, mask=mask, other=0)
    X_tile = tl.load(X + rows[:, None] * X_row_stride + cols[None, :] * X_col_stride, mask=mask, other=0)
    G_row = tl.load(G + cols, mask=cols < n_cols, other=0)
    tl.store(dX + dense, dY_tile * G_row[None, :], mask=mask)
    tl.store(dG + tl.program_id(0) * n_cols + cols, tl.sum(dY_tile * X_tile, axis=0), mask=cols < n_cols)


class LayerScale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, X, G):
        n_rows, n_cols = X.shape
        G = G.contiguous()
        Y = X.new_empty(n_rows, n_cols)
        ctx.grid = (triton.cdiv(n_rows, BLOCK_ROWS), triton.cdiv(n_cols, BLOCK_COLS))
        _layer_scale_forward[ctx.grid](
            Y, X, X.stride(0), X.stride(1), G,
            n_rows, n_cols,
            BLOCK_R=BLOCK_ROWS, BLOCK_C=BLOCK_COLS,
        )
        ctx.save_for_backward(X, G)
        return Y

    @staticmethod
    def backward(ctx, dY):
        X, G = ctx.saved_tensors
        n_rows, n_cols = X.shape
        dX = X.new_empty(n_rows, n_cols)
        dG = X.new_empty(ctx.grid[0], n_cols)
        _layer_scale_backward[ctx.grid](
            dY.contiguous(), dX, dG, X, X.stride(0), X.stride(1), G,
            n_rows, n_cols,
            BLOCK_R=BLOCK_ROWS, BLOCK_C=BLOCK_COLS,
        )
        return dX, dG.sum(dim=0)


def candidate(x, gamma):
    return LayerScale.apply(x, gamma)
