"""The large moves, on other ways to write the same kernels."""

import pytest

from blue.healing import target
from moves.lineage import Lineage
from targets import edited


@pytest.fixture
def lineage(tmp_path, device):
    def start(text, *edits):
        path = tmp_path / "target.py"
        path.write_text(edited(text, *edits))
        return Lineage(path, device, m=203, n=1027)

    return start


SCALED = target(
    "x / x.abs().sum(1, keepdim=True) * w",
    """
    @triton.jit
    def total(x):
        return tl.sum(x, 0)

    @triton.jit
    def norm(x, SCALE: tl.constexpr = 1):
        x = tl.abs(x)
        return total(x * SCALE)

    @triton.jit
    def kernel(X, W, Y, n, BLOCK: tl.constexpr):
        row = tl.program_id(0).to(tl.int64)
        cols = tl.arange(0, BLOCK)
        x = tl.load(X + row * n + cols, cols < n, 0.0)
        size = tl.sum(tl.abs(x))
        tl.store(Y + row * n + cols, x / size * tl.load(W + cols, cols < n), cols < n)
    """,
    """
    y = x.new_empty(m, n)
    kernel[(m,)](x.contiguous(), w.contiguous(), y, n, BLOCK=triton.next_power_of_2(n))
    return y
    """,
    inputs="torch.randn(m, n, dtype=dtype), torch.randn(n, dtype=dtype)",
    names="x, w",
)
ROWS = {"m": 5, "n": 35}


@pytest.mark.parametrize(
    "size",
    [
        "norm(x)",
        "tl.sum(input=tl.abs(x), axis=0)",
        "tl.zeros([1], tl.float32) + tl.sum(tl.abs(x), 0, keep_dims=True)",
        "tl.sum(tl.abs(x))\n    tl.debug_barrier()",
    ],
    ids=["in helpers", "by keyword", "as one element", "with a barrier"],
)
def test_a_row_is_peeled_however_it_is_reduced(lineage, size):
    with lineage(SCALED, ("tl.sum(tl.abs(x))", size)) as line:
        line.take("peeling").check(ROWS, layouts=["contiguous"])


def test_triton_may_be_imported_through_another_module(lineage, tmp_path):
    imports = "import triton\nimport triton.language as tl"
    (tmp_path / "shim.py").write_text(imports)
    with lineage(SCALED, (imports, "from shim import tl, triton")) as line:
        line.take("peeling").take("repeating").check(ROWS, layouts=["contiguous"])
        assert "import triton" not in line.text


def test_a_block_that_a_heuristic_sets_is_fitted_under_an_autotuner(lineage):
    decorators = """@triton.autotune([triton.Config({}, num_warps=2)], key=[])
@triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["n"])})
@triton.jit
def kernel"""
    with lineage(SCALED, (", BLOCK=triton.next_power_of_2(n)", ""), ("@triton.jit\ndef kernel", decorators)) as line:
        line.take("peeling").take("blocks", "from 2048 to 1024").check(ROWS, layouts=["contiguous"])


def test_a_helper_that_may_return_early_is_not_written_out(lineage):
    early = ("    x = tl.abs(x)\n", "    if SCALE == 1:\n        return total(tl.abs(x))\n")
    with lineage(SCALED, ("tl.sum(tl.abs(x))", "norm(x)"), early) as line:
        assert not line.offers("peeling")


LOAD_A = "tl.load(A + rows[:, None] * K + inner[None, :], (rows[:, None] < M) & (inner[None, :] < K), 0.0)"
DENSE = target(
    "(x.float() @ w.float()).to(x.dtype)",
    f"""
    @triton.jit
    def tile(P, rows, cols, height, width):
        inside = (rows[:, None] < height) & (cols[None, :] < width)
        return tl.load(P + rows[:, None] * width + cols[None, :], inside, 0.0)

    @triton.jit
    def kernel(A, B, C, M, K, pitch, TILE: tl.constexpr):
        rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
        cols = tl.program_id(1) * TILE + tl.arange(0, TILE)
        total = tl.zeros((TILE, TILE), tl.float32)
        for k in range(0, K, TILE):
            inner = k + tl.arange(0, TILE)
            a = {LOAD_A}
            b = tl.load(B + inner[:, None] * pitch + cols[None, :], (inner[:, None] < K) & (cols[None, :] < M), 0.0)
            total += tl.dot(a, b)
        tl.store(C + rows[:, None] * M + cols[None, :], total, (rows[:, None] < M) & (cols[None, :] < M))
    """,
    """
    y, w = x.new_empty(m, m), w.contiguous()
    pitch = w.stride(0)
    kernel[triton.cdiv(m, 32), triton.cdiv(m, 32)](x.contiguous(), w, y, m, n, pitch, TILE=32)
    return y
    """,
    inputs="torch.randn(m, n).half(), torch.randn(n, m).half()",
    names="x, w",
)
LOAD_B = DENSE.partition(" b = ")[2].partition("\n")[0]
IN_HELPERS = [(LOAD_A, "tile(A, rows, inner, M, K)"), (LOAD_B, "tile(B, inner, cols, K, M)")]
BLOCK_A = "tl.make_block_ptr(A, (M, K), (K, 1), (tl.program_id(0) * TILE, k), (TILE, TILE), (1, 0))"


@pytest.mark.parametrize(
    "edits",
    [
        [],
        [("n, pitch, TILE=", "n, w.stride(0), TILE="), ("C + rows[:, None] * M", "C + rows[:, None] * pitch")],
        IN_HELPERS,
        [(LOAD_A, f'tl.load({BLOCK_A}, boundary_check=(0, 1), padding_option="zero")')],
    ],
    ids=["a size and a name", "shared with the result", "in a helper", "in a block pointer"],
)
def test_both_operands_are_padded_however_their_strides_come(lineage, edits):
    with lineage(DENSE, *edits) as line:
        line.take("padding", "`x.contiguous()` and `w`").check({"m": 35, "n": 37}, layouts=["contiguous"])


def test_a_loop_that_loads_through_helpers_gets_stages(lineage):
    with lineage(DENSE, *IN_HELPERS) as line:
        assert len(line.offers("stages")) == 3


def test_an_operand_whose_row_offsets_serve_another_tensor_is_not_padded(lineage):
    shared = [("    total = ", "    starts = rows[:, None] * K\n    total = "), ("A + rows[:, None] * K", "A + starts")]
    with lineage(DENSE, *shared, ("C + rows[:, None] * M", "C + starts // K * M")) as line:
        assert "the rows of `w` with" in line.offers("padding")[0].sentence
