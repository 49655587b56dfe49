import torch
import triton
import triton.language as tl

DOMAIN = {"signals": range(1, 2**16 + 1), "bins": range(1, 4098)}


def inputs(signals=6, bins=128):
    return torch.randn(signals, bins, 2), torch.randn(bins, 2)


def reference(spectrum, response):
    (a, b), (c, d) = spectrum.unbind(-1), response.unbind(-1)
    return torch.stack((a * c - b * d, a * d + b * c), dim=-1)


@triton.jit
def load_complex(base, idx, mask):
    re = tl.load(base + 2 * idx, mask=mask, other=0.0)
    im = tl.load(base + 2 * idx + 1, mask=mask, other=0.0)
    return re, im


@triton.jit
def store_complex(base, idx, re, im, mask):
    tl.store(base + 2 * idx, re, mask=mask)
    tl.store(base + 2 * idx + 1, im, mask=mask)


@triton.jit
def cmul(ar, ai, br, bi):
    return ar * br - ai * bi, ar * bi + ai * br


@triton.jit
def filter_kernel(U, H, Y, nbins, BLK: tl.constexpr):
    row = tl.program_id(0) * nbins * 2
    f = tl.program_id(1) * BLK + tl.arange(0, BLK)
    ok = f < nbins
    ur, ui = load_complex(U + row, f, ok)
    hr, hi = load_complex(H, f, ok)
    yr, yi = cmul(ur, ui, hr, hi)
    store_complex(Y + row, f, yr, yi, ok)


def candidate(spectrum, response):
    n, nbins, _ = spectrum.shape
    y = spectrum.new_empty(n, nbins, 2)
    filter_kernel[n, triton.cdiv(nbins, 128)](spectrum.contiguous(), response.contiguous(), y, nbins, 128)
    return y
