from aegis_blue.rules import boundary_checks, conditions, divisors, masks
from blue.scenes import Stage, edited, source, tensor

VECTOR = source("""
    @triton.jit
    def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
        start = tl.program_id(0) * BLOCK
        offs = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + offs)
        tl.store(out_ptr + offs, x)

    def candidate(x):
        out = torch.empty_like(x)
        count = x.numel()
        kernel[(triton.cdiv(count, 64),)](x, out, count, BLOCK=64)
""")
MASKED = edited(
    VECTOR,
    ("    x = tl.load(x_ptr + offs)", "    mask = offs < n\n    x = tl.load(x_ptr + offs, mask=mask)"),
    ("offs, x)", "offs, x, mask=mask)"),
)
TILE = source("""
    @triton.jit
    def kernel(x_ptr, out_ptr, pitch, a, b, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        j = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        ok = (i[:, None] < a) & (j[None, :] < b)
        x = tl.load(x_ptr + i[:, None] * pitch + j[None, :], ok)
        tl.store(out_ptr + i[:, None] * b + j[None, :], x, ok)

    def candidate(x):
        kernel[grid](x, out, x.stride(0), *x.shape, BLOCK=16)
""")
MATVEC = source("""
    @triton.jit
    def kernel(x_ptr, out_ptr, K, BLOCK: tl.constexpr):
        lanes = tl.arange(0, BLOCK)
        ptrs = x_ptr + tl.program_id(0) * K + lanes
        acc = tl.zeros((BLOCK,), tl.float32)
        for k in range(tl.cdiv(K, BLOCK)):
            acc += tl.load(ptrs)
            ptrs += BLOCK
        tl.store(out_ptr + tl.program_id(0), tl.sum(acc))

    def candidate(x):
        kernel[(rows,)](x, out, cols, BLOCK=32)
""")


def vector_scene(stage, *, passed=True):
    symptoms = [stage.symptom("oob-read", "tl.load("), stage.symptom("oob-write", "tl.store(")]
    launches = [
        stage.launch([-(-n // 64)], x_ptr=tensor(n), out_ptr=tensor(n), BLOCK=64, **({"n": n} if passed else {}))
        for n in (1, 65, 200)
    ]
    return stage.scene(symptoms, *launches)


def best_for_vector(text, **options):
    stage = Stage(text)
    return stage.patches(masks.propose(vector_scene(stage, **options)))[0]


def test_triton_may_be_imported_through_another_module():
    imports = "import triton\nimport triton.language as tl", "from engine.triton_utils import tl, triton"
    assert best_for_vector(edited(VECTOR, imports)) == edited(MASKED, imports)


def best_for_tile(text):
    stage = Stage(text)
    launches = [
        stage.launch([-(-a // 16), -(-b // 16)], x_ptr=tensor(a, b), out_ptr=tensor(a, b), pitch=b, a=a, b=b, BLOCK=16)
        for a, b in ((1, 1), (37, 5), (3, 50))
    ]
    return stage.patches(masks.propose(stage.scene([stage.symptom("oob-read", "tl.load(")], *launches)))[0]


def matvec_scene(stage):
    launches = [
        stage.launch([rows], x_ptr=tensor(rows, k), out_ptr=tensor(rows), K=k, BLOCK=32)
        for rows, k in ((1, 1), (3, 70))
    ]
    return stage.scene([stage.symptom("oob-read", "tl.load(ptrs")], *launches)


def test_unmasked_accesses_share_one_new_mask():
    assert best_for_vector(VECTOR) == MASKED


def test_a_mask_in_scope_is_reused():
    assert best_for_vector(edited(MASKED, ("x, mask=mask)", "x)"))) == MASKED


def test_an_inclusive_bound_is_corrected_at_its_definition():
    assert best_for_vector(edited(MASKED, ("offs < n", "offs <= n"))) == MASKED


def test_a_forgotten_block_offset_is_put_back():
    assert best_for_vector(edited(MASKED, ("offs < n", "tl.arange(0, BLOCK) < n"))) == MASKED


def test_a_bound_that_the_kernel_lacks_is_passed():
    lacking = edited(VECTOR, ("out_ptr, n,", "out_ptr,"), ("out, count,", "out,"))
    expected = edited(MASKED, ("out_ptr, n,", "out_ptr, count,"), ("offs < n", "offs < count"))
    assert best_for_vector(lacking, passed=False) == expected


def test_a_missing_axis_joins_the_shared_mask_with_the_size_and_not_the_equal_stride():
    lacking = edited(TILE, ("(i[:, None] < a) & (j[None, :] < b)", "i[:, None] < a"))
    assert best_for_tile(lacking) == TILE


def test_a_wrong_bound_is_told_by_the_tensors_shape():
    assert best_for_tile(edited(TILE, ("j[None, :] < b", "j[None, :] < a"))) == TILE


def test_a_loop_that_bumps_its_pointer_gets_a_tail_mask_and_a_fill():
    stage = Stage(MATVEC)
    expected = edited(MATVEC, ("tl.load(ptrs)", "tl.load(ptrs, mask=k * BLOCK + lanes < K, other=0.0)"))
    assert stage.patches(masks.propose(matvec_scene(stage)))[0] == expected


def test_a_forgotten_loop_offset_is_put_back():
    stage = Stage(edited(MATVEC, ("tl.load(ptrs)", "tl.load(ptrs, lanes < K, 0.0)")))
    expected = edited(MATVEC, ("tl.load(ptrs)", "tl.load(ptrs, k * BLOCK + lanes < K, 0.0)"))
    assert stage.patches(masks.propose(matvec_scene(stage)))[0] == expected


def test_a_mask_is_corrected_inside_a_helper_in_another_file():
    helper = source("""
        @triton.jit
        def tile(first, size, WIDTH: tl.constexpr):
            lanes = tl.arange(0, WIDTH)
            return first + lanes, lanes < size
    """)
    target = edited(
        MASKED,
        ("import torch", "from tiles import tile"),
        ("offs = start + tl.arange(0, BLOCK)\n    mask = offs < n", "offs, mask = tile(start, n, BLOCK)"),
    )
    stage = Stage(target, tiles=helper)
    patched = stage.patches(masks.propose(vector_scene(stage)), "tiles.py")[0]
    assert patched == edited(helper, ("lanes < size", "first + lanes < size"))


GATHER = source("""
    @triton.jit
    def kernel(x_ptr, ids_ptr, out_ptr, skip):
        row = tl.program_id(0)
        at = tl.load(ids_ptr + row)
        x = tl.load(x_ptr + at)
        tl.store(out_ptr + row, tl.where(at == skip, 0.0, x))

    def candidate(x):
        kernel[(3,)](x, ids, out, -1)
""")


def gather_patches(text):
    stage = Stage(text)
    launch = stage.launch([3], x_ptr=tensor(5), ids_ptr=tensor(3, dtype="int64"), out_ptr=tensor(3), skip=-1)
    return stage.patches(
        conditions.propose(stage.scene([stage.symptom("oob-read", "tl.load(x_ptr", offset=-1)], launch))
    )


def test_a_load_shares_a_later_sentinel_test():
    assert gather_patches(GATHER)[0] == edited(GATHER, ("x_ptr + at)", "x_ptr + at, mask=at != skip, other=0.0)"))


def test_an_index_below_zero_is_masked():
    assert edited(GATHER, ("x_ptr + at)", "x_ptr + at, mask=at >= 0, other=0.0)")) in gather_patches(GATHER)


def test_a_condition_named_later_moves_up():
    load, named = "    x = tl.load(x_ptr + at)\n", "    real = at != skip\n"
    text = edited(GATHER, (load, load + named), ("at == skip, 0.0, x", "real, x, 0.0"))
    expected = edited(text, (load + named, named + "    x = tl.load(x_ptr + at, mask=real, other=0.0)\n"))
    assert gather_patches(text)[0] == expected


def test_a_block_pointer_is_checked_one_axis_at_a_time():
    text = source("""
        @triton.jit
        def kernel(x_ptr, a, b):
            block = tl.make_block_ptr(x_ptr, (a, b), (b, 1), (0, 0), (16, 16), (1, 0))
            total = tl.sum(tl.load(block, boundary_check=(1,)))

        kernel[(1,)](x, 3, 5)
    """)
    stage = Stage(text)
    scene = stage.scene([stage.symptom("oob-read", "tl.load(")], stage.launch([1], x_ptr=tensor(3, 5), a=3, b=5))
    expected = edited(text, ("check=(1,)", 'check=(0, 1), padding_option="zero"'))
    assert stage.patches(boundary_checks.propose(scene))[0] == expected


def test_a_heuristic_divides_by_the_block_along_its_size():
    text = edited(MATVEC, ("@triton.jit", "@triton.heuristics({'EVEN': lambda a: a['K'] % 16 == 0})\n@triton.jit"))
    stage = Stage(text)
    assert stage.patches(divisors.propose(matvec_scene(stage))) == [edited(text, ("% 16", "% a['BLOCK']"))]


def test_a_throwaway_loop_variable_is_named_when_a_mask_needs_it():
    stage = Stage(edited(MATVEC, ("for k in", "for _ in")))
    masked = "tl.load(ptrs, mask=step * BLOCK + lanes < K, other=0.0)"
    expected = edited(MATVEC, ("for k in", "for step in"), ("tl.load(ptrs)", masked))
    assert stage.patches(masks.propose(matvec_scene(stage)))[0] == expected


def test_a_loop_over_a_loaded_length_is_masked_by_that_length():
    loop = "length = tl.load(out_ptr)\n    for k in range(0, length, BLOCK):"
    text = edited(MATVEC, ("for k in range(tl.cdiv(K, BLOCK)):", loop))
    stage = Stage(text)
    expected = edited(text, ("tl.load(ptrs)", "tl.load(ptrs, mask=k + lanes < length, other=0.0)"))
    assert stage.patches(masks.propose(matvec_scene(stage)))[0] == expected
