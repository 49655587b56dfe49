import torch
import triton
import triton.language as tl

DOMAIN = {"nchunks": range(1, 4097), "chunk_size": range(1, 513)}


def inputs(nchunks=3, chunk_size=32):
    return (-(torch.rand(nchunks, chunk_size) * 0.1).cumsum(dim=1),)


def reference(dA_cumsum):
    return (dA_cumsum[:, :, None] - dA_cumsum[:, None, :]).tril().exp().tril()


@triton.jit
def _decay_matrix_fwd_kernel(
    # Pointers
    dA_cumsum_ptr, out_ptr,
    # Dimensions
    chunk_size,
    # Strides
    stride_dA_chunk, stride_dA_csize,
    stride_out_chunk, stride_out_m, stride_out_n,
    # Meta-parameters
    BLOCK_SIZE: tl.constexpr,
):
    pid_c = tl.program_id(axis=0)
    pid_m = tl.program_id(axis=1)
    pid_n = tl.program_id(axis=2)
    # No position attends to a later one, so there is nothing to compute above the diagonal.
    if pid_n > pid_m:
        return
    dA_cumsum_ptr += pid_c * stride_dA_chunk
    out_ptr += pid_c * stride_out_chunk

    offs_m = pid_m * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    offs_n = pid_n * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    dA_m = tl.load(dA_cumsum_ptr + offs_m * stride_dA_csize, mask=offs_m < chunk_size, other=0.0)
    dA_n = tl.load(dA_cumsum_ptr + offs_n * stride_dA_csize, mask=offs_n < chunk_size, other=0.0)
    causal = offs_m[:, None] >= offs_n[None, :]
    decay = tl.exp(tl.where(causal, dA_m[:, None] - dA_n[None, :], float("-inf")))

    out_ptrs = out_ptr + offs_m[:, None] * stride_out_m + offs_n[None, :] * stride_out_n
    tl.store(out_ptrs, decay, mask=(offs_m[:, None] < chunk_size) & (offs_n[None, :] < chunk_size))


def candidate(dA_cumsum):
    nchunks, chunk_size = dA_cumsum.shape
    out = dA_cumsum.new_empty((nchunks, chunk_size, chunk_size))
    ntiles = triton.cdiv(chunk_size, 32)
    _decay_matrix_fwd_kernel[(nchunks, ntiles, ntiles)](
        dA_cumsum, out,
        chunk_size,
        dA_cumsum.stride(0), dA_cumsum.stride(1),
        out.stride(0), out.stride(1), out.stride(2),
        BLOCK_SIZE=32,
    )
    return out
