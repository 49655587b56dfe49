"""Wrong arguments. Tensors on the meta device reach all of an operator but its launch."""

import subprocess
import sys

import pytest
import torch

import aegis_kernels as kernels


def meta(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


X, VECTOR, HEADS, LABELS = meta(3, 8), meta(8), meta(5, 4, 16), meta(3, dtype=torch.long)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("softmax", (torch.zeros(3),), ValueError, "`x` is on cpu, and must be on a CUDA device"),
        ("softmax", (meta(),), ValueError, "`x` is a scalar"),
        ("softmax", (meta(3, dtype=torch.float64),), TypeError, "`x` is torch.float64, and must be torch.bfloat16 or"),
        ("rms_norm", (X, meta(7)), ValueError, "`weight` has shape (7,), and must have shape (8,)"),
        ("rms_norm", (X, torch.zeros(8)), ValueError, "`weight` is on cpu, and must be on meta with `x`"),
        ("rms_norm", (meta(1, 65537),), ValueError, "is 65537, over the limit of 65536"),
        ("softmax", (meta(2, 2**29 + 1, 2),), ValueError, "which is over the limit of 1073741824 rows"),
        ("swiglu", (meta(2**31, 2), meta(2**31, 2)), ValueError, "which is over the limit of 1073741824 rows"),
        ("add_rms_norm", (X, X.half()), TypeError, "`residual` is torch.float16, and must be torch.bfloat16"),
        ("layer_norm", (X, VECTOR, X), ValueError, "`bias` has shape (3, 8)"),
        ("swiglu", (X, VECTOR), ValueError, "`up` has shape (8,), and must have shape (3, 8)"),
        ("rotary", (meta(5, 4, 15), X, X), ValueError, "with an even dim"),
        ("rotary", (HEADS, meta(4, 8), meta(4, 8)), ValueError, "`cos` has shape (4, 8), and must have shape (5, 8)"),
        ("rotary", (HEADS, meta(5, 8).requires_grad_(), meta(5, 8)), NotImplementedError, "no gradient for `cos`"),
        ("cross_entropy", (X, meta(3)), TypeError, "`labels` is torch.bfloat16, and must be torch.int64"),
        ("cross_entropy", (X, LABELS[:2]), ValueError, "`labels` has shape (2,), and must have shape (3,)"),
        ("cross_entropy", (X, LABELS, -100, "max"), ValueError, "`reduction` is 'max', and must be one of 'mean'"),
        ("matmul", (X, X), ValueError, "`b` has shape (3, 8), and must have shape (8, 8)"),
        ("matmul", (X, VECTOR), ValueError, "`b` has shape (8,), and must be a matrix"),
        ("matmul", (X.float(), X.float().T), TypeError, "`a` is torch.float32"),
        ("matmul", (X, X.T, None, "tanh"), ValueError, "`activation` is 'tanh'"),
        ("causal_attention", (HEADS, HEADS[:, :3], HEADS[:, :3]), ValueError, "3 heads, which must divide the 4"),
        ("causal_attention", (HEADS, HEADS[:4], HEADS[:4]), ValueError, "`k` has shape (4, 4, 16)"),
        ("causal_attention", (HEADS[None], HEADS[None], HEADS[None], LABELS), ValueError, "must be tokens, heads, dim"),
        ("causal_attention", (HEADS, HEADS, HEADS, LABELS[:1]), ValueError, "`cu_seqlens` has shape (1,)"),
        ("causal_attention", (HEADS, HEADS, HEADS, None, -1.0), ValueError, "`scale` is -1.0"),
    ],
)
def test_a_wrong_argument_is_named(name, arguments, error, message):
    with pytest.raises(error) as raised:
        getattr(kernels, name)(*arguments)
    assert message in str(raised.value)


def test_attention_says_that_it_has_no_gradient():
    q = meta(5, 4, 16).requires_grad_()
    with pytest.raises(NotImplementedError, match="`causal_attention` has no backward pass"):
        kernels.causal_attention(q, HEADS, HEADS).sum().backward()


def test_the_package_imports_nothing_else_of_aegis():
    script = "import sys, aegis_kernels; print({m.split('.')[0] for m in sys.modules if m.startswith('aegis')})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'aegis_kernels'}\n"
