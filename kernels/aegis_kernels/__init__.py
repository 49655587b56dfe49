"""Triton kernels that take any layout and size, and move ragged rows 16 bytes at a time, as they do aligned ones.

`aegis_kernels.reference` has each function in plain PyTorch.
"""

from aegis_kernels._attention import causal_attention
from aegis_kernels._cross_entropy import cross_entropy
from aegis_kernels._matmul import matmul
from aegis_kernels._norm import add_rms_norm, layer_norm, rms_norm
from aegis_kernels._rotary import rotary
from aegis_kernels._softmax import softmax
from aegis_kernels._swiglu import swiglu

__all__ = [
    "add_rms_norm",
    "causal_attention",
    "cross_entropy",
    "layer_norm",
    "matmul",
    "rms_norm",
    "rotary",
    "softmax",
    "swiglu",
]
