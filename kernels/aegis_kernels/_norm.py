"""RMSNorm, residual add + RMSNorm, and LayerNorm."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from aegis_kernels._checks import FLOATS, check_devices, check_rows, check_tensor
from aegis_kernels._norm_kernels import norm_backward, norm_forward, sum_partials
from aegis_kernels._operator import operator
from aegis_kernels._rows import VECTOR, as_rows, is_ragged
from aegis_kernels._sizes import cdiv, empty_as, gpu_at
from aegis_kernels._tiles import MAX_TILE_WIDTH, Tiling, tiling_for

# A thread of the backward pass takes all the registers that it may, so this many warps fill an SM.
WARPS_PER_SM = 8
# From this size on, repeating the weight and the bias saves more than its launch costs.
MANY_ELEMENTS = 2**24


def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> Tensor:
    """Divides each row of `x` by its root mean square, and multiplies it by `weight`."""
    return _norm(x, None, weight, None, float(eps), False)[0]


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> tuple[Tensor, Tensor]:
    """Returns the RMSNorm of `x + residual`, and that sum."""
    normed, added = _norm(x, residual, weight, None, float(eps), False)
    return normed, added


def layer_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """Gives each row of `x` a mean of 0 and a variance of 1, multiplies it by `weight` and adds `bias`."""
    return _norm(x, None, weight, bias, float(eps), True)[0]


def _outputs(
    x: Tensor, residual: Tensor | None, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool
) -> list[Tensor]:
    check_rows("x", x, FLOATS, MAX_TILE_WIDTH)
    if residual is not None:
        check_tensor("residual", residual, (x.dtype,), x.shape)
    for name, vector in ("weight", weight), ("bias", bias):
        if vector is not None:
            check_tensor(name, vector, FLOATS, (x.shape[-1],))
    check_devices(x=x, residual=residual, weight=weight, bias=bias)
    return [empty_as(x)] if residual is None else [empty_as(x), empty_as(x)]


@operator(_outputs)
def _norm(
    x: Tensor, residual: Tensor | None, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool
) -> list[Tensor]:
    outputs = _outputs(x, residual, weight, bias, eps, centred)
    if not x.numel():
        return outputs
    n_cols = x.shape[-1]
    n_rows, tiling = x.numel() // n_cols, tiling_for(n_cols)
    x, x_gap = as_rows(x)
    residual, residual_gap = (None, 0) if residual is None else as_rows(residual)
    ragged, repeated = is_ragged(n_cols), False
    if ragged and weight is not None and bias is not None and x.numel() >= MANY_ELEMENTS:
        repeated, (weight, bias) = True, torch.cat([weight] * VECTOR.value + [bias] * VECTOR.value).chunk(2)
    norm_forward[(tiling.count(n_rows),)](
        x, residual, _packed(weight), _packed(bias), outputs[0], None if residual is None else outputs[1],
        x_gap, residual_gap, n_rows, n_cols, eps, centred, tiling.rows, tiling.widths, ragged, repeated,
        num_warps=tiling.warps,
    )  # fmt: skip
    return outputs


def _packed(vector: Tensor | None) -> Tensor | None:
    return None if vector is None else vector.contiguous()


class _Sweep(NamedTuple):
    """How the backward pass goes through the rows."""

    tiling: Tiling
    programs_per_sm: int
    stages: int
    piped: int  # how many spans come through shared memory


def _backward_sweep(n_cols: int, inputs: int, element_bytes: int, shared_bytes: int) -> _Sweep:
    tiling = tiling_for(n_cols)
    elements = tiling.rows * sum(tiling.widths)
    programs_per_sm = max(WARPS_PER_SM // tiling.warps, 1)
    roomy = element_bytes == 2 and tiling.warps <= WARPS_PER_SM
    # One tile ahead, in registers, is the faster way where that keeps enough bytes in flight.
    if roomy and is_ragged(n_cols) and (len(tiling.widths) == 1 or inputs == 3):
        return _Sweep(tiling, programs_per_sm, 1, 0)
    # Each stage after the first keeps a tile of every input in shared memory, which the reductions need too.
    fitting = shared_bytes * 3 // 4 // (programs_per_sm * elements * inputs * element_bytes)
    return _Sweep(tiling, programs_per_sm, 1 + min(fitting, 2), len(tiling.widths))


def _gradients(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, dy: Tensor, dsum: Tensor | None, eps: float, centred: bool
) -> list[Tensor]:
    return [empty_as(tensor) for tensor in (x, weight, bias) if tensor is not None]


@operator(_gradients)
def _norm_backward(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, dy: Tensor, dsum: Tensor | None, eps: float, centred: bool
) -> list[Tensor]:
    gradients = _gradients(x, weight, bias, dy, dsum, eps, centred)
    if not x.numel():
        return [gradient.zero_() for gradient in gradients]
    n_cols, gpu = x.shape[-1], gpu_at(x.get_device())
    n_rows, inputs = x.numel() // n_cols, 2 if dsum is None else 3
    tiling, programs_per_sm, stages, piped = _backward_sweep(n_cols, inputs, x.element_size(), gpu.shared_bytes)
    n_tiles = tiling.count(n_rows)
    # Only tiles that lie a multiple of VECTOR apart are cut at the same columns.
    programs = min(n_tiles, max(gpu.sms * programs_per_sm // VECTOR.value, 1) * VECTOR.value)
    partials = [None if v is None else x.new_empty((programs, n_cols), dtype=torch.float32) for v in (weight, bias)]
    (x, x_gap), (dy, dy_gap) = as_rows(x), as_rows(dy)
    dsum, dsum_gap = (None, 0) if dsum is None else as_rows(dsum)
    norm_backward[(programs,)](
        x, _packed(weight), dy, dsum, gradients[0], *partials, x_gap, dy_gap, dsum_gap, n_rows, n_cols, n_tiles, eps,
        centred, tiling.rows, tiling.widths, is_ragged(n_cols), stages, piped, num_warps=tiling.warps,
    )  # fmt: skip
    for partial, gradient in zip((p for p in partials if p is not None), gradients[1:], strict=True):
        sum_partials[(cdiv(n_cols, 32),)](partial, gradient, programs, n_cols, ROWS=512, COLS=32, num_warps=16)
    return gradients


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    x, residual, weight, bias, ctx.eps, ctx.centred = inputs
    ctx.save_for_backward(x if residual is None else output[1], weight, bias)


def _differentiate(ctx: Any, incoming: list[Tensor]) -> tuple[Tensor | None, ...]:
    x, weight, bias = ctx.saved_tensors
    dsum = incoming[1] if len(incoming) > 1 else None
    dx, *others = _norm_backward(x, weight, bias, incoming[0], dsum, ctx.eps, ctx.centred)
    dweight, dbias = None if weight is None else others[0], None if bias is None else others[-1]
    return dx, None if dsum is None else dx, dweight, dbias, None, None


_norm.registered.register_autograd(_differentiate, setup_context=_save)
