import torch
import triton
import triton.language as tl

DOMAIN = {
    "batch": range(1, 17),
    "kv_heads": range(1, 9),
    "n_rep": (1, 2, 4, 8),
    "seqlen": range(1, 2**15 + 1),
    "headdim": (64, 128),
    "dtype": (torch.float16, torch.float32),
}


def inputs(batch=2, kv_heads=2, n_rep=2, seqlen=20, headdim=64, dtype=torch.float16):
    return torch.randn(batch, kv_heads, seqlen, headdim, dtype=dtype), n_rep


def reference(kv, n_rep):
    return kv.repeat_interleave(n_rep, dim=1)


@triton.jit
def _repeat_kv_kernel(
    KV, Out,
    stride_kb, stride_kh, stride_kn, stride_kd,
    stride_ob, stride_oh, stride_on, stride_od,
    nheads, seqlen,
    N_REP: tl.constexpr, HEADDIM: tl.constexpr, BLOCK_N: tl.constexpr,
):
    start_n = tl.program_id(0) * BLOCK_N
    off_hb = tl.program_id(1).to(tl.int64)
    off_b = off_hb // nheads
    off_h = off_hb % nheads
    src = tl.make_block_ptr(
        base=KV + off_b * stride_kb + (off_h // N_REP) * stride_kh,
        shape=(seqlen, HEADDIM),
        strides=(stride_kn, stride_kd),
        offsets=(start_n, 0),
        block_shape=(BLOCK_N, HEADDIM),
        order=(1, 0),
    )
    dst = tl.make_block_ptr(
        base=Out + off_b * stride_ob + off_h * stride_oh,
        shape=(seqlen, HEADDIM),
        strides=(stride_on, stride_od),
        offsets=(start_n, 0),
        block_shape=(BLOCK_N, HEADDIM),
        order=(1, 0),
    )
    tl.store(dst, tl.load(src, boundary_check=(0,), padding_option="zero"), boundary_check=(0,))


def candidate(kv, n_rep):
    batch, kv_heads, seqlen, headdim = kv.shape
    nheads = kv_heads * n_rep
    out = kv.new_empty(batch, nheads, seqlen, headdim)
    grid = lambda META: (triton.cdiv(seqlen, META["BLOCK_N"]), batch * nheads)
    _repeat_kv_kernel[grid](
        kv, out, *kv.stride(), *out.stride(), nheads, seqlen, N_REP=n_rep, HEADDIM=headdim, BLOCK_N=32
    )
    return out
