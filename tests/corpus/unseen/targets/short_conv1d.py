import torch
import triton
import triton.language as tl

DOMAIN = {
    "B": range(1, 17),
    "T": range(1, 8193),
    "D": range(1, 4097),
    "W": (2, 3, 4),
    "dtype": (torch.float32, torch.float16),
}


def inputs(B=2, T=24, D=64, W=4, dtype=torch.float32):
    return torch.randn(B, T, D, dtype=dtype), torch.randn(D, W, dtype=dtype) * 0.01


def reference(x, weight):
    T, W = x.shape[1], weight.shape[1]
    padded = torch.nn.functional.pad(x.float(), (0, 0, W - 1, 0))
    return sum(padded[:, i : i + T] * weight[:, i].float() for i in range(W)).to(x.dtype)


@triton.autotune(
    configs=[triton.Config({"BT": BT}, num_warps=4) for BT in [64, 32]],
    key=["D", "W"],
)
@triton.jit(do_not_specialize=["T"])
def short_conv1d_fwd_kernel(
    x,
    y,
    weight,
    T,
    D: tl.constexpr,
    W: tl.constexpr,
    BT: tl.constexpr,
    BD: tl.constexpr,
):
    i_d, i_t, i_b = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    bos = i_b * T
    o_t = i_t * BT + tl.arange(0, BT)
    o_d = i_d * BD + tl.arange(0, BD)
    m_d = o_d < D

    b_y = tl.zeros([BT, BD], dtype=tl.float32)
    for i_w in tl.static_range(W):
        o_x = o_t + i_w - (W - 1)
        m_x = ((o_x >= 0) & (o_x < T))[:, None] & m_d[None, :]
        b_x = tl.load(x + (bos + o_x)[:, None] * D + o_d[None, :], mask=m_x, other=0).to(tl.float32)
        b_w = tl.load(weight + o_d * W + i_w).to(tl.float32)
        b_y += b_x * b_w[None, :]

    p_y = y + (bos + o_t)[:, None] * D + o_d[None, :]
    tl.store(p_y, b_y.to(y.dtype.element_ty), mask=(o_t < T)[:, None] & m_d[None, :])


def candidate(x, weight):
    x, weight = x.contiguous(), weight.contiguous()
    B, T, D = x.shape
    BD = 64
    NT = triton.cdiv(T, 64)
    y = x.new_empty(B, T, D)

    def grid(meta):
        return (triton.cdiv(D, meta["BD"]), NT, B)

    short_conv1d_fwd_kernel[grid](x=x, y=y, weight=weight, T=T, D=D, W=weight.shape[1], BD=BD)
    return y
