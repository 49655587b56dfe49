"""A correct kernel over tiles of rows, and the edits that make other kernels of it."""

from blue.healing import target
from targets import edited

WIDE = [{"n": 70}, {}, {"m": 1, "n": 1}]
TILES = """
    @triton.jit
    def kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
        row = tl.program_id(0)
        cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * n + cols, mask=cols < n, other=0.0)
        tl.store(y_ptr + row * n + cols, 2 * x, mask=cols < n)
"""
LOAD = "tl.load(x_ptr + row * n + cols, mask=cols < n, other=0.0)"
STORE = "tl.store(y_ptr + row * n + cols, 2 * x, mask=cols < n)"
GRID, ALLOCATION = "(m, triton.cdiv(n, 32))", "torch.empty_like(x)"
DOUBLE = target("2 * x", TILES, f"y = {ALLOCATION}\nkernel[{GRID}](x, y, n, BLOCK=32)\nreturn y")
WHOLE_ROWS = edited(DOUBLE, ("tl.program_id(1) * BLOCK + ", ""), (GRID, "(m,)"))
TUNER = '@triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 32, 64)], key=["n"])\n'
TUNED = [("@triton.jit", f"{TUNER}@triton.jit"), (", BLOCK=32", "")]
BY_META = (GRID, 'lambda meta: (m, triton.cdiv(n, meta["BLOCK"]))')
CONFIGS = [{"n": 70, "config": config} for config in range(3)]
IN_PLACE = [
    ("def inputs", 'MUTATES = ("x",)\ndef inputs'),
    ("x_ptr, y_ptr", "x_ptr"),
    ("store(y_ptr", "store(x_ptr"),
    (f"    y = {ALLOCATION}\n", ""),
    ("(x, y, n", "(x, n"),
    ("return y", "return x"),
]


def reducing(reference, store, allocation):
    return edited(DOUBLE, ("return 2 * x", f"return {reference}"), (STORE, store), (ALLOCATION, allocation))


def gathering(indices, reference):
    """Row `i` of the output is twice row `ids[i]` of `x`, and zeros for a sentinel."""
    return edited(
        DOUBLE,
        ("dtype=dtype),", f"dtype=dtype), {indices}"),
        ("reference(x)", "reference(x, ids)"),
        ("candidate(x)", "candidate(x, ids)"),
        ("return 2 * x", f"return {reference}"),
        ("x_ptr, y_ptr", "x_ptr, ids_ptr, y_ptr"),
        ("(x, y, n", "(x, ids, y, n"),
        ("    x = tl.load(x_ptr + row", "    at = tl.load(ids_ptr + row)\n    x = tl.load(x_ptr + at"),
    )


def through_helper(parameters, body, arguments):
    helper = f"@triton.jit\ndef fetch({parameters}):\n    return {body}\n\n"
    return edited(DOUBLE, ("@triton.jit", f"{helper}@triton.jit"), (LOAD, f"fetch({arguments})"))


PADDED = "2 * torch.cat([x, 0 * x[:1]])[ids]"
