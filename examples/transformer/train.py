"""Trains a small Llama-style transformer for a few steps, and prints each step's loss and time.

The defaults are plain eager PyTorch. Every option computes the same thing in another way.
"""

import argparse
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EPS = 1e-6


@dataclass(frozen=True)
class Size:
    layers: int
    width: int
    heads: int
    vocabulary: int
    batch: int
    length: int


SIZES = {
    "tiny": Size(layers=2, width=32, heads=4, vocabulary=251, batch=2, length=384),
    "small": Size(layers=8, width=768, heads=12, vocabulary=50257, batch=8, length=1024),
}


def kernels():
    import aegis_kernels  # Only a GPU can run these.

    return aegis_kernels


def plain_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + EPS) * weight


def plain_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    future = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1)
    return scores.masked_fill(future, -math.inf).softmax(-1) @ v


def padded_head(x: Tensor, weight: Tensor) -> Tensor:
    """cuBLAS is several times slower where a row of its output is not a multiple of 16 bytes."""
    return F.linear(x, F.pad(weight, (0, 0, 0, -len(weight) % 64)))[..., : len(weight)]


WAYS = {
    "norm": {
        "plain": plain_norm,
        "torch": lambda x, weight: F.rms_norm(x, weight.shape, weight, EPS),
        "aegis": lambda x, weight: kernels().rms_norm(x, weight, EPS),
    },
    "attention": {
        "plain": plain_attention,
        "sdpa": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    },
    "swiglu": {"plain": lambda gate, up: F.silu(gate) * up, "aegis": lambda gate, up: kernels().swiglu(gate, up)},
    "head": {"plain": F.linear, "padded": padded_head},
    "loss": {
        "plain": lambda logits, labels: F.cross_entropy(logits.float(), labels),
        "aegis": lambda logits, labels: kernels().cross_entropy(logits, labels),
    },
}


class Block(nn.Module):
    def __init__(self, size: Size, ways: argparse.Namespace) -> None:
        super().__init__()
        self.heads, self.ways = size.heads, ways
        self.before_attention, self.before_mlp = (nn.Parameter(torch.ones(size.width)) for _ in range(2))
        self.qkv = nn.Linear(size.width, 3 * size.width, bias=False)
        self.out = nn.Linear(size.width, size.width, bias=False)
        self.gate, self.up = (nn.Linear(size.width, 3 * size.width, bias=False) for _ in range(2))
        self.down = nn.Linear(3 * size.width, size.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.ways.norm(x, self.before_attention))
        q, k, v = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(self.ways.attention(q, k, v).transpose(1, 2).flatten(2))
        normed = self.ways.norm(x, self.before_mlp)
        return x + self.down(self.ways.swiglu(self.gate(normed), self.up(normed)))


class Transformer(nn.Module):
    def __init__(self, size: Size, ways: argparse.Namespace) -> None:
        super().__init__()
        self.ways = ways
        self.embedding, self.positions, self.head = (
            nn.Parameter(0.02 * torch.randn(rows, size.width))
            for rows in (size.vocabulary, size.length, size.vocabulary)
        )
        self.blocks = nn.Sequential(*(Block(size, ways) for _ in range(size.layers)))
        self.before_head = nn.Parameter(torch.ones(size.width))

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        x = self.ways.norm(self.blocks(F.embedding(tokens, self.embedding) + self.positions), self.before_head)
        return self.ways.loss(self.ways.head(x.flatten(0, 1), self.head), labels.flatten())


def batch_of(size: Size) -> tuple[Tensor, Tensor]:
    """A random walk over a few of the tokens, so that there is something to learn at once."""
    walk = torch.randint(1, 4, (size.batch, size.length + 1)).cumsum(1) % 61 * (size.vocabulary // 61)
    return walk[:, :-1], walk[:, 1:]


def train(options: argparse.Namespace) -> Iterator[tuple[float, float]]:
    """Each step's loss, and its milliseconds."""
    size, on_gpu = SIZES[options.size], options.device == "cuda"
    ways = argparse.Namespace(**{part: choices[getattr(options, part)] for part, choices in WAYS.items()})
    torch.manual_seed(0)
    with torch.device(options.device):
        model, batches = Transformer(size, ways), [batch_of(size) for _ in range(options.steps)]
    fused = options.optimizer == "fused" or None  # False would also turn off PyTorch's default, `foreach`.
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.2 / size.width, fused=fused)
    forward = torch.compile(model) if options.compile else model
    clock = time.perf_counter if on_gpu else time.process_time  # CPU time leaves out a busy machine's other work.
    for batch in batches:
        start = clock()
        with torch.autocast(options.device, torch.bfloat16, enabled=on_gpu):
            loss = forward(*batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        value = loss.item()  # Waits for all the work that the stream holds.
        yield value, 1000 * (clock() - start)


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--size", choices=SIZES, default="tiny")
    parser.add_argument("--steps", type=int, default=12)
    for part, choices in WAYS.items():
        parser.add_argument(f"--{part}", choices=choices, default="plain")
    parser.add_argument("--optimizer", choices=("plain", "fused"), default="plain")
    parser.add_argument("--compile", action="store_true")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    for step, (loss, milliseconds) in enumerate(train(parse())):
        print(f"step={step} loss={loss:.6f} ms={milliseconds:.3f}")
