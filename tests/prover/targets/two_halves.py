"""One launch counts up through a `while`, and another down through a function that returns early."""

import torch
import triton
import triton.language as tl

DOMAIN = {"n": range(1, 5001)}


def inputs(n=300):
    return (torch.randn(n),)


def reference(x):
    return x * 2


@triton.jit
def upwards(x_ptr, y_ptr, n, stride, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    while start < n:
        offsets = start + tl.arange(0, BLOCK)
        tl.store(y_ptr + offsets, tl.load(x_ptr + offsets * stride, mask=offsets < n) * 2, mask=offsets < n)
        start += tl.num_programs(0) * BLOCK


@triton.jit
def one_tile(x_ptr, y_ptr, start, n, stride, BLOCK: tl.constexpr):
    offsets = start + tl.arange(0, BLOCK)
    if start + BLOCK <= n:
        tl.store(y_ptr + offsets, tl.load(x_ptr + offsets * stride) * 2)
        return
    tl.store(y_ptr + offsets, tl.load(x_ptr + offsets * stride, mask=offsets < n) * 2, mask=offsets < n)


@triton.jit
def downwards(x_ptr, y_ptr, n, stride, BLOCK: tl.constexpr):
    for tile in range(tl.cdiv(n, BLOCK) - 1, -1, -1):
        one_tile(x_ptr, y_ptr, tile * BLOCK, n, stride, BLOCK)


def candidate(x):
    n = int(x.numel())
    half, y = int(n / 2), x.new_empty(n)
    upwards[(3,)](x, y, half, x.stride(0), BLOCK=64)
    downwards[(1,)](x[half:], y[half:], n - half, x.stride(0), BLOCK=64)
    return y
