"""Block sizes, warps, stages and cache policy, on launches that are made up. Each test states the whole edit."""

import pytest

from aegis.cases import Contract
from aegis.hardware import gpu_for
from aegis_evolver.moves import GENERATORS, Parent
from aegis_verifier import syntax
from blue.scenes import TARGET, Stage, edited, source, tensor

FLAT = source("""
@triton.jit
def kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + at, tl.load(x_ptr + at, at < n), at < n)

def candidate(x, y, n):
    kernel[(triton.cdiv(n, 256),)](x, y, n, BLOCK=256)  # the launch
""")
LAUNCH = "kernel[(triton.cdiv(n, 256),)](x, y, n, BLOCK=256)"
BY_NAME = "kernel[(triton.cdiv(n, block),)](x, y, n, block)"
ROW = source("""
@triton.jit
def kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y_ptr + tl.program_id(0), tl.sum(tl.load(x_ptr + tl.program_id(0) * n + at, at < n, 0.0)))

def candidate(x, y, n):
    block = triton.next_power_of_2(n)
    warps = 4 if block < 2048 else 16
    kernel[(len(y),)](x, y, n, block, num_warps=warps)
""")
TWO_PASSES = source("""
@triton.jit
def kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    total = 0.0
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total += tl.sum(tl.load(x_ptr + at, at < n, 0.0))
    for step in range(tl.cdiv(n, BLOCK)):
        at = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(y_ptr + at, tl.load(x_ptr + at, at < n) / total, at < n)

def candidate(x, y, n):
    kernel[(1,)](x, y, n, BLOCK=256)
""")


def offers(generator, text, n=10**6, block=256, grid=3907, **more):
    stage = Stage(text)
    launch = stage.launch([grid], x_ptr=tensor(n), y_ptr=tensor(n), n=n, BLOCK=block, **more)
    parent = Parent(TARGET, stage.files, Contract(axes=(), arguments=()), gpu_for("sm_90"), (launch,))
    changes = list(GENERATORS[generator](parent))
    assert all(syntax.objection(TARGET, stage.files, change.files) is None for change in changes)
    return [change.files[TARGET].decode() for change in changes]


SPELLINGS = {
    "a number in the grid too": (LAUNCH, [(", 256)", ", 1024)"), ("=256", "=1024")]),
    "a name": (f"block = 256\n    {BY_NAME}", [("256", "1024")]),
    "a lambda": (
        LAUNCH.replace("(triton.cdiv(n, 256),)", "lambda m: (triton.cdiv(n, m['BLOCK']),)"),
        [("256", "1024")],
    ),
    "a cap": (f"block = min(256, triton.next_power_of_2(n))\n    {BY_NAME}", [("256", "1024")]),
    "a formula": (f"block = 512 // x.itemsize\n    {BY_NAME}", [("512 // x.itemsize", "max(512 // x.itemsize, 1024)")]),
    "a helper": (f"block, _ = divmod(512, 2)\n    {BY_NAME}", [("2)\n", "2)\n    block = max(block, 1024)\n")]),
    "two numbers": ("kernel[((n + 255) // 256,)](x, y, n, 256)", [("255) // 256", "1023) // 1024"), ("256", "1024")]),
    "rounding up": ("block = 256\n    kernel[((n + block - 1) // block,)](x, y, n, block)", [("256", "1024")]),
}


@pytest.mark.parametrize(("launch", "edit"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_block_is_changed_where_it_is_set_and_the_grid_follows(launch, edit):
    text = edited(FLAT, (LAUNCH, launch))
    assert offers("blocks", text)[0] == edited(text, *edit)


def test_a_global_block_is_changed_unless_the_contract_reads_it():
    text = edited(FLAT, (LAUNCH, BY_NAME), ("@triton", "block = 256\n@triton"))
    assert offers("blocks", text)[0] == edited(text, ("256", "1024"))
    assert not offers("blocks", f"{text}\ndef reference(x):\n    return x[:block]\n")


@pytest.mark.parametrize("text", [ROW, edited(FLAT, ("triton.cdiv(n, 256)", "n >> 8"))], ids=["a row", "a fixed grid"])
def test_a_block_that_nothing_makes_up_for_is_left_alone(text):
    assert not offers("blocks", text, n=200)


def test_the_block_of_a_loop_needs_no_grid():
    assert offers("blocks", TWO_PASSES, grid=1)[0] == edited(TWO_PASSES, ("256", "4096"))


def test_warps_are_added_to_a_launch_and_the_default_is_not_offered():
    expected = [edited(FLAT, ("=256", f"=256, num_warps={warps}")) for warps in (1, 2)]
    assert offers("warps", FLAT) == expected


def test_the_warps_of_a_row_grow_with_its_block():
    scaled = ("=warps", "=min(max(block // 1024, 1), 32)"), ("    warps = 4 if block < 2048 else 16\n", "")
    assert offers("warps", ROW, n=4000, block=4096)[0] == edited(ROW, *scaled)


@pytest.mark.parametrize("generator", ["blocks", "warps", "persistent"])
def test_what_an_autotuner_sets_is_left_to_it(generator):
    tuned = "@triton.autotune([triton.Config({'BLOCK': 256})], ['n'])\n@triton.jit"
    launch = "kernel[lambda meta: (triton.cdiv(n, meta['BLOCK']),)](x, y, n)"
    assert offers(generator, FLAT)
    assert not offers(generator, edited(FLAT, ("@triton.jit", tuned), (LAUNCH, launch)))


def test_a_loop_without_a_dot_asks_for_its_own_stages_if_it_takes_several_trips():
    staged = edited(TWO_PASSES, ("range(0, n, BLOCK)", "tl.range(0, n, BLOCK, num_stages=3)"))
    assert offers("stages", TWO_PASSES)[0] == staged
    assert offers("stages", staged)[0] == edited(staged, ("=3", "=2"))
    assert not offers("stages", TWO_PASSES, n=200)


def test_the_first_of_two_passes_keeps_what_the_second_evicts():
    keep, evict, store = offers("caching", TWO_PASSES)
    assert keep == edited(TWO_PASSES, ("n, 0.0)", 'n, 0.0, eviction_policy="evict_last")'))
    assert evict == edited(TWO_PASSES, ("n) / total", 'n, eviction_policy="evict_first") / total'))
    assert store == edited(TWO_PASSES, ("total, at < n", 'total, at < n, eviction_policy="evict_first"'))
    assert len(offers("caching", store)) == 2


def test_only_sizes_that_were_even_and_unknown_to_the_compiler_are_hinted():
    (hinted,) = offers("hints", ROW, n=1004, block=1024)
    assert "ALIGN=4 if n % 4 == 0 else 1" in hinted and "n = n // ALIGN * ALIGN" in hinted
    assert not offers("hints", ROW, n=1003, block=1024)
    assert not offers("hints", ROW, n=1008, block=1024)


UNPEELABLE = {
    "a scan": [("tl.sum(", "tl.sum(tl.cumsum("), ("0.0)", "0.0))")],
    "a lane's number": [("tl.sum(", "tl.argmax("), ("0.0)", "0.0), 0")],
    "a count of idle lanes": [("tl.sum(", "n - BLOCK + tl.sum("), ("0.0", "1.0")],
    "a hint of its own": [("n + at", "n + tl.multiple_of(at, 8)")],
    "no mask": [(", at < n, 0.0", "")],
}


@pytest.mark.parametrize("edit", UNPEELABLE.values(), ids=UNPEELABLE)
def test_a_kernel_that_depends_on_where_its_lanes_lie_is_not_peeled(edit):
    assert offers("peeling", ROW, n=1003, block=1024)
    assert not offers("peeling", edited(ROW, *edit), n=1003, block=1024)


def test_rows_that_were_aligned_or_longer_than_their_block_are_not_peeled():
    assert not offers("peeling", ROW, n=1008, block=1024)
    assert not offers("peeling", ROW, n=1003, block=512)


def test_a_kernel_that_returns_early_gets_neither_a_loop_nor_more_rows():
    early = edited(ROW, ("    at =", "    if tl.program_id(0) > n:\n        return\n    at ="))
    for generator in "persistent", "rows":
        assert offers(generator, ROW, n=200)
        assert not offers(generator, early, n=200)


@pytest.mark.parametrize("generator", ["peeling", "hints", "rows", "persistent", "warps", "caching"])
def test_tabs_line_ends_and_comments_are_kept(generator):
    def foreign(text):
        return text.replace("    ", "\t").replace("\n", "\r\n")

    commented = edited(ROW, ("    at = tl.arange(0, BLOCK)", "    # größe\n    at = tl.arange(0, BLOCK)  # lanes"))
    plain = offers(generator, commented, n=1004, block=1024)[0]
    assert "# größe" in plain and "# lanes" in plain
    assert offers(generator, foreign(commented), n=1004, block=1024)[0] == foreign(plain)
