"""Repairs to addresses, races, grids and autotuners, each found by the search and run on the interpreter."""

import pytest

from blue.healing import Defect
from blue.tiles import (
    ALLOCATION,
    BY_META,
    CONFIGS,
    DOUBLE,
    GRID,
    IN_PLACE,
    PADDED,
    TUNED,
    WHOLE_ROWS,
    WIDE,
    gathering,
    reducing,
    through_helper,
)
from targets import edited

DEFECTS = {
    "a helper that lacks the bound": Defect(
        through_helper("start, at", "tl.load(start + at)", "x_ptr + row * n, cols"),
        WIDE,
        [("start, at)", "start, at, n)"), ("start + at)", "start + at, mask=at < n)"), ("n, cols)", "n, cols, n)")],
    ),
    "a helper that knows only its block's start": Defect(
        through_helper(
            "start, SIZE: tl.constexpr",
            "tl.load(start + tl.arange(0, SIZE))",
            "x_ptr + row * n + tl.program_id(1) * BLOCK, BLOCK",
        ),
        WIDE,
        [
            ("start, SIZE", "start, bound, SIZE"),
            ("SIZE))", "SIZE), mask=tl.arange(0, SIZE) < bound)"),
            ("* BLOCK, BLOCK", "* BLOCK, n - tl.program_id(1) * BLOCK, BLOCK"),
        ],
    ),
    "a sentinel below the indices": Defect(
        gathering("torch.arange(m) - 1", PADDED), WIDE, [("mask=cols < n, other", "mask=(cols < n) & (at >= 0), other")]
    ),
    "a sentinel past the end": Defect(
        gathering("torch.arange(m) + 1", PADDED),
        WIDE,
        [
            ("mask=cols < n, other", "mask=(cols < n) & (at < m), other"),
            ("y_ptr, n,", "y_ptr, n, m,"),
            ("y, n,", "y, n, m,"),
        ],
    ),
    "a store that skips the sentinel's row": Defect(
        edited(
            gathering("torch.arange(m) - 1", PADDED),
            ("    x = tl.load", "    live = (cols < n) & (at >= 0)\n    x = tl.load"),
            ("mask=cols < n, other", "mask=live, other"),
            ("mask=cols < n)", "mask=live)"),
        ),
        WIDE,
        [("mask=live)", "mask=cols < n)")],
    ),
    "partial maxima that overwrite each other": Defect(
        reducing("x.amax(1)", 'tl.store(y_ptr + row, tl.max(tl.where(cols < n, x, float("-inf"))))', "x.new_empty(m)"),
        [*WIDE, {"n": 70, "values": "negative"}],
        [
            ("tl.store", "tl.atomic_max"),
            ("))))", '))), sem="relaxed")'),
            ("new_empty(m)", 'new_full((m,), float("-inf"))'),
        ],
    ),
    "an update of the loaded value": Defect(
        reducing(
            "-x.sum(1)",
            "old = tl.load(y_ptr + row)\n    old -= tl.sum(x)\n    tl.store(y_ptr + row, old)",
            "x.new_zeros(m)",
        ),
        WIDE,
        [
            ("tl.load(y_ptr + row)\n    old -= tl", "-tl"),
            ("tl.store(y_ptr + row, old)", 'tl.atomic_add(y_ptr + row, old, sem="relaxed")'),
        ],
    ),
    "one program clears what the others add to": Defect(
        reducing(
            "x.sum(1)",
            "if tl.program_id(1) == 0:\n        tl.store(y_ptr + row, 0.0)\n    tl.atomic_add(y_ptr + row, tl.sum(x))",
            "x.new_empty(m)",
        ),
        WIDE,
        [("    if tl.program_id(1) == 0:\n        tl.store(y_ptr + row, 0.0)\n", ""), ("new_empty", "new_zeros")],
    ),
    "atomics into half precision": Defect(
        reducing(
            "(x.float().sum(0) / 2).to(x.dtype)", "tl.atomic_add(y_ptr + cols, x / 2, mask=cols < n)", "x.new_zeros(n)"
        )
        .replace(
            "torch.randn(m, n, dtype=dtype)",
            "torch.rand(m, n, dtype=dtype) * (torch.arange(m) == 0)[:, None] * 4000 + 0.9",
        )
        .replace("def inputs", 'TOLERANCE = {"rtol": 2e-3}\ndef inputs'),
        [{"m": 40, "dtype": "torch.float16"}, {}],
        [
            ("new_zeros(n)", "new_zeros(n, dtype=torch.float32)"),
            ("    return y", "    y = y.to(x.dtype)\n    return y"),
        ],
    ),
    "a reversal in place": Defect(
        edited(
            DOUBLE,
            *IN_PLACE,
            ("return 2 * x", "return x.copy_(2 * x.flip(1))"),
            ("    x = tl.load(x_ptr + row * n + cols", "    x_ptr += row * n\n    x = tl.load(x_ptr + n - 1 - cols"),
            ("store(x_ptr + row * n", "store(x_ptr"),
        ),
        WIDE,
        [
            ("x_ptr, n,", "x_ptr, n, x_ptr_before,"),
            ("    x = tl.load(x_ptr", "    x_ptr_before += row * n\n    x = tl.load(x_ptr_before"),
            ("(x, n,", "(x, n, x.clone(),"),
        ],
    ),
    "a reversal in place, with gaps between the rows": Defect(
        edited(
            DOUBLE,
            *IN_PLACE,
            ("return 2 * x", "return x.copy_(2 * x.flip(1))"),
            ("load(x_ptr + row * n + cols", "load(x_ptr + row * pitch + n - 1 - cols"),
            ("store(x_ptr + row * n", "store(x_ptr + row * pitch"),
            ("x_ptr, n,", "x_ptr, pitch, n,"),
            ("(x, n,", "(x, x.stride(0), n,"),
        ),
        [{"n": 70, "layout": "sliced"}, {}],
        [
            ("pitch, n,", "pitch, n, x_ptr_before,"),
            ("load(x_ptr", "load(x_ptr_before"),
            ("(0), n,", "(0), n, x.new_empty_strided(x.shape, x.stride()).copy_(x),"),
        ],
    ),
    "a race on an exclusive or": Defect(
        reducing(
            "(x > 0).sum(0) % 2",
            "tl.store(y_ptr + cols, tl.load(y_ptr + cols, cols < n) ^ (x > 0), cols < n)",
            "x.new_zeros(n, dtype=torch.int64)",
        ),
        WIDE,
        [
            ("tl.store", "tl.atomic_xor"),
            ("tl.load(y_ptr + cols, cols < n) ^ (x > 0), cols < n", 'x > 0, cols < n, sem="relaxed"'),
        ],
    ),
    "one tensor for the input and the output": Defect(
        edited(
            DOUBLE, ("return 2 * x", "return 2 * x.flip(0)"), (ALLOCATION, "x.clone()"), ("(x, y, n", "(y, y, n")
        ).replace("x_ptr + row", "x_ptr + (tl.num_programs(0) - 1 - row)"),
        WIDE,
        [("(y, y, n", "(y.clone(), y, n")],
    ),
    "the strides of an argument that is written in place": Defect(
        edited(DOUBLE, *IN_PLACE, ("return 2 * x", "return x.mul_(2)")),
        [{"n": 70, "layout": "transposed"}, {"layout": "sliced"}, {}],
        [
            ("x_ptr, n,", "x_ptr, n, x_stride_0, x_stride_1,"),
            ("load(x_ptr + row * n + cols", "load(x_ptr + row * x_stride_0 + cols * x_stride_1"),
            ("store(x_ptr + row * n + cols", "store(x_ptr + row * x_stride_0 + cols * x_stride_1"),
            ("(x, n,", "(x, n, x.stride(0), x.stride(1),"),
        ],
    ),
    "an argument that is written in place as flat memory": Defect(
        edited(DOUBLE, *IN_PLACE, ("return 2 * x", "return x.mul_(2)"), (f"{GRID}](x, n", "(1, m * n)](x, m * n")),
        [{"layout": "sliced"}, {}],
        [
            ("    m, n = x.shape", "    x_given, x = x, x.contiguous()\n    m, n = x.shape"),
            ("BLOCK=32)\n", "BLOCK=32)\n    x = x_given.copy_(x.view_as(x_given))\n"),
        ],
    ),
    "a size of 1 that is converted": Defect(
        edited(DOUBLE, ("load(x_ptr + row * n", "load(x_ptr + row * n.to(tl.int64)")),
        WIDE,
        [("n.to(tl.int64)", "tl.cast(n, tl.int64)")],
    ),
    "two grid axes that can both be long": Defect(
        edited(DOUBLE, ("n, 32", "n, 1"), ("BLOCK=32", "BLOCK=1")),
        [{"n": 70_000, "m": 40}, {"m": 70_000, "n": 40}, {}],
        [
            ("y_ptr, n,", "y_ptr, n, m,"),
            ("row = tl.program_id(0)", "row = tl.program_id(0) % m"),
            ("tl.program_id(1) * BLOCK", "(tl.program_id(0) // m) * BLOCK"),
            ("(m, triton.cdiv(n, 1))](x, y, n,", "(m * triton.cdiv(n, 1),)](x, y, n, m,"),
        ],
    ),
    "a row that is longer than its one block": Defect(
        WHOLE_ROWS, WIDE, [("cols = ", "cols = tl.program_id(1) * BLOCK + "), ("(m,)", GRID)]
    ),
    "a config that is shorter than the row": Defect(
        edited(
            WHOLE_ROWS, *TUNED, ("return 2 * x", "return x - x.sum(1, True)"), ("cols, 2 * x", "cols, x - tl.sum(x)")
        ),
        [{"config": 0}, *CONFIGS],
        [
            (
                "@triton.jit",
                '@triton.heuristics({"BLOCK": lambda args: max(args["BLOCK"], triton.next_power_of_2(args["n"]))})\n'
                "@triton.jit",
            )
        ],
    ),
    "a config whose block spans two groups": Defect(
        edited(
            DOUBLE,
            *TUNED,
            BY_META,
            ("return 2 * x", "return x * (torch.arange(x.shape[1]) // 32)"),
            ("cols, 2 * x", "cols, x * (tl.program_id(1) * BLOCK // 32)"),
        ),
        CONFIGS,
        [("(16, 32, 64)", "(16, 32)")],
    ),
    "trials that add to a zeroed output": Defect(
        edited(reducing("x.sum(1)", "tl.atomic_add(y_ptr + row, tl.sum(x))", "x.new_zeros(m)"), *TUNED, BY_META),
        [{"trials": True}, {}],
        [('key=["n"]', 'key=["n"], reset_to_zero=["y_ptr"]')],
    ),
    "a short grid, an unmasked store and ignored strides": Defect(
        edited(DOUBLE, (GRID, "(m, n // 32)"), ("x, mask=cols < n)", "x)")),
        [{"n": 32, "layout": "sliced"}, *WIDE],
        [
            ("n // 32", "triton.cdiv(n, 32)"),
            ("2 * x)", "2 * x, mask=cols < n)"),
            ("    m, n = x.shape", "    x = x.contiguous()\n    m, n = x.shape"),
        ],
    ),
}


@pytest.mark.parametrize("name", DEFECTS)
def test_is_mended(tmp_path, name):
    DEFECTS[name].check(tmp_path)
