"""SwiGLU. Contiguous tensors are one long row, and the halves of a fused projection are rows with gaps."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from aegis_kernels._checks import FLOATS, check_devices, check_row_count, check_tensor
from aegis_kernels._operator import operator
from aegis_kernels._rows import as_rows, is_ragged, load, store
from aegis_kernels._sizes import cdiv, empty_as
from aegis_kernels._streams import block, ends, exp, place

BLOCK, WARPS = 1024, 4


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """`silu(gate) * up`."""
    return _swiglu(gate, up)


@triton.jit
def _forward(gate_ptr, up_ptr, y_ptr, gate_gap, up_gap, span):
    gate, up = load(gate_ptr, gate_gap, span), load(up_ptr, up_gap, span)
    store(y_ptr, span, gate / (1 + exp(-gate)) * up)


@triton.jit(do_not_specialize=["n_cols", "blocks"])
def swiglu_forward(
    gate_ptr, up_ptr, y_ptr, gate_gap, up_gap, n_cols, blocks, BLOCK: tl.constexpr, RAGGED: tl.constexpr
):
    row, start = place(blocks, BLOCK)
    _forward(gate_ptr, up_ptr, y_ptr, gate_gap, up_gap, block(row, n_cols, start, BLOCK, RAGGED))
    if RAGGED and start == 0:
        _forward(gate_ptr, up_ptr, y_ptr, gate_gap, up_gap, ends(row, n_cols))


@triton.jit
def _backward(gate_ptr, up_ptr, dy_ptr, dgate_ptr, dup_ptr, gate_gap, up_gap, dy_gap, span):
    gate, up, dy = load(gate_ptr, gate_gap, span), load(up_ptr, up_gap, span), load(dy_ptr, dy_gap, span)
    sigmoid = 1 / (1 + exp(-gate))
    store(dgate_ptr, span, dy * up * sigmoid * (1 + gate * (1 - sigmoid)))
    store(dup_ptr, span, dy * gate * sigmoid)


@triton.jit(do_not_specialize=["n_cols", "blocks"])
def swiglu_backward(
    gate_ptr, up_ptr, dy_ptr, dgate_ptr, dup_ptr, gate_gap, up_gap, dy_gap, n_cols, blocks,
    BLOCK: tl.constexpr, RAGGED: tl.constexpr,
):  # fmt: skip
    row, start = place(blocks, BLOCK)
    span = block(row, n_cols, start, BLOCK, RAGGED)
    _backward(gate_ptr, up_ptr, dy_ptr, dgate_ptr, dup_ptr, gate_gap, up_gap, dy_gap, span)
    if RAGGED and start == 0:
        _backward(gate_ptr, up_ptr, dy_ptr, dgate_ptr, dup_ptr, gate_gap, up_gap, dy_gap, ends(row, n_cols))


def _launch(kernel: Any, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> None:
    if not (size := outputs[0].numel()):
        return
    tensors, gaps = zip(*map(as_rows, inputs), strict=True)
    n_cols = outputs[0].shape[-1] if any(gaps) else size
    blocks = cdiv(n_cols, BLOCK)
    grid = (size // n_cols * blocks,) if any(gaps) else (blocks,)
    kernel[grid](*tensors, *outputs, *gaps, n_cols, blocks, BLOCK, is_ragged(n_cols), num_warps=WARPS)


def _output(gate: Tensor, up: Tensor) -> Tensor:
    check_tensor("gate", gate, FLOATS)
    check_row_count("gate", gate)
    check_tensor("up", up, (gate.dtype,), gate.shape)
    check_devices(gate=gate, up=up)
    return empty_as(gate)


@operator(_output)
def _swiglu(gate: Tensor, up: Tensor) -> Tensor:
    y = _output(gate, up)
    _launch(swiglu_forward, (gate, up), (y,))
    return y


def _gradients(gate: Tensor, up: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    return empty_as(gate), empty_as(up)


@operator(_gradients)
def _swiglu_backward(gate: Tensor, up: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    gradients = _gradients(gate, up, dy)
    _launch(swiglu_backward, (gate, up, dy), gradients)
    return gradients


def _save(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
    gate, up = ctx.saved_tensors
    return _swiglu_backward(gate, up, dy)


_swiglu.registered.register_autograd(_differentiate, setup_context=_save)
