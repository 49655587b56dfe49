import pytest

from aegis_blue.rules import atomics, block_sizes, fills, grid_limits, grids, restoring, strides, widening, zeroing
from blue.scenes import Stage, edited, source, tensor

ROWS = source('''
    @triton.jit
    def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
        row = tl.program_id(0)
        cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        mask = cols < n
        x = tl.load(x_ptr + row * n + cols, mask=mask)
        tl.store(out_ptr + row, tl.max(x, 0))

    def candidate(x, y):
        """Reduces each row."""
        assert x.ndim == 2
        rows, n = x.shape
        out = torch.empty(rows)
        grid = (rows, triton.cdiv(n, 64))
        kernel[grid](x, out, n, BLOCK=64)
''')
STORE = "tl.store(out_ptr + row, tl.max(x, 0))"


def patches(rule, text, kind, at="def kernel", *, grid=(3, 2), x=None, mechanism="", argument="", **facts):
    stage = Stage(text)
    launch = stage.launch(grid, x_ptr=x or tensor(3, 100), out_ptr=tensor(3), n=100, BLOCK=64)
    symptom = stage.symptom(kind, at, mechanism=mechanism, argument=argument)
    return stage.patches(rule.propose(stage.scene([symptom], launch, **facts)))


@pytest.mark.parametrize(
    ("reduction", "dtype", "fill"),
    [
        ("tl.max(x, 0)", "float32", 'float("-inf")'),
        ("x.min(0)", "float16", 'float("inf")'),
        ("tl.max(x)", "int32", "-(2**31)"),
    ],
)
def test_padding_is_neutral_for_the_reduction_that_it_reaches(reduction, dtype, fill):
    text = edited(ROWS, ("tl.max(x, 0)", reduction))
    best = patches(fills, text, "wrong-result", x=tensor(3, 100, dtype=dtype))[0]
    assert best == edited(text, ("mask=mask", f"mask=mask, other={fill}"))


def test_padding_that_arithmetic_spoils_is_selected_away():
    text = edited(ROWS, ("mask=mask", "mask=mask, other=0.0"), ("tl.max(x, 0)", "tl.sum(x + 1, 0)"))
    assert patches(fills, text, "wrong-result")[0] == edited(text, ("x + 1", "tl.where(mask, x + 1, 0.0)"))


def test_padding_is_kept_out_of_a_loops_accumulator():
    text = source("""
        @triton.jit
        def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
            acc = tl.zeros((BLOCK,), tl.float32)
            for start in range(0, n, BLOCK):
                cols = start + tl.arange(0, BLOCK)
                inside = cols < n
                acc += tl.exp(tl.load(x_ptr + cols, inside, 0.0))
            tl.store(out_ptr, tl.sum(acc))

        kernel[(1,)](x, out, n, BLOCK=64)
    """)
    expected = edited(text, ("+= tl.exp", "+= tl.where(inside, tl.exp"), ("inside, 0.0))", "inside, 0.0)), 0.0)"))
    assert patches(fills, text, "wrong-result")[0] == expected


def test_a_program_id_is_widened_where_it_is_defined():
    best = patches(widening, ROWS, "index-overflow", "row * n")[0]
    assert best == edited(ROWS, ("program_id(0)", "program_id(0).to(tl.int64)"))


def test_a_loop_variable_is_widened_with_a_cast():
    text = edited(ROWS, (STORE, "for k in range(n):\n        tl.store(out_ptr + k * n, 0)"))
    assert patches(widening, text, "index-overflow", "k * n")[0] == edited(text, ("k * n", "tl.cast(k, tl.int64) * n"))


@pytest.mark.parametrize(
    ("imports", "prefix", "int64", "added"),
    [
        ("import triton\nfrom triton import language as L\n", "L.", "L.int64", ""),
        ("import triton\nfrom triton.language import program_id, int64 as i64\n", "", "i64", ""),
        ("import triton\nfrom triton.language import program_id\n", "", "tl.int64", "import triton.language as tl\n"),
    ],
)
def test_new_code_uses_the_files_own_imports(imports, prefix, int64, added):
    body = f"def kernel(x_ptr, n):\n    at = {prefix}program_id(0) * n\nkernel[grid](x, n)\n"
    best = patches(widening, imports + body, "index-overflow", f"{prefix}program_id(0) * n")[0]
    assert best == imports + added + edited(body, ("(0)", f"(0).to({int64})"))


@pytest.mark.parametrize(
    ("short", "whole"),
    [
        ("grid = (rows, n // 64)", "grid = (rows, triton.cdiv(n, 64))"),
        ("blocks = max(1, n // 64)\n    grid = rows, blocks", "blocks = triton.cdiv(n, 64)\n    grid = rows, blocks"),
        ("grid = lambda m: (rows, n // m['BLOCK'])", "grid = lambda m: (rows, triton.cdiv(n, m['BLOCK']))"),
        ("def grid(m): return (rows, int(n / 64))", "def grid(m): return (rows, triton.cdiv(n, 64))"),
        ("grid = (rows, triton.cdiv(n, 128))", "grid = (rows, triton.cdiv(n, 64))"),
    ],
)
def test_a_short_grid_is_made_to_cover_the_tensor(short, whole):
    before, after = (edited(ROWS, ("grid = (rows, triton.cdiv(n, 64))", grid)) for grid in (short, whole))
    assert patches(grids, before, "uninitialized", grid=(3, 1))[0] == after


def test_a_grid_follows_the_block_that_an_autotuner_picks():
    text = edited(ROWS, (", BLOCK=64", ""), ("cdiv(n, 64)", "cdiv(n, 128)"))
    expected = edited(text, ("(rows, triton.cdiv(n, 128))", 'lambda meta: (rows, triton.cdiv(n, meta["BLOCK"]))'))
    assert patches(grids, text, "uninitialized", grid=(3, 1)) == [expected]


def test_a_strided_argument_is_copied_after_the_checks_and_before_its_shape_is_read():
    best = patches(strides, ROWS, "wrong-result", x=tensor(3, 100, strides=(1, 3), of="x"), layout="transposed")[0]
    assert best == edited(ROWS, ("    rows, n =", "    x = x.contiguous()\n    rows, n ="))


def test_an_argument_written_in_place_is_never_copied():
    x = tensor(3, 100, strides=(1, 3), of="x")
    found = patches(strides, ROWS, "wrong-result", x=x, layout="transposed", mutates=("x",))
    assert not any("x.contiguous()" in text for text in found)


def test_an_output_that_is_read_first_starts_as_zeros():
    assert patches(zeroing, ROWS, "uninitialized", argument="out_ptr") == [edited(ROWS, ("empty", "zeros"))]


@pytest.mark.parametrize(
    ("racy", "atomic"),
    [
        ("tl.store(out_ptr + row, tl.load(out_ptr + row) + tl.sum(x))", "tl.atomic_add(out_ptr + row, tl.sum(x)"),
        (
            "old = tl.load(out_ptr + row)\n    tl.store(out_ptr + row, tl.maximum(old, tl.max(x)))",
            "tl.atomic_max(out_ptr + row, tl.max(x)",
        ),
        (
            "best = tl.max(x)\n    if best > tl.load(out_ptr + row):\n        tl.store(out_ptr + row, best)",
            "best = tl.max(x)\n    tl.atomic_max(out_ptr + row, best",
        ),
        (
            "old = tl.load(out_ptr + row)\n    tl.store(out_ptr + row, tl.where(old < row, old, row))",
            "tl.atomic_min(out_ptr + row, row",
        ),
        (
            "old = tl.load(out_ptr + row)\n    tl.store(out_ptr + row, tl.dot(x, x, acc=old))",
            "tl.atomic_add(out_ptr + row, tl.dot(x, x)",
        ),
        ("tl.store(out_ptr + row, tl.load(out_ptr + row) | row)", "tl.atomic_or(out_ptr + row, row"),
    ],
)
def test_load_combine_and_store_become_one_atomic(racy, atomic):
    assert patches(atomics, edited(ROWS, (STORE, racy)), "race") == [edited(ROWS, (STORE, f'{atomic}, sem="relaxed")'))]


def test_an_autotuner_restores_what_the_kernel_updates():
    text = edited(
        ROWS, ("@triton.jit", '@triton.autotune(CONFIGS, key=["n"])\n@triton.jit'), ("tl.store", "tl.atomic_max")
    )
    found = patches(restoring, text, "wrong-result", mechanism="autotune-trials")
    assert found == [edited(text, ('["n"]', '["n"], restore_value=["out_ptr"]'))]


def test_a_long_axis_trades_places_with_the_first():
    expected = edited(
        ROWS,
        ("row = tl.program_id(0)", "row = tl.program_id(1)"),
        ("cols = tl.program_id(1)", "cols = tl.program_id(0)"),
        ("(rows, triton.cdiv(n, 64))", "(triton.cdiv(n, 64), rows)"),
    )
    assert patches(grid_limits, ROWS, "crash", grid=(3, 70_000))[0] == expected


@pytest.mark.parametrize(
    ("message", "size", "before", "after"),
    [
        ("should have M >= 1 and K >= 16", 4, "**{'BLOCK': size}", "**{'BLOCK': max(16, size)}"),
        ("arange's range must be a power of 2", 100, "BLOCK=n", "BLOCK=triton.next_power_of_2(n)"),
    ],
)
def test_a_block_that_does_not_compile_is_rounded_up(message, size, before, after):
    stage = Stage(edited(ROWS, ("BLOCK=64", before)))
    symptom = stage.symptom("crash", "def kernel", mechanism="compile-error").model_copy(update={"message": message})
    scene = stage.scene([symptom], stage.launch([1], x_ptr=tensor(size), n=size, BLOCK=size))
    assert stage.patches(block_sizes.propose(scene)) == [edited(ROWS, ("BLOCK=64", after))]
