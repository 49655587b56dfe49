"""SwiGLU, as one flat elementwise kernel."""

import torch
import triton
import triton.language as tl

DOMAIN = {"rows": range(1, 2**17 + 1), "cols": range(1, 2**15 + 1), "dtype": (torch.bfloat16, torch.float32)}
BENCH = [{"rows": 16381, "cols": 4099}]


def inputs(rows=6, cols=200, dtype=torch.bfloat16):
    return torch.randn(rows, cols, dtype=dtype), torch.randn(rows, cols, dtype=dtype)


def reference(gate, up):
    return (torch.nn.functional.silu(gate.float()) * up.float()).to(gate.dtype)


@triton.jit
def swiglu_kernel(gate_ptr, up_ptr, y_ptr, n_elements, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n_elements
    gate = tl.load(gate_ptr + offsets, mask=mask).to(tl.float32)
    up = tl.load(up_ptr + offsets, mask=mask).to(tl.float32)
    tl.store(y_ptr + offsets, gate * tl.sigmoid(gate) * up, mask=mask)


def candidate(gate, up):
    gate, up = gate.contiguous(), up.contiguous()
    y = torch.empty_like(gate)
    n_elements = y.numel()
    swiglu_kernel[lambda meta: (triton.cdiv(n_elements, meta["BLOCK"]),)](gate, up, y, n_elements, BLOCK=1024)
    return y
