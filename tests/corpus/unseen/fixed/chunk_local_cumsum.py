import torch
import triton
import triton.language as tl

DOMAIN = {
    "B": range(1, 2049),
    "T": range(1, 4097),
    "H": range(1, 65),
    "chunk_size": (16, 32, 64),
    "dtype": (torch.float32, torch.float16),
}


def inputs(B=2, T=40, H=3, chunk_size=16, dtype=torch.float32):
    return torch.randn(B, T, H, dtype=dtype), chunk_size


def reference(g, chunk_size):
    return torch.cat([chunk.cumsum(dim=1) for chunk in g.float().split(chunk_size, dim=1)], dim=1)


@triton.jit(do_not_specialize=["T"])
def chunk_cumsum_kernel(
    g,
    o,
    T,
    H: tl.constexpr,
    BT: tl.constexpr,
):
    i_bh, i_t = tl.program_id(0), tl.program_id(1)
    i_b, i_h = i_bh // H, i_bh % H
    head = i_b * T * H + i_h

    p_g = tl.make_block_ptr(g + head, (T,), (H,), (i_t * BT,), (BT,), (0,))
    p_o = tl.make_block_ptr(o + head, (T,), (H,), (i_t * BT,), (BT,), (0,))
    # [BT]
    b_g = tl.load(p_g, boundary_check=(0,), padding_option="zero").to(tl.float32)
    tl.store(p_o, tl.cumsum(b_g, axis=0), boundary_check=(0,))


def candidate(g, chunk_size):
    B, T, H = g.shape
    NT = triton.cdiv(T, chunk_size)
    o = g.new_empty(B, T, H, dtype=torch.float)
    grid = (B * H, NT)
    chunk_cumsum_kernel[grid](g=g.contiguous(), o=o, T=T, H=H, BT=chunk_size)
    return o
