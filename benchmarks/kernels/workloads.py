"""What is timed: each operation, its peers, and its shapes. Everything is bf16."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import rivals
import torch
from rivals import EPS, liger
from torch.nn import functional
from torch.nn.attention import SDPBackend

import aegis_kernels
from aegis_kernels import reference

DEVICE = "cuda"


@dataclass(frozen=True)
class Operation:
    name: str
    inputs: Callable[..., tuple]
    reference: Callable
    contenders: dict[str, Callable]  # torch.compile is given "eager"
    # For each kind of shape. No setting was tuned on those that are held out.
    shapes: dict[str, list[tuple[int, ...]]]
    differentiable: int = 0  # how many of the leading inputs
    backward_tensors: int = 0  # the full-size tensors that a backward pass must read or write
    streams: int = 1  # how many leading inputs make up that full size
    flops: Callable[..., float] | None = None

    @property
    def key(self) -> str:
        """Its name on the command line."""
        return re.sub(r"\W+", "-", self.name.lower())


def randn(*shape):
    return torch.randn(shape, device=DEVICE, dtype=torch.bfloat16)


def rotary_inputs(batch, seq, heads, kv_heads, dim):
    angles = torch.randn(seq, dim // 2, device=DEVICE).repeat(1, 2)
    tables = angles.cos().bfloat16(), angles.sin().bfloat16()
    return randn(batch, seq, heads, dim), randn(batch, seq, kv_heads, dim), *tables


def on_q_and_k(rotary):
    def rotate(q, k, cos, sin):
        cos, sin = cos[:, : q.shape[-1] // 2], sin[:, : q.shape[-1] // 2]
        return rotary(q, cos, sin), rotary(k, cos, sin)

    return rotate


def attention_inputs(batch, seq, heads, kv_heads, dim):
    return randn(batch, seq, heads, dim), randn(batch, seq, kv_heads, dim), randn(batch, seq, kv_heads, dim)


def packed_cuts(sequences, longest):
    """Lengths from a seventh of the longest up, in no order, and none a multiple of a tile."""
    lengths = [(1 + index * 3 % 7) * longest // 7 | 1 for index in range(sequences)]
    return [sum(lengths[:index]) for index in range(sequences + 1)]


def packed_inputs(sequences, longest, heads, kv_heads, dim):
    cuts = packed_cuts(sequences, longest)
    q, k, v = (x[0] for x in attention_inputs(1, cuts[-1], heads, kv_heads, dim))
    return q, k, v, torch.tensor(cuts, device=DEVICE, dtype=torch.int32), longest | 1


def packed_flops(sequences, longest, heads, kv_heads, dim):
    return sum(2 * heads * dim * (end - start) ** 2 for start, end in pairwise(packed_cuts(sequences, longest)))


def rows(*held_out):
    return {"aligned": [(16384, 4096)], "ragged": [(16381, 4099)], "held-out": [*held_out], "decode": [(8, 4096)]}


OPERATIONS = [
    Operation(
        "RMSNorm",
        lambda m, n: (randn(m, n), randn(n)),
        reference.rms_norm,
        {
            "aegis": aegis_kernels.rms_norm,
            "eager": rivals.llama_rms_norm,
            "fused": rivals.torch_rms_norm,
            "Liger": liger("RMSNorm", EPS),
        },
        rows((23459, 2879), (9377, 7171)),
        differentiable=2,
        backward_tensors=3,
    ),
    Operation(
        "Add + RMSNorm",
        lambda m, n: (randn(m, n), randn(m, n), randn(n)),
        reference.add_rms_norm,
        {
            "aegis": aegis_kernels.add_rms_norm,
            "eager": rivals.after_adding(rivals.llama_rms_norm),
            "fused": rivals.after_adding(rivals.torch_rms_norm),
            "Liger": liger("FusedAddRMSNorm", EPS),
        },
        rows((43649, 1543), (11113, 6007)),
        differentiable=3,
        backward_tensors=4,
    ),
    Operation(
        "LayerNorm",
        lambda m, n: (randn(m, n), randn(n), randn(n)),
        reference.layer_norm,
        {
            "aegis": aegis_kernels.layer_norm,
            "eager": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
            "Liger": liger("LayerNorm", 1e-5),
        },
        rows((19001, 3533), (9377, 7171)),
        differentiable=3,
        backward_tensors=3,
    ),
    Operation(
        "Softmax",
        lambda m, n: (randn(m, n),),
        reference.softmax,
        {"aegis": aegis_kernels.softmax, "eager": lambda x: x.softmax(-1), "Liger": liger("Softmax")},
        rows((43649, 1543), (6701, 10007)),
        differentiable=1,
        backward_tensors=3,
    ),
    Operation(
        "SwiGLU",
        lambda m, n: (randn(m, n), randn(m, n)),
        reference.swiglu,
        {
            "aegis": aegis_kernels.swiglu,
            "eager": lambda gate, up: functional.silu(gate) * up,
            "Liger": liger("SiLUMul"),
        },
        rows((6091, 11009)),
        differentiable=2,
        backward_tensors=5,
    ),
    Operation(
        "Rotary",
        rotary_inputs,
        on_q_and_k(reference.rotary),
        {"aegis": on_q_and_k(aegis_kernels.rotary), "eager": rivals.llama_rotary, "Liger": rivals.liger_rotary},
        {"aligned": [(4, 4096, 32, 8, 128)], "held-out": [(7, 3001, 36, 6, 96)], "decode": [(8, 1, 32, 8, 128)]},
        differentiable=2,
        backward_tensors=2,
        streams=2,
    ),
    Operation(
        "Cross entropy",
        lambda m, n: (randn(m, n), torch.randint(n, (m,), device=DEVICE)),
        reference.cross_entropy,
        {
            "aegis": aegis_kernels.cross_entropy,
            "eager": lambda logits, labels: functional.cross_entropy(logits.float(), labels),
            "fused": functional.cross_entropy,
            "Liger": rivals.liger_cross_entropy,
        },
        {"aligned": [(4096, 128256)], "ragged": [(4096, 50257)], "held-out": [(8191, 30522), (3001, 151669)]},
        differentiable=1,
        backward_tensors=2,
    ),
    Operation(
        "Matmul",
        lambda m, n, k: (randn(m, k), randn(k, n)),
        reference.matmul,
        {"aegis": aegis_kernels.matmul, "eager": torch.mm},
        {
            "aligned": [(8192, 8192, 8192), (4096, 4096, 4096), (4093, 4096, 4096)],
            "ragged": [(4093, 4099, 4097)],
            "held-out": [(6007, 3001, 5003)],
        },
        flops=lambda m, n, k: 2 * m * n * k,
    ),
    Operation(
        "Linear + GELU",
        lambda m, n, k: (randn(m, k), (randn(n, k) / k**0.5).T, randn(n)),
        lambda a, b, bias: reference.matmul(a, b, bias, "gelu_tanh"),
        {
            "aegis": lambda a, b, bias: aegis_kernels.matmul(a, b, bias, "gelu_tanh"),
            "eager": lambda a, b, bias: functional.gelu(torch.addmm(bias, a, b), approximate="tanh"),
            "fused": lambda a, b, bias: torch._addmm_activation(bias, a, b, use_gelu=True),
        },
        {"aligned": [(4096, 4096, 4096)], "decode": [(8, 4096, 4096)]},
        flops=lambda m, n, k: 2 * m * n * k,
    ),
    Operation(
        "Attention",
        attention_inputs,
        reference.causal_attention,
        {
            "aegis": aegis_kernels.causal_attention,
            "flash": rivals.sdpa(SDPBackend.FLASH_ATTENTION),
            "cuDNN": rivals.sdpa(SDPBackend.CUDNN_ATTENTION),
        },
        {"aligned": [(4, 4096, 32, 32, 128)], "held-out": [(5, 3001, 28, 4, 128)]},
        flops=lambda batch, seq, heads, _, dim: 2 * batch * heads * seq * seq * dim,
    ),
    Operation(
        "Packed attention",
        packed_inputs,
        lambda q, k, v, cuts, _: reference.causal_attention(q, k, v, cuts),
        {"aegis": lambda q, k, v, cuts, _: aegis_kernels.causal_attention(q, k, v, cuts), "flash": rivals.packed_flash},
        {"held-out": [(9, 5003, 32, 8, 128)]},
        flops=packed_flops,
    ),
]
