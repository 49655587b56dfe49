"""Cross entropy. Each pass reads the logits once, and nothing overwrites them."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from aegis_kernels._checks import FLOATS, INDICES, check_choice, check_devices, check_rows, check_tensor
from aegis_kernels._operator import operator
from aegis_kernels._rows import MAX_STREAM_WIDTH, as_rows, is_ragged, load, store
from aegis_kernels._sizes import cdiv, empty_as
from aegis_kernels._streams import block, ends, exp, max_and_exp_sum, place

FORWARD_BLOCK, FORWARD_WARPS = 8192, 16
BACKWARD_BLOCK, BACKWARD_WARPS = 4096, 8


def cross_entropy(logits: Tensor, labels: Tensor, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    """The float32 loss of `logits`, whose last dimension is the classes, against one label for each row.

    A label that is neither a class nor `ignore_index` gives its row a loss and a gradient of NaN.
    """
    return _cross_entropy(logits, labels, ignore_index, reduction)[0]


@triton.jit(do_not_specialize=["n_cols", "ignore_index"])
def cross_entropy_forward(
    logits_ptr, labels_ptr, losses_ptr, stats_ptr, gap, n_cols, ignore_index, BLOCK: tl.constexpr, RAGGED: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    label = tl.load(labels_ptr + row)
    loss, top, total = 0.0, 0.0, 0.0
    if label != ignore_index:
        known = (label >= 0) & (label < n_cols)
        chosen = tl.load(logits_ptr + row * gap + row * n_cols + label, known, float("nan")).to(tl.float32)
        top, total = max_and_exp_sum(logits_ptr, gap, row, n_cols, BLOCK, RAGGED, "")
        loss, total = top - chosen + tl.log(total), tl.where(known, total, float("nan"))
    tl.store(losses_ptr + row, loss)
    # Kept apart, because their log-sum-exp would round away the small differences between large logits.
    tl.store(stats_ptr + 2 * row, top)
    tl.store(stats_ptr + 2 * row + 1, total)


@triton.jit(do_not_specialize=["n_rows", "ignore_index"])
def reduce_losses(
    losses_ptr, labels_ptr, loss_ptr, divisor_ptr, n_rows, ignore_index, MEAN: tl.constexpr, BLOCK: tl.constexpr
):
    totals, counts = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.int32)
    for index in range(tl.cdiv(n_rows.to(tl.int64), BLOCK)):
        rows = index * BLOCK + tl.arange(0, BLOCK)
        totals += tl.load(losses_ptr + rows, rows < n_rows, 0.0)
        counts += ((rows < n_rows) & (tl.load(labels_ptr + rows, rows < n_rows, 0) != ignore_index)).to(tl.int32)
    divisor = tl.sum(counts).to(tl.float32) if MEAN else 1.0
    tl.store(loss_ptr, tl.sum(totals) / divisor)
    tl.store(divisor_ptr, divisor)


@triton.jit
def _store_gradient(logits_ptr, dlogits_ptr, gap, span, label, kept, top, total, scale):
    rows, cols, offsets, row_mask, col_mask = span
    probability = exp(load(logits_ptr, gap, (rows, cols, offsets, row_mask & kept, col_mask)) - top) * (1 / total)
    store(dlogits_ptr, span, tl.where(kept, tl.where(cols == label, probability - 1, probability) * scale, 0.0))


@triton.jit(do_not_specialize=["n_cols", "blocks", "ignore_index"])
def cross_entropy_backward(
    logits_ptr, labels_ptr, stats_ptr, divisor_ptr, dloss_ptr, dlogits_ptr, gap, n_cols, blocks, ignore_index,
    BLOCK: tl.constexpr, RAGGED: tl.constexpr,
):  # fmt: skip
    row, start = place(blocks, BLOCK)
    label, top, total = tl.load(labels_ptr + row), tl.load(stats_ptr + 2 * row), tl.load(stats_ptr + 2 * row + 1)
    scale = tl.load(dloss_ptr + row) if divisor_ptr is None else tl.load(dloss_ptr) / tl.load(divisor_ptr)
    kept, span = label != ignore_index, block(row, n_cols, start.to(tl.int32), BLOCK, RAGGED)
    _store_gradient(logits_ptr, dlogits_ptr, gap, span, label, kept, top, total, scale)
    if RAGGED and start == 0:
        _store_gradient(logits_ptr, dlogits_ptr, gap, ends(row, n_cols), label, kept, top, total, scale)


def _outputs(logits: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> tuple[Tensor, Tensor, Tensor]:
    """The loss; each row's maximum and sum of exponentials; and what a reduced loss was divided by."""
    check_rows("logits", logits, FLOATS, MAX_STREAM_WIDTH)
    check_tensor("labels", labels, INDICES, logits.shape[:-1])
    check_choice("reduction", reduction, ("mean", "sum", "none"))
    check_devices(logits=logits, labels=labels)
    loss_shape, divisor_shape = (labels.shape, (0,)) if reduction == "none" else ((), ())
    loss, stats, divisor = (
        logits.new_empty(shape, dtype=torch.float32) for shape in (loss_shape, (labels.numel(), 2), divisor_shape)
    )
    return loss, stats, divisor


@operator(_outputs)
def _cross_entropy(logits: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> tuple[Tensor, Tensor, Tensor]:
    loss, stats, divisor = _outputs(logits, labels, ignore_index, reduction)
    n_rows, n_cols, labels = labels.numel(), logits.shape[-1], labels.contiguous()
    losses = loss if reduction == "none" else loss.new_empty(n_rows)
    if n_rows:
        logits, gap = as_rows(logits)
        cross_entropy_forward[(n_rows,)](
            logits, labels, losses, stats, gap, n_cols, ignore_index, FORWARD_BLOCK, is_ragged(n_cols),
            num_warps=FORWARD_WARPS,
        )  # fmt: skip
    if reduction != "none":
        reduce_losses[(1,)](
            losses, labels, loss, divisor, n_rows, ignore_index, MEAN=reduction == "mean", BLOCK=4096, num_warps=16
        )
    return loss, stats, divisor


def _gradient(
    logits: Tensor, labels: Tensor, stats: Tensor, divisor: Tensor | None, dloss: Tensor, ignore_index: int
) -> Tensor:
    return empty_as(logits)


@operator(_gradient)
def _cross_entropy_backward(
    logits: Tensor, labels: Tensor, stats: Tensor, divisor: Tensor | None, dloss: Tensor, ignore_index: int
) -> Tensor:
    dlogits = _gradient(logits, labels, stats, divisor, dloss, ignore_index)
    if logits.numel():
        n_cols, (logits, gap) = logits.shape[-1], as_rows(logits)
        blocks = cdiv(n_cols, BACKWARD_BLOCK)
        cross_entropy_backward[(labels.numel() * blocks,)](
            logits, labels.contiguous(), stats, divisor, dloss.contiguous(), dlogits, gap, n_cols, blocks,
            ignore_index, BACKWARD_BLOCK, is_ragged(n_cols), num_warps=BACKWARD_WARPS,
        )  # fmt: skip
    return dlogits


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    (logits, labels, ctx.ignore_index, reduction), (_, stats, divisor) = inputs, output
    ctx.save_for_backward(logits, labels, stats, None if reduction == "none" else divisor)
    ctx.mark_non_differentiable(stats, divisor)
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, dloss: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    logits, labels, stats, divisor = ctx.saved_tensors
    if dloss is None:
        return None, None, None, None
    return _cross_entropy_backward(logits, labels, stats, divisor, dloss, ctx.ignore_index), None, None, None


_cross_entropy.registered.register_autograd(_differentiate, setup_context=_save)
