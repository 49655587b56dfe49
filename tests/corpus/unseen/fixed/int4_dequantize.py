import torch
import triton
import triton.language as tl

DOMAIN = {"n_groups": range(1, 2**22 + 1), "dtype": (torch.float16, torch.float32)}
GROUP_SIZE = 64


def inputs(n_groups=16, dtype=torch.float16):
    packed = torch.randint(0, 256, (n_groups * GROUP_SIZE // 2,), dtype=torch.uint8)
    return packed, torch.rand(n_groups, dtype=dtype)


def reference(packed, scales):
    codes = torch.stack((packed & 15, packed >> 4), dim=1).float() - 8
    return (codes.reshape(-1, GROUP_SIZE) * scales.float()[:, None]).flatten().to(scales.dtype)


@triton.jit
def _dequantize_int4(Q, S, W, n_bytes, BYTES_PER_GROUP: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    byte = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = byte < n_bytes
    q = tl.load(Q + byte, mask=mask, other=0).to(tl.int32)
    s = tl.load(S + byte // BYTES_PER_GROUP, mask=mask, other=0.0).to(tl.float32)

    # Two weights a byte, low nibble first, with a zero point of 8.
    lo = ((q & 0xF) - 8).to(tl.float32) * s
    hi = ((q >> 4) - 8).to(tl.float32) * s
    tl.store(W + 2 * byte, lo, mask=mask)
    tl.store(W + 2 * byte + 1, hi, mask=mask)


def candidate(packed, scales):
    n_bytes = packed.numel()
    W = torch.empty(2 * n_bytes, dtype=scales.dtype, device=packed.device)
    grid = lambda meta: (triton.cdiv(n_bytes, meta["BLOCK_SIZE"]),)
    _dequantize_int4[grid](
        packed.contiguous(), scales.contiguous(), W, n_bytes,
        BYTES_PER_GROUP=GROUP_SIZE // 2,
        BLOCK_SIZE=256,
    )
    return W
