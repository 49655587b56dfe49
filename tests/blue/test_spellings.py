"""The same defects in other styles of kernel and launch, each found by the search and run on the interpreter."""

import re
import textwrap

import pytest

from blue.healing import Defect, search
from blue.tiles import ALLOCATION, DOUBLE, GRID, LOAD, PADDED, STORE, TILES, WIDE, gathering, reducing
from targets import HEADER, edited

TALL = [{"m": 70_000, "n": 40}, {"n": 70}, {}]
ROWS_SECOND = edited(
    DOUBLE,
    ("row = tl.program_id(0)", "row = tl.program_id(1)"),
    ("cols = tl.program_id(1)", "cols = tl.program_id(0)"),
    ("m, n = x.shape", "m, n = x.shape\n    grid = (triton.cdiv(n, 32), m)"),
    (f"[{GRID}]", "[grid]"),
)
AXES = "row = tl.program_id(1)\n    cols = tl.program_id(0)", "row = tl.program_id(0)\n    cols = tl.program_id(1)"
COPY = """
@triton.jit
def copy(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    lanes, start = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1) * n
    tl.store(y_ptr + start + lanes, tl.load(x_ptr + start + lanes, lanes < n), lanes < n)

def candidate"""
UNBOUNDED = edited(DOUBLE, (LOAD, "tl.load(x_ptr + row * n + cols)"))
BLOCK = "tl.make_block_ptr({}, ({},), (1,), (tl.program_id(1) * BLOCK,), (BLOCK,), (0,))"

DEFECTS = {
    "a long grid that two kernels share": Defect(
        edited(
            ROWS_SECOND,
            ("def candidate", COPY),
            ("    return y", "    z = torch.empty_like(y)\n    copy[grid](y, z, n, 32)\n    return z"),
        ),
        TALL,
        [
            AXES,
            ("start = tl.program_id(0)", "start = tl.program_id(1)"),
            ("tl.program_id(1) * n", "tl.program_id(0) * n"),
            ("(triton.cdiv(n, 32), m)", GRID),
        ],
    ),
    "a long grid that a function returns": Defect(
        edited(
            ROWS_SECOND,
            ("(triton.cdiv(n, 32), m)", "tiles(m, n)"),
            ("def candidate", "def tiles(a, b):\n    return triton.cdiv(b, 32), a\n\ndef candidate"),
        ),
        TALL,
        [AXES, ("triton.cdiv(b, 32), a", "a, triton.cdiv(b, 32)")],
    ),
    "a capped grid with no loop": Defect(edited(DOUBLE, ("[(m,", "[(min(m, 2),")), WIDE, [("min(m, 2)", "m")]),
    "a flat grid that the kernel splits rounding down": Defect(
        edited(
            DOUBLE,
            (GRID, "(m * triton.cdiv(n, 32),)"),
            ("row = tl.program_id(0)", "across = n // BLOCK\n    row = tl.program_id(0) // across"),
            ("tl.program_id(1)", "tl.program_id(0) % across"),
        ),
        [{"n": 70}, {"n": 64}],
        [("n // BLOCK", "tl.cdiv(n, BLOCK)")],
    ),
    "a short grid, launched by a name with unpacked arguments": Defect(
        edited(
            DOUBLE,
            ("y_ptr, n,", "y_ptr, pitch, step, n,"),
            (f"kernel[{GRID}](x, y, n,", "pair, launch = (x, y), kernel[(m, 1)]\n    launch(*pair, *x.stride(), n,"),
        ),
        WIDE,
        [("(m, 1)", GRID)],
    ),
    "a flag from a named heuristic": Defect(
        edited(
            DOUBLE,
            (
                "@triton.jit",
                "def whole(args):\n    return args['n'] % 16 == 0\n\n@triton.heuristics({'EVEN': whole})\n@triton.jit",
            ),
            ("BLOCK: tl.constexpr", "BLOCK: tl.constexpr, EVEN: tl.constexpr"),
            ("x, mask=cols < n)", "x, mask=None if EVEN else cols < n)"),
        ),
        [{"n": 48}, {"n": 64}, {}],
        [("% 16", "% args['BLOCK']")],
    ),
    "a block from a heuristic": Defect(
        edited(
            DOUBLE,
            ("@triton.jit", "@triton.heuristics({'BLOCK': lambda args: args['n']})\n@triton.jit"),
            (f"{GRID}](x, y, n, BLOCK=32", "(m,)](x, y, n"),
        ),
        WIDE,
        [("args['n']", "triton.next_power_of_2(args['n'])")],
    ),
    "a block pointer with another size": Defect(
        edited(
            DOUBLE,
            ("y_ptr, n,", "y_ptr, m, n,"),
            ("(x, y, n", "(x, y, m, n"),
            (STORE, f"tl.store({BLOCK.format('y_ptr + row * n', 'm')}, 2 * x, boundary_check=(0,))"),
        ),
        WIDE,
        [("n, (m,)", "n, (n,)")],
    ),
    "a sentinel in a block pointer": Defect(
        edited(
            gathering("torch.arange(m) - 1", PADDED),
            (
                "x_ptr + at * n + cols, mask=cols < n, other=0.0",
                f"{BLOCK.format('x_ptr + at * n', 'n')}, boundary_check=(0,)",
            ),
            ("cols, 2 * x", "cols, tl.where(at < 0, 0.0, 2 * x)"),
        ),
        WIDE,
        [("at * n", "tl.maximum(at, 0) * n")],
    ),
    "a sentinel that says where to write": Defect(
        edited(
            gathering("torch.arange(m) - 1", "torch.cat([2 * x[1:], 0 * x[:1]])"),
            ("x_ptr + at", "x_ptr + row"),
            ("y_ptr + row", "y_ptr + at"),
            (ALLOCATION, "torch.zeros_like(x)"),
        ),
        WIDE,
        [("    x = tl.load", "    if at < 0:\n        return\n    x = tl.load")],
    ),
    "a race on a value that only a branch updates": Defect(
        reducing(
            "x[:, 32:].sum(1)",
            "old = tl.load(y_ptr + row)\n    if tl.program_id(1) > 0:\n        old += tl.sum(x)\n"
            "    tl.store(y_ptr + row, old)",
            "x.new_zeros(m)",
        ),
        WIDE,
        [
            ("tl.load(y_ptr + row)", "tl.full((y_ptr + row).shape, 0.0, (y_ptr + row).dtype.element_ty)"),
            ("tl.store(y_ptr + row, old)", 'tl.atomic_add(y_ptr + row, old, sem="relaxed")'),
        ],
    ),
    "a race that an unwritten output hides": Defect(
        reducing("x.sum(1)", "tl.store(y_ptr + row, tl.fma(tl.sum(x), 1.0, tl.load(y_ptr + row)))", "x.new_empty(m)"),
        WIDE,
        [
            ("tl.store", "tl.atomic_add"),
            ("tl.fma(tl.sum(x), 1.0, tl.load(y_ptr + row))", 'tl.sum(x) * 1.0, sem="relaxed"'),
            ("new_empty", "new_zeros"),
        ],
    ),
}


@pytest.mark.parametrize("name", DEFECTS)
def test_is_mended(tmp_path, name):
    DEFECTS[name].check(tmp_path)


def test_names_that_mislead_change_nothing(tmp_path):
    lies = {"cols": "n_rows", "row": "mask", "BLOCK": "numel", "x_ptr": "out_ptr", "y_ptr": "stride", "n": "BLOCK_M"}

    def renamed(text):
        return re.sub(r"\w+", lambda word: lies.get(word[0], word[0]), text)

    head, kernel = edited(UNBOUNDED, (GRID, "(m, n // 32)")).split("@triton.jit")
    patch = [
        (renamed(old), renamed(new))
        for old, new in (("n // 32", "triton.cdiv(n, 32)"), ("+ cols)", "+ cols, mask=cols < n)"))
    ]
    Defect(f"{head}@triton.jit{renamed(kernel)}", WIDE, patch).check(tmp_path)


def test_a_librarys_kernel_and_its_helper_are_patched_in_their_own_files(tmp_path):
    kernel = textwrap.dedent(TILES)
    calling = edited(kernel, (LOAD, "fetch(x_ptr + row * n, cols)"))
    library = {
        "shelf/__init__.py": "",
        "shelf/reading.py": f"{HEADER}\n@triton.jit\ndef fetch(start, at):\n    return tl.load(start + at)\n",
        "shelf/ops.py": f"{HEADER}\nfrom .reading import fetch\n{calling}",
    }
    checkout, path = tmp_path / "a checkout", tmp_path / "targets" / "target.py"
    target = edited(DOUBLE, (kernel, "\nfrom shelf.ops import kernel\n"))
    for file, text in {path: target, **{checkout / name: text for name, text in library.items()}}.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    files = {name: data.decode() for name, data in search(path, WIDE, [checkout]).draft.files.items()}

    assert files["target.py"] == target
    assert files["shelf/ops.py"] == edited(library["shelf/ops.py"], ("n, cols)", "n, cols, n)"))
    assert files["shelf/reading.py"] == edited(
        library["shelf/reading.py"], (", at)", ", at, n)"), ("+ at)", "+ at, mask=at < n)")
    )
    assert {name: (checkout / name).read_text() for name in library} == library
