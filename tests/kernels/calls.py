"""Arguments for each function, and the comparison of both passes with the reference."""

import torch

import aegis_kernels
from aegis_kernels import reference

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32
ROW_WISE = ["rms_norm", "add_rms_norm", "layer_norm", "softmax", "swiglu", "cross_entropy"]


def randn(*shape, dtype=BF16, device="cpu"):
    return torch.randn(shape, dtype=dtype, device=device)


def row_arguments(name, rows, cols, dtype=BF16, device="cpu"):
    shapes = {
        "rms_norm": [(rows, cols), (cols,)],
        "add_rms_norm": [(rows, cols), (rows, cols), (cols,)],
        "layer_norm": [(rows, cols), (cols,), (cols,)],
        "swiglu": [(rows, cols), (rows, cols)],
    }.get(name, [(rows, cols)])
    tensors = [randn(*shape, dtype=dtype, device=device) for shape in shapes]
    if name == "cross_entropy":
        labels = torch.randint(cols, (rows,), device=device)
        labels[1::3] = -100
        return [*tensors, labels, -100, "none"]
    return tensors


def arguments(name, rows=3):
    if name == "rotary":
        return [randn(2, rows, 3, 80), randn(rows, 40), randn(rows, 40)]
    if name == "matmul":
        return [randn(5 * rows, 67), randn(67, 35) / 8, randn(35), "silu"]
    if name == "causal_attention":
        return [randn(2, rows, 2, 64), randn(2, rows, 1, 64), randn(2, rows, 1, 64)]
    return row_arguments(name, rows, 1027)


def packed_arguments(dim, dtype=BF16, device="cpu"):
    """Slices of one projection, in sequences that are empty, of one token, and of several tiles."""
    cuts = torch.tensor([0, 1, 1, 129, 700, 1212, 1213, 1500], dtype=torch.int32)
    return [*randn(1500, 10, dim, dtype=dtype, device=device).split([6, 2, 2], 1), cuts]


# Between them, these launch every kernel. Each is ragged, with the launch settings of a model's sizes.
MODEL_SIZED = {
    "add_rms_norm": lambda: ("add_rms_norm", row_arguments("add_rms_norm", 1201, 4099)),
    "layer_norm": lambda: ("layer_norm", row_arguments("layer_norm", 1201, 4099)),
    "softmax": lambda: ("softmax", row_arguments("softmax", 301, 4099)),
    "long softmax": lambda: ("softmax", row_arguments("softmax", 9, 50257)),
    "swiglu": lambda: ("swiglu", row_arguments("swiglu", 301, 4099)),
    "cross_entropy": lambda: ("cross_entropy", row_arguments("cross_entropy", 9, 50257)[:2]),
    "rotary": lambda: ("rotary", arguments("rotary", 301)),
    "matmul": lambda: ("matmul", [randn(4093, 264), randn(264, 4099) / 16, randn(4099), None]),
    "decode matmul": lambda: ("matmul", [randn(7, 1024), randn(1024, 1024).T / 32, randn(1024), "gelu"]),
    "causal_attention": lambda: ("causal_attention", packed_arguments(128)),
}


def moved(given, device):
    return [value.to(device) if isinstance(value, torch.Tensor) else value for value in given]


def laid_out(x, layout):
    if layout == "offset":
        return x.new_empty(x.numel() + 1)[1:].view(x.shape).copy_(x)
    if layout == "transposed" and x.ndim > 1:
        return x.mT.contiguous().mT
    if layout in ("odd gaps", "aligned gaps") and x.ndim:
        gap = 3 if layout == "odd gaps" else 32
        return x.new_full((*x.shape[:-1], x.shape[-1] + gap), torch.nan)[..., : x.shape[-1]].copy_(x)
    if layout == "broadcast" and x.ndim:
        return x[:1].expand(x.shape)
    return x


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def with_leaves(name, given):
    """The arguments, in which each that has a gradient asks for it."""
    count = {"rotary": 1, "causal_attention": 0}.get(name, len(given))
    return [v.detach().requires_grad_(index < count) if is_float(v) else v for index, v in enumerate(given)]


def results(name, function, given, layout="contiguous"):
    """The outputs, and the gradients of every argument that has one."""
    given = with_leaves(name, [laid_out(value, layout) if is_float(value) else value for value in given])
    leaves = [value for value in given if is_float(value) and value.requires_grad]
    outputs = function(*given)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    torch.manual_seed(1)
    incoming = [laid_out(randn(*y.shape, device=y.device).to(y.dtype), layout) for y in outputs]
    return [*outputs, *(torch.autograd.grad(outputs, leaves, incoming) if leaves else ())]


def assert_matches(name, given, device, layout="contiguous", function=None):
    """Every element, to a unit in the last place of itself and two of its row's largest."""
    given = moved(given, device)
    found = results(name, function or getattr(aegis_kernels, name), given, layout)
    expected = results(name, getattr(reference, name), given, layout)
    unit = max(torch.finfo(given[0].dtype).eps, 2e-5)
    for index, (a, b) in enumerate(zip(found, expected, strict=True)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.numel():
            a, b = a.detach().float(), b.detach().float()
            allowed = unit * (b.abs() + 2 * b.abs().amax(-1, keepdim=True)) + 1e-7
            assert ((a - b).abs() <= allowed).all(), (index, ((a - b).abs() / allowed).max())
