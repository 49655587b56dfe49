import torch
import triton
import triton.language as tl

DOMAIN = {"s0": range(1, 2**16 + 1), "s1": range(1, 8193), "dtype": (torch.float32, torch.float16)}


def inputs(s0=8, s1=64, dtype=torch.float32):
    return torch.randn(s0, s1, dtype=dtype), torch.randn(s1, dtype=dtype), torch.randn(s1, dtype=dtype)


def reference(x, weight, bias):
    return (torch.tanh(0.5 * x.float()) * weight.float() + bias.float()).to(x.dtype)


@triton.jit
def triton_poi_fused_add_mul_tanh_0(in_ptr0, in_ptr1, in_ptr2, out_ptr0, ks0, xnumel, XBLOCK: tl.constexpr):
    xoffset = tl.program_id(0) * XBLOCK
    xindex = xoffset + tl.arange(0, XBLOCK)[:]
    xmask = xindex < xnumel
    x2 = xindex
    x0 = xindex % ks0
    tmp0 = tl.load(in_ptr0 + (x2), xmask).to(tl.float32)
    tmp8 = tl.load(in_ptr1 + (x0), xmask, eviction_policy="evict_last").to(tl.float32)
    tmp10 = tl.load(in_ptr2 + (x0), xmask, eviction_policy="evict_last").to(tl.float32)
    tmp1 = 0.5
    tmp2 = tmp0 * tmp1
    tmp3 = tl.exp(tmp2)
    tmp4 = tl.exp(-tmp2)
    tmp5 = tmp3 - tmp4
    tmp6 = tmp3 + tmp4
    tmp7 = tmp5 / tmp6
    tmp9 = tmp7 * tmp8
    tmp11 = tmp9 + tmp10
    tl.store(out_ptr0 + (x2), tmp11, xmask)


def call(args):
    arg0_1, arg1_1, arg2_1 = args
    args.clear()
    s0, s1 = arg0_1.size()
    buf0 = torch.empty_strided((s0, s1), (s1, 1), device=arg0_1.device, dtype=arg0_1.dtype)
    xnumel = s0 * s1
    grid_0 = max(1, xnumel // 256)
    triton_poi_fused_add_mul_tanh_0[(grid_0, 1, 1)](arg0_1, arg1_1, arg2_1, buf0, s1, xnumel, XBLOCK=256)
    return (buf0,)


def candidate(x, weight, bias):
    return call([x.contiguous(), weight.contiguous(), bias.contiguous()])[0]
