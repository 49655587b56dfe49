"""Rewritten kernels, run against their references and compiled for an H100."""

import pytest

from aegis.jobs import Prove
from aegis_sandbox.proving import prove
from blue.healing import target
from moves.lineage import Lineage
from targets import ROOT, edited

PLAIN = ROOT / "benchmarks" / "tuning" / "targets"
# Nine rows of an odd length start at every place in a vector. The shortest rows have no body at all.
RAGGED = [{"m": 9, "n": n} for n in (1, 5, 75)]


@pytest.fixture
def lineage(tmp_path, device):
    def start(text, **timed):
        path = tmp_path / "target.py"
        path.write_text(text)
        return Lineage(path, device, **timed or {"m": 2001, "n": 1003})

    return start


def test_a_plain_softmax_comes_to_move_its_ragged_rows_in_whole_vectors(device):
    with Lineage(PLAIN / "softmax.py", device) as line:
        line.take("peeling").take("blocks", "from 8192 to 4096")
        build = line.build()
        assert build.instructions.loads == build.instructions.stores == {16: 1, 128: 2}
        assert build.spill_bytes == 0
        line.check(*({"rows": 9, "cols": cols} for cols in (1, 5, 67)))
        assert not line.offers("peeling") and not line.offers("blocks")
        proofs = prove(line.workshop, Prove(seen=(), source=line.source)).proofs
        assert {proof.status for proof in proofs.values()} == {"proved"}


def test_a_peeled_layer_norm_comes_to_read_its_weights_in_whole_vectors(device):
    with Lineage(PLAIN / "layer_norm.py", device, rows=2001, cols=2051) as line:
        assert not line.offers("repeating")
        line.take("peeling").take("blocks", "from 4096 to 2048").take("repeating")
        assert line.build().instructions.loads == {16: 3, 128: 3}
        line.check(*({"rows": 9, "cols": cols} for cols in (1, 5, 67)))
        assert not line.offers("repeating")


def test_changes_compose(device):
    with Lineage(PLAIN / "rms_norm.py", device, rows=20001, cols=259) as line:
        line.take("peeling").take("rows").take("persistent").take("blocks", "`ROWS`").take("caching")
        line.check({"rows": 19, "cols": 67}, {"rows": 3, "cols": 1}, layouts=["contiguous", "sliced"])


TWO_LOOPS = target(
    "(x - x.mean(1, keepdim=True)) * w",
    """
    @triton.jit
    def kernel(X, W, Y, x_row, x_col, N, BLOCK: tl.constexpr):
        row = tl.program_id(0).to(tl.int64)
        X += row * x_row
        sums = tl.zeros([BLOCK], dtype=tl.float32)
        lanes = tl.arange(0, BLOCK)
        pointers = X + lanes * x_col
        for done in range(0, N, BLOCK):
            sums += tl.load(pointers, lanes < N - done, 0.0).to(tl.float32)
            pointers += BLOCK * x_col
        mean = sums.sum() / N
        for step in range(tl.cdiv(N, BLOCK)):
            cols = step * BLOCK + lanes
            x, w = tl.load(X + cols * x_col, cols < N), tl.load(W + cols, cols < N)
            tl.store(Y + row * N + cols, (x - mean) * w, cols < N)
    """,
    """
    y = x.new_empty(m, n)
    kernel[(m,)](x, w.contiguous(), y, *x.stride(), n, BLOCK=32)
    return y
    """,
    inputs="torch.randn(m, n, dtype=dtype), torch.randn(n, dtype=dtype)",
    names="x, w",
)
# Only its first columns are finite, and it finds a label by comparing columns.
ONLINE = target(
    "x.float().logsumexp(1) - x[:, 0].float() - x[:, -1].isfinite().float()",
    """
    @triton.jit
    def kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
        row = tl.program_id(0).to(tl.int64)
        top = -float("inf")
        total = 0.0
        marked = 0.0
        for start in range(0, n, BLOCK):
            cols = start + tl.arange(0, BLOCK)
            x = tl.load(x_ptr + row * n + cols, cols < n, -float("inf")).to(tl.float32)
            marked += tl.sum(tl.where(cols == 0, x, 0.0) + tl.where(cols == n - 1, x != -float("inf"), 0))
            raised = tl.maximum(top, tl.max(x))
            total = total * tl.exp(top - raised) + tl.sum(tl.exp(x - raised))
            top = raised
        tl.store(y_ptr + row, top + tl.log(total) - marked)
    """,
    """
    y = x.new_empty(m, dtype=torch.float32)
    kernel[(m,)](x.contiguous(), y, n, BLOCK=32)
    return y
    """,
    inputs='torch.randn(m, n, dtype=dtype).masked_fill(torch.arange(n) > 1, -float("inf")),',
)
IN_PLACE = target(
    "x.mul_(torch.arange(x.shape[1]) % 3)",
    """
    @triton.jit
    def kernel(x_ptr, x_row, x_col, n, BLOCK: tl.constexpr):
        cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        at = x_ptr + tl.program_id(0).to(tl.int64) * x_row + cols.to(tl.int64) * x_col
        tl.store(at, tl.load(at, mask=cols < n) * (cols % 3), mask=cols < n)
    """,
    """
    kernel[m, triton.cdiv(n, 32)](x, x.stride(0), x.stride(1), n, BLOCK=32)
    return x
    """,
    top='MUTATES = ("x",)',
)


@pytest.mark.parametrize(
    ("text", "generator"),
    [(TWO_LOOPS, "peeling"), (TWO_LOOPS, "rows"), (ONLINE, "peeling"), (ONLINE, "rows"), (IN_PLACE, "peeling")],
    ids=["two loops peeled", "two loops tiled", "online peeled", "online tiled", "in place peeled"],
)
def test_row_kernels_of_other_styles_stay_right(lineage, text, generator):
    with lineage(text) as line:
        line.take(generator).check(*RAGGED, layouts=["contiguous", "transposed", "sliced"])


def test_a_vector_that_a_loop_walks_is_repeated(lineage):
    with lineage(TWO_LOOPS.replace("w.contiguous()", "w")) as line:
        line.take("peeling").take("repeating").check(*RAGGED, layouts=["contiguous"])


@pytest.mark.parametrize(
    "edits",
    [
        [("tl.load(W + cols, cols < N)", "tl.load(W + cols, cols < N) if W is not None else 1.0")],
        [("kernel[(m,)](x, w.contiguous(), y,", "tensors = (x, w, y)\n    kernel[(m,)](*tensors,")],
    ],
    ids=["optional", "passed in a tuple"],
)
def test_a_vector_that_cannot_be_swapped_for_its_copies_is_left_alone(lineage, edits):
    with lineage(edited(TWO_LOOPS, *edits).replace("w.contiguous()", "w")) as line:
        assert not line.take("peeling").offers("repeating")


def test_a_persistent_program_starts_each_task_from_the_kernel_s_arguments(lineage):
    with lineage(TWO_LOOPS) as line:
        line.take("persistent")
        line.files = {line.name: edited(line.text, ("1056", "2")).encode()}
        line.check(*RAGGED, layouts=["contiguous"])


def test_a_hint_widens_even_rows_and_is_off_for_odd_ones(lineage):
    with lineage(edited(ONLINE, ("BLOCK=32", "BLOCK=1024")), m=9, n=1004, dtype="torch.float16") as line:
        assert set(line.take("hints").build().instructions.loads) == {64}
        line.check(*RAGGED, {"m": 3, "n": 12}, layouts=["contiguous"])


MATMUL = target(
    "(x.float() @ w.float().T).to(x.dtype)",
    """
    @triton.jit
    def kernel(A, B, C, M, N, K, am, ak, bk, bn, TILE: tl.constexpr):
        rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
        cols = tl.program_id(1) * TILE + tl.arange(0, TILE)
        inner = tl.arange(0, TILE)
        left = A + (rows % M)[:, None] * am + inner[None, :] * ak
        right = B + inner[:, None] * bk + (cols % N)[None, :] * bn
        total = tl.zeros((TILE, TILE), tl.float32)
        for k in range(tl.cdiv(K, TILE)):
            inside = inner < K - k * TILE
            total += tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0))
            left += TILE * ak
            right += TILE * bk
        tl.store(C + rows[:, None] * N + cols[None, :], total, (rows[:, None] < M) & (cols[None, :] < N))
    """,
    """
    y, w = x.new_empty(m, m), w.T
    kernel[triton.cdiv(m, 32), triton.cdiv(m, 32)](x, w, y, m, m, n, *x.stride(), *w.stride(), TILE=32)
    return y
    """,
    inputs="torch.randn(m, n).half(), torch.randn(m, n).half()",
    names="x, w",
)


def test_padded_operands_are_loaded_in_whole_vectors(lineage):
    with lineage(MATMUL, m=203, n=1003) as line:
        assert set(line.take("padding").build().instructions.loads) == {128}
        line.check({"m": 35, "n": 37}, {"m": 1, "n": 1}, {"m": 3, "n": 16})
        assert "padded(w.T).T" in line.text and "inside" not in line.text
        assert not line.offers("padding")


def test_a_padded_operand_may_wrap_its_columns(lineage):
    with lineage(edited(MATMUL, ("w.T\n", "w.T.contiguous()\n")), m=203, n=1003) as line:
        line.take("padding").check({"m": 35, "n": 37}, layouts=["contiguous"])
        assert "cols % (tl.cdiv(N, 16) * 16)" in line.text


TWO_LAUNCHES = target(
    "(x * 3).exp() + x",
    """
    @triton.jit
    def scale(x_ptr, y_ptr, n, factor, BLOCK: tl.constexpr):
        offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
        mask = offsets < n
        x = tl.load(x_ptr + offsets, mask=mask)
        tl.store(y_ptr + offsets, x * factor, mask=mask)

    @triton.jit
    def grow(x_ptr, skip_ptr, y_ptr, count, SIZE: tl.constexpr):
        offsets = tl.program_id(0).to(tl.int64) * SIZE + tl.arange(0, SIZE)
        mask = offsets < count
        x = tl.load(x_ptr + offsets, mask=mask).to(tl.float32)
        tl.store(y_ptr + offsets, tl.exp(x) + tl.load(skip_ptr + offsets, mask=mask), mask=mask)
    """,
    """
    x = x.contiguous()
    scaled = torch.empty_like(x)
    scale[(triton.cdiv(x.numel(), 128),)](x, scaled, x.numel(), 3.0, BLOCK=128)
    y = torch.empty_like(scaled)
    grow[(triton.cdiv(y.numel(), 256),)](scaled, x, y, y.numel(), 256)
    return y
    """,
)


def test_fused_launches_keep_what_passes_between_them_in_registers(lineage):
    with lineage(TWO_LAUNCHES) as line:
        (kernel,) = line.take("fusion").parent.kernels
        assert [access.operation for access in kernel.trace.accesses] == ["load", "load", "store"]
        line.take("interior").check({"m": 9, "n": 75, "dtype": "torch.float16"}, layouts=["contiguous"])
        assert not line.offers("interior")


def test_fusion_still_stores_what_the_wrapper_returns(lineage):
    with lineage(edited(TWO_LAUNCHES, ("exp() + x", "exp() + x, x * 3"), ("return y", "return y, scaled"))) as line:
        line.take("fusion").check(*RAGGED, layouts=["contiguous"])


@pytest.mark.parametrize(
    "edit",
    [
        ("    y = torch", "    scaled.clamp_(max=9)\n    y = torch"),
        ("(x_ptr + offsets, mask=mask).", "(x_ptr + count - 1 - offsets, mask=mask)."),
    ],
    ids=["work in between", "another element"],
)
def test_launches_that_cannot_run_as_one_are_not_fused(lineage, edit):
    with lineage(edited(TWO_LAUNCHES, edit)) as line:
        assert len(line.parent.kernels) == 2
        assert not line.offers("fusion")
