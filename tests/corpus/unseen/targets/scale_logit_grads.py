import torch
import triton
import triton.language as tl

DOMAIN = {
    "BT": range(1, 8193),
    "V": range(1, 2**17 + 1),
    "accumulation_steps": range(1, 65),
    "dtype": (torch.float32, torch.float16),
}
MUTATES = ("grad_logits",)


def inputs(BT=6, V=300, accumulation_steps=1, dtype=torch.float32):
    return torch.randn(BT, V, dtype=dtype), 1.0 / accumulation_steps


def reference(grad_logits, grad_output):
    return grad_logits.mul_(grad_output)


def get_autotune_configs():
    return [
        triton.Config({"BLOCK_SIZE": block_size}, num_warps=num_warps)
        for block_size, num_warps in ((512, 4), (2048, 8))
    ]


@triton.autotune(configs=get_autotune_configs(), key=["n_cols"])
@triton.jit
def scale_rows_kernel(
    X_ptr,
    X_row_stride,
    X_col_stride,
    grad_output,
    n_cols,
    BLOCK_SIZE: tl.constexpr,
):
    """Applies the upstream gradient in place, to avoid a second tensor of the logits' size."""
    program_id = tl.program_id(0).to(tl.int64)
    X_ptr += program_id * X_row_stride

    for i in range(0, n_cols, BLOCK_SIZE):
        X_offsets = i + tl.arange(0, BLOCK_SIZE)
        X_ptrs = X_ptr + X_offsets * X_col_stride
        X_block = tl.load(X_ptrs, mask=X_offsets < n_cols).to(tl.float32)
        tl.store(X_ptrs, X_block * grad_output, mask=X_offsets < n_cols)


def candidate(grad_logits, grad_output):
    BT, V = grad_logits.shape
    scale_rows_kernel[(BT,)](grad_logits, grad_logits.stride(-2), grad_logits.stride(-1), grad_output, V)
    return grad_logits
