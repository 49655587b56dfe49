"""Each kind of fault, beside the nearest thing that is not one."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from aegis.cases import Case
from aegis.jobs import Execute
from aegis_cli.testing import open_workshop, run_cases
from aegis_sandbox.monitor.memory import Memory
from aegis_sandbox.monitor.regions import Pointer
from targets import UNMASKED_STORE, double, line_of, probe

HUGE = ("range(1, 1025)", "range(1, 2**33)")
LOCK = """
while tl.atomic_cas(out_ptr + 1, 0, 1) == 1:
    pass
tl.store(out_ptr, tl.load(out_ptr) + 1)
tl.atomic_xchg(out_ptr + 1, 0)
"""
LAST_ONE_SUMS = """
tl.store(out_ptr + tl.program_id(0), 1)
if tl.atomic_add(out_ptr + 2, 1) == 1:
    tl.store(out_ptr + 3, tl.load(out_ptr) + tl.load(out_ptr + 1))
"""


def one(path, device="cpu", *, layout="contiguous", seed=0, trials=False, config=0, **dims):
    case = Case(dims=dims, layout=layout, seed=seed, trials=trials, config=config)
    return run_cases(path, [case], device=device)[0]


def kinds(outcome):
    assert outcome.status == "ran", outcome.note
    return [symptom.kind for symptom in outcome.symptoms]


def test_an_overrun_names_its_line_argument_offset_and_program(tmp_path):
    path = double(tmp_path, UNMASKED_STORE)
    (symptom,) = one(path, n=70).symptoms
    access = symptom.access
    assert (symptom.kind, symptom.site.file, symptom.site.line) == ("oob-write", "double.py", line_of(path, "tl.store"))
    assert (access.argument, access.offset, access.size, access.program) == ("y_ptr", 70, 70, (1, 0, 0))


def test_a_read_that_changes_no_result_is_still_found(tmp_path):
    assert kinds(one(double(tmp_path, ("offsets, mask=mask)", "offsets)")), n=63)) == ["oob-read"]


def test_the_gaps_of_a_strided_input_are_out_of_bounds(tmp_path):
    path = double(tmp_path, ("    x = x.contiguous()\n", ""))
    assert one(path, n=2, layout="sliced").primary.mechanism == "between-rows"
    assert kinds(one(path, n=2, layout="offset")) == []


def test_bounds_are_checked_by_byte(tmp_path):
    body = "tl.store(out_ptr, tl.load(x_ptr.to(tl.pointer_type(tl.int32))))"
    assert kinds(one(probe(tmp_path, body, reference="0", x="torch.zeros(3, dtype=torch.int8)"))) == ["oob-read"]
    assert kinds(one(probe(tmp_path, body, reference="0", x="torch.zeros(4, dtype=torch.int8)"))) == []


def test_atomics_are_checked(tmp_path):
    assert kinds(one(probe(tmp_path, "tl.atomic_add(out_ptr - 1, 1.0)", reference="0"))) == ["oob-write"]


@pytest.mark.parametrize(
    ("body", "result", "racy"),
    [
        ("tl.store(out_ptr, tl.program_id(0) + 1)", [2, 0, 0, 0], True),
        ("tl.store(out_ptr, tl.load(out_ptr) + 1)", [2, 0, 0, 0], True),
        ("tl.store(out_ptr + 1 - tl.program_id(0), tl.load(out_ptr + tl.program_id(0)) + 1)", [2, 1, 0, 0], True),
        ("if tl.program_id(0) == 0:\n    tl.store(out_ptr, 0)\ntl.atomic_add(out_ptr, 1)", [2, 0, 0, 0], True),
        ("tl.atomic_add(out_ptr + 1, 1)\ntl.store(out_ptr, tl.load(out_ptr) + 1)", [2, 2, 0, 0], True),
        ("tl.atomic_add(out_ptr, 1)", [2, 0, 0, 0], False),
        ("tl.store(out_ptr, 7)", [7, 0, 0, 0], False),
        ("tl.store(out_ptr, 7)\ntl.store(out_ptr + 1 + tl.program_id(0), tl.load(out_ptr))", [7, 7, 7, 0], False),
        (LOCK, [2, 0, 0, 0], False),
        (LAST_ONE_SUMS, [1, 1, 2, 2], False),
    ],
)
def test_races(tmp_path, body, result, racy):
    path = probe(tmp_path, body, reference=str(result), out="torch.zeros(4, dtype=torch.int32)", grid=2)
    assert kinds(one(path)) == ["race"] * racy


@pytest.mark.parametrize("seed", [0, 2])
def test_unwritten_output_is_uninitialized(tmp_path, device, seed):
    path = double(tmp_path, ("triton.cdiv(n, 64)", "n // 64"))
    assert kinds(one(path, device, n=65, seed=seed)) == ["uninitialized"]


def test_an_output_that_a_mask_leaves_unwritten_is_blamed_on_that_store(tmp_path):
    path = double(tmp_path, ("x * 2, mask=mask)", "x * 2, mask=offsets < n - 1)"))
    assert one(path, n=1).primary.site.line == line_of(path, "tl.store")


def test_unwritten_zeros_are_a_wrong_result(tmp_path, device):
    path = double(tmp_path, ("triton.cdiv(n, 64)", "n // 64"), ("empty_like", "zeros_like"))
    assert kinds(one(path, device, n=65)) == ["wrong-result"]


def test_reading_unwritten_memory_is_harmless_if_it_reaches_no_result(tmp_path, device):
    unused = ("x * 2, mask", "tl.where(mask, x * 2, tl.load(y_ptr + offsets, mask=mask)), mask")
    assert kinds(one(double(tmp_path, unused), device, n=65)) == []


def test_a_write_to_an_input_must_be_declared(tmp_path, device):
    in_place = [("torch.empty_like(x)", "x"), ("return x * 2", "return x.mul_(2)")]
    assert one(double(tmp_path, *in_place), device).primary.mechanism == "input-written"
    assert kinds(one(double(tmp_path, *in_place, ("DOMAIN =", 'MUTATES = ("x",)\nDOMAIN =')), device)) == []


def test_gradients_are_compared(tmp_path, device):
    def target(factor):
        function = f"""GRAD = ("x",)
class Double(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: launch(x))
    backward = staticmethod(lambda ctx, grad: launch(grad) * {factor})
candidate = Double.apply
def launch(x):"""
        return double(tmp_path, ("def candidate(x):", function))

    assert kinds(one(target(1), device)) == []
    assert "the gradient of `x`" in one(target(0.5), device).primary.message


def test_a_wrong_output_is_blamed_on_the_forward_pass(tmp_path):
    function = """GRAD = ("x",)
@triton.jit
def backward_kernel(grad_ptr):
    tl.store(grad_ptr, tl.load(grad_ptr) * 2)
class Double(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: launch(x))
    @staticmethod
    def backward(ctx, grad):
        backward_kernel[(1,)](grad)
        return grad
candidate = Double.apply
def launch(x):"""
    path = double(tmp_path, ("def candidate(x):", function), ("x * 2, mask", "x * 3, mask"))
    symptom = one(path, n=1).primary
    assert (symptom.site.line, symptom.kernel) == (line_of(path, "x * 3"), "kernel")


def test_an_offset_that_wraps_is_found_without_the_memory(tmp_path):
    path = double(tmp_path, HUGE)
    outcome = one(path, n=2**31 + 1)
    symptom = outcome.primary
    assert (outcome.sampled, symptom.kind, symptom.site.text) == (True, "index-overflow", "tl.program_id(0) * BLOCK")
    assert (symptom.access.offset, symptom.access.program) == (-(2**31), (2**25, 0, 0))
    assert kinds(one(path, n=2**31)) == []
    assert kinds(one(double(tmp_path, HUGE, ("id(0)", "id(0).to(tl.int64)")), n=2**32 + 1)) == []


def test_an_offset_that_wraps_back_into_the_tensor_is_found(tmp_path):
    symptom = one(double(tmp_path, HUGE), n=2**32 + 64).primary
    assert (symptom.kind, symptom.access.offset) == ("index-overflow", 0)


def test_an_offset_that_wraps_late_in_a_long_loop_is_found(tmp_path):
    looped = "for start in range(0, n // BLOCK):\n        tl.store(y_ptr + offsets, 0.0)\n        offsets += BLOCK"
    path = double(tmp_path, HUGE, ("tl.store(y_ptr + offsets, x * 2, mask=mask)", looped), ("triton.cdiv(n, 64)", "1"))
    assert one(path, n=2**31 + 64).primary.site.text == "offsets += BLOCK"
    assert kinds(one(path, n=2**31)) == []


@pytest.mark.parametrize(("index", "found"), [("tile.to(tl.int64)", []), ("tile", ["index-overflow"])])
def test_a_persistent_loop_over_swizzled_tiles_is_followed_to_its_end(tmp_path, index, found):
    body = f"""
    for step in range(tl.program_id(0), 2**26, tl.num_programs(0)):
        tile = step // 16 * 16 + step % 4 * 4 + step % 16 // 4
        tl.store(out_ptr + {index} * 64 + tl.arange(0, 64), 1.0)
    """
    outcome = one(probe(tmp_path, body, reference="1.0", out="torch.empty(2**32)", grid=3), n=1)
    assert (kinds(outcome), outcome.note) == (found, "")


def test_a_float_read_from_a_huge_tensor_hides_nothing_unless_it_steers_the_wrapper(tmp_path):
    def reading(*lines):
        read = "".join(f"    {line}\n" for line in ("peak = x.abs().max().item()", *lines))
        path = double(tmp_path, HUGE, ("    n = x.numel()\n", f"    n = x.numel()\n{read}"))
        return run_cases(path, [Case(dims={"n": n}) for n in (2**31, 2**31 + 1)])

    assert list(map(kinds, reading("y /= peak"))) == [[], ["index-overflow"]]
    for steering in ("n = int(peak)", "assert 1 < peak < 10"):
        assert [(outcome.status, outcome.symptoms) for outcome in reading(steering)] == [("skipped", ())] * 2


def test_a_sampled_run_keeps_no_lanes():
    memory, storage = Memory(100, sampled=True), np.zeros(2**16, np.int32)
    region = memory.region(storage.ctypes.data, storage.nbytes, storage)
    region.pointers.append(Pointer("x_ptr", 0, storage.size, 4))
    memory.store(region.base + 4 * np.arange(storage.size), None, np.ones_like(storage))
    assert storage.all() and [touch.words.size for touch in region.writes] == [0]


def test_a_long_while_loop_is_followed_to_its_end_and_one_that_never_ends_is_not_passed(tmp_path):
    def looping(test):
        loop = f"at = 0\n    while {test}:\n        tl.store(y_ptr + at, 0.0, mask=at < n)\n        at += 64"
        return double(
            tmp_path, HUGE, ("tl.store(y_ptr + offsets, x * 2, mask=mask)", loop), ("triton.cdiv(n, 64)", "1")
        )

    assert (outcome := one(looping("at < n"), n=2**30)).passed and not outcome.note
    assert one(looping("at < n"), n=2**31 + 1).primary.site.text == "at += 64"
    assert one(looping("at != n"), n=65).primary.mechanism == "hang"
    assert (outcome := one(looping("at != n"), n=2**30)).passed and not outcome.note
    assert "not seen to end" in one(looping("at % 2 == 0"), n=65).note


def test_the_short_grid_axes_end_at_65535(tmp_path):
    path = double(tmp_path, HUGE, ("id(0)", "id(1)"), ("[(triton", "[(1, triton"))
    assert kinds(one(path, n=65535 * 64)) == []
    assert one(path, n=65535 * 64 + 1).primary.mechanism == "grid-limit"


def test_shared_memory_is_held_to_the_architecture(tmp_path):
    body = """
        i = tl.arange(0, 128)
        acc = tl.zeros((128, 128), tl.float32)
        for k in range(s):
            tile = x_ptr + k * 128 + i[:, None] * 128 + i[None, :]
            acc += tl.dot(tl.load(tile), tl.load(tile + 128))
        tl.store(out_ptr, tl.max(acc))
    """
    path = probe(tmp_path, body, reference="0", x="torch.zeros(2**15).half()", scalar="2")
    assert "shared memory" in run_cases(path, [Case(dims={})], "sm_89")[0].primary.message
    assert run_cases(path, [Case(dims={})], "sm_90")[0].passed


def test_a_loop_that_cannot_end_is_a_crash_but_one_that_waits_is_unchecked(tmp_path):
    stuck = probe(
        tmp_path, "i = 0\nwhile i < s:\n    tl.store(out_ptr, tl.load(out_ptr) + 1)", reference="0", scalar="2"
    )
    assert one(stuck).primary.mechanism == "hang"
    waiting = one(probe(tmp_path, "while tl.atomic_add(out_ptr, 0.0) == 0:\n    pass", reference="0"))
    assert (waiting.status, waiting.symptoms) == ("skipped", ())


AUTOTUNED = (
    ("@triton.jit", '@triton.autotune([triton.Config({"BLOCK": b}) for b in (64, 32)], key=["n"])\n@triton.jit'),
    (", BLOCK=64)", ")"),
)


def test_each_autotune_config_can_win(tmp_path, device):
    path = double(tmp_path, *AUTOTUNED)
    assert [kinds(one(path, device, config=config)) for config in (0, 1)] == [[], ["uninitialized"]]


def test_a_config_that_cannot_be_built_is_dropped_as_the_autotuner_drops_it(tmp_path, device):
    path = double(tmp_path, *AUTOTUNED, ("    mask =", "    tl.static_assert(BLOCK == 64)\n    mask ="))
    assert kinds(one(path, device, config=1)) == []


def test_trial_runs_count_as_part_of_the_call(tmp_path, device):
    accumulating = ("tl.store(y_ptr", "tl.atomic_add(y_ptr"), ("empty_like", "zeros_like")
    path = double(tmp_path, *AUTOTUNED, *accumulating)
    assert kinds(one(path, device)) == []
    assert one(path, device, trials=True).primary.mechanism == "autotune-trials"


@pytest.mark.parametrize(
    ("line", "status", "symptoms"),
    [
        ("assert x.is_contiguous()", "refused", []),
        ("if x.stride(0) != 1: raise ValueError('no')", "refused", []),
        ("torch._check(x.is_contiguous())", "refused", []),
        ("x.view(torch.int8)", "ran", ["crash"]),
        ("assert x.is_cuda and x.device.type == 'cuda'", "ran", []),
        ("assert torch.cuda.get_device_properties(x.device).multi_processor_count > 100", "ran", []),
        ("assert torch.cuda.get_device_properties(0).shared_memory_per_block == 49152", "ran", []),
        ("torch.zeros(1, device='cuda')", "ran", []),
        ("torch.tensor([1], pin_memory=True).to(x.device, non_blocking=True)", "ran", []),
        ("torch.zeros(1).pin_memory()", "ran", []),
        ("assert torch.cuda.Event().query()", "ran", []),
        ("assert 0 < torch.cuda.mem_get_info()[0] <= torch.cuda.mem_get_info()[1]", "ran", []),
        ("with torch.cuda.nvtx.range('a'): torch.cuda.nvtx.mark('b')", "ran", []),
        ("event = torch.cuda.current_stream().record_event(); event.wait()", "ran", []),
        ("with torch.cuda.Stream() as side: side.synchronize()", "ran", []),
        ("assert torch.cuda.current_stream() in {torch.cuda.default_stream()}", "ran", []),
        ("version = torch.version.cuda; assert int(version.split('.')[0]) >= 12", "ran", []),
        ("built = torch.cuda.get_arch_list(); assert 'sm_90' in built", "ran", []),
        ("stats = torch.cuda.memory_stats(); stats['allocated_bytes.all.current']", "ran", []),
        ("1 // (1 // torch.cuda.get_device_properties(0).multi_processor_count)", "ran", ["crash"]),
        ("return reference(x)", "skipped", []),
    ],
)
def test_refusals_and_host_errors(tmp_path, device, line, status, symptoms):
    outcome = one(double(tmp_path, ("    x = x.contig", f"    {line}\n    x = x.contig")), device, layout="sliced")
    assert (outcome.status, [symptom.kind for symptom in outcome.symptoms]) == (status, symptoms)


@pytest.mark.parametrize(
    "line",
    [
        "torch.cuda.current_stream().priority",
        "torch.cuda.default_generators[0].initial_seed()",
        "torch.accelerator.current_accelerator().type",
        "torch.accelerator.current_stream()",
        "torch.Generator(device=x.device)",
        "torch.Event().record()",
        "device = torch.accelerator.current_accelerator()\n    device.type",
        "generators = torch.cuda.default_generators\n    generators[0]",
        "facts = triton.runtime.driver.active.utils.get_device_properties(0)\n    facts['sm_clock_rate']",
    ],
)
def test_what_only_a_real_gpu_answers_is_not_the_wrappers_fault(tmp_path, line):
    outcome = one(double(tmp_path, ("    x = x.contig", f"    {line}\n    x = x.contig")))
    assert (outcome.status, outcome.symptoms) == ("skipped", ())


def test_a_point_that_valid_excludes_is_moved(tmp_path):
    path = double(tmp_path, ("def inputs", "def valid(n):\n    return n % 16 == 0\n\n\ndef inputs"))
    assert one(path, n=35).case.dims == {"n": 32}


@pytest.mark.parametrize(
    ("change", "n", "traps"),
    [
        (UNMASKED_STORE, 63, True),
        (("x_ptr + offsets,", "x_ptr + offsets - 1,"), 64, True),
        (HUGE, 2**31 + 1, True),
        (UNMASKED_STORE, 64, False),
    ],
)
def test_guard_pages_show_the_real_signature(tmp_path, device, change, n, traps):
    with closing(open_workshop(double(tmp_path, change), device=device)) as workshop:
        (guarded,) = workshop.execute(Execute(cases=(Case(dims={"n": n}),), device=device, guarded=True)).outcomes
        (after,) = workshop.execute(Execute(cases=(Case(dims={"n": 64}),), device="cpu")).outcomes
    signature = "SIGSEGV (exit 139)" if device == "cpu" else "illegal memory access"
    assert (guarded.status, signature in guarded.signature, after.status) == ("ran", traps, "ran")


@pytest.mark.gpu
def test_a_trapped_worker_is_replaced_and_a_canary_catches_what_the_guard_page_cannot(tmp_path):
    path = double(tmp_path, UNMASKED_STORE)
    far, near, right = run_cases(path, [Case(dims={"n": n}) for n in (1, 63, 64)], device="cuda")
    assert "illegal memory access" in far.signature
    assert (near.primary.kind, near.primary.access.argument, near.primary.access.offset) == ("oob-write", "y_ptr", 63)
    assert right.passed


@pytest.mark.gpu
@pytest.mark.parametrize("made", ["torch.randint(0, 9, (n,)).float()", "torch.Tensor([3]).repeat(n)"])
def test_inputs_too_large_to_send_are_all_made_on_the_gpu(tmp_path, made):
    path = double(tmp_path, HUGE, ("torch.randn(n)", made))
    (outcome,) = run_cases(path, [Case(dims={"n": 2**24})], device="cuda")
    assert (outcome.sampled, outcome.status, outcome.symptoms) == (True, "ran", ())


def test_planted_integers_follow_the_default_device():
    script = """
import torch
from aegis_sandbox.worker.target import _planting_extremes
with torch.device("meta"), _planting_extremes(0):
    print(torch.randint(0, 9, (4,)).device)
"""
    # In a new process, since the fault lies in what torch caches on first use.
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "meta\n"
