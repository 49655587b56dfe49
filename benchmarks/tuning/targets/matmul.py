"""A tiled matmul, whose tiles run in groups that share their operands in L2."""

import torch
import triton
import triton.language as tl

DOMAIN = {"m": range(1, 2**14 + 1), "n": range(1, 2**14 + 1), "k": range(1, 2**14 + 1)}
BENCH = [{"m": 4093, "n": 4099, "k": 4097}]


def inputs(m=136, n=144, k=48):
    return torch.randn(m, k, dtype=torch.bfloat16), torch.randn(k, n, dtype=torch.bfloat16)


def reference(a, b):
    return (a.float() @ b.float()).to(a.dtype)


@triton.jit
def matmul_kernel(
    a_ptr, b_ptr, c_ptr, M, N, K, stride_am, stride_ak, stride_bk, stride_bn,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    pid = tl.program_id(0)
    group_tiles = GROUP * tl.cdiv(N, BLOCK_N)
    first_m = pid // group_tiles * GROUP
    height = min(tl.cdiv(M, BLOCK_M) - first_m, GROUP)
    pid_m = first_m + pid % group_tiles % height
    pid_n = pid % group_tiles // height
    rows = pid_m * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = pid_n * BLOCK_N + tl.arange(0, BLOCK_N)
    inner = tl.arange(0, BLOCK_K)
    a_ptrs = a_ptr + rows[:, None] * stride_am + inner[None, :] * stride_ak
    b_ptrs = b_ptr + inner[:, None] * stride_bk + cols[None, :] * stride_bn
    product = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(0, K, BLOCK_K):
        a = tl.load(a_ptrs, mask=(rows[:, None] < M) & (inner[None, :] < K - k), other=0.0)
        b = tl.load(b_ptrs, mask=(inner[:, None] < K - k) & (cols[None, :] < N), other=0.0)
        product = tl.dot(a, b, product)
        a_ptrs += BLOCK_K * stride_ak
        b_ptrs += BLOCK_K * stride_bk
    tl.store(c_ptr + rows[:, None] * N + cols[None, :], product, mask=(rows[:, None] < M) & (cols[None, :] < N))


def candidate(a, b):
    M, K = a.shape
    N = b.shape[1]
    c = a.new_empty(M, N)
    matmul_kernel[lambda meta: (triton.cdiv(M, meta["BLOCK_M"]) * triton.cdiv(N, meta["BLOCK_N"]),)](
        a, b, c, M, N, K, a.stride(0), a.stride(1), b.stride(0), b.stride(1),
        BLOCK_M=128, BLOCK_N=128, BLOCK_K=32, GROUP=8, num_warps=8,
    )  # fmt: skip
    return c
