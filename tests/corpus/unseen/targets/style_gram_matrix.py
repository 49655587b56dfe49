import torch
import triton
import triton.language as tl

DOMAIN = {"channels": range(1, 2049), "pixels": range(1, 16385)}


def inputs(channels=48, pixels=64):
    return (torch.randn(channels, pixels, dtype=torch.float16) * 0.1,)


def reference(features):
    f = features.float()
    return (f @ f.T / f.shape[1]).half()


@triton.jit
def gram_kernel(
    f_ptr, g_ptr,
    M, K,
    stride_fm, stride_fk,
    stride_gm, stride_gn,
    BLOCK_SIZE_M: tl.constexpr, BLOCK_SIZE_K: tl.constexpr,
):
    """G = F @ F.T / K, for F of shape (M, K)."""
    pid = tl.program_id(axis=0)
    num_pid_n = tl.cdiv(M, BLOCK_SIZE_M)
    offs_m = (pid // num_pid_n) * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)
    offs_n = (pid % num_pid_n) * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)
    offs_k = tl.arange(0, BLOCK_SIZE_K)
    a_ptrs = f_ptr + ((offs_m % M)[:, None] * stride_fm + offs_k[None, :] * stride_fk)
    b_ptrs = f_ptr + (offs_k[:, None] * stride_fk + (offs_n % M)[None, :] * stride_fm)

    accumulator = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_M), dtype=tl.float32)
    for _ in range(0, tl.cdiv(K, BLOCK_SIZE_K)):
        k_mask = offs_k < K
        a = tl.load(a_ptrs, mask=k_mask[None, :], other=0.0)
        b = tl.load(b_ptrs, mask=k_mask[:, None], other=0.0)
        accumulator = tl.dot(a, b, accumulator)
        a_ptrs += BLOCK_SIZE_K * stride_fk
        b_ptrs += BLOCK_SIZE_K * stride_fk
    g = (accumulator / K).to(tl.float16)

    g_ptrs = g_ptr + stride_gm * offs_m[:, None] + stride_gn * offs_n[None, :]
    tl.store(g_ptrs, g, mask=(offs_m[:, None] < M) & (offs_n[None, :] < M))


def candidate(features):
    M, K = features.shape
    gram = torch.empty((M, M), device=features.device, dtype=torch.float16)
    grid = lambda META: (triton.cdiv(M, META["BLOCK_SIZE_M"]) ** 2,)
    gram_kernel[grid](features, gram, M, K, *features.stride(), *gram.stride(), BLOCK_SIZE_M=32, BLOCK_SIZE_K=32)
    return gram
