"""What a sampled run did not compute is never taken for real."""

import pytest

from aegis.cases import Case
from aegis_cli.testing import run_cases
from targets import double

HUGE = ("range(1, 1025)", "range(1, 2**33)")
COUNT = "    n = x.numel()\n"
PLANNER = """
@triton.jit
def plan(table, spare, n):
    first = tl.load(table)
    if tl.program_id(0) == tl.num_programs(0) // 3:
        tl.store({written} + 1, first + n)


@triton.jit
def follow(table, x_ptr):
    tl.load(x_ptr + tl.load(table + 1) - 1)


def candidate"""


def sampled(folder, *changes, arch="sm_90"):
    outcome = run_cases(double(folder, HUGE, *changes), [Case(dims={"n": 2**26})], arch)[0]
    assert outcome.sampled or outcome.status == "skipped"
    return outcome


@pytest.mark.parametrize(
    "reading",
    [
        "{}.tolist()",
        "int({}.cpu().numpy())",
        "int(__import__('numpy').asarray({}.cpu()))",
        "torch.tensor([{}]).item()",
        "int(torch.Tensor([{}]).item())",
        "torch.LongTensor([[{}]]).item()",
        "torch.as_tensor(data=[[{}]], device=x.device).item()",
    ],
)
def test_the_host_reads_only_what_was_computed(tmp_path, reading):
    def dividing_by(count):
        return sampled(tmp_path, (COUNT, f"{COUNT}    n = n * n // {reading.format(count)}\n"))

    unknown, known = dividing_by("(x == x).sum()"), dividing_by("torch.full((), n)")
    assert (unknown.status, unknown.symptoms) == ("skipped", ()) and "too large to compute" in unknown.note
    assert known.passed and not known.note


@pytest.mark.parametrize(("written", "found"), [("table", []), ("spare", ["oob-read"])])
def test_a_table_is_trusted_only_if_no_program_could_have_changed_it(tmp_path, written, found):
    launches = """    table, spare = (torch.zeros(2, dtype=torch.int64, device=x.device) for _ in range(2))
    plan[(n // 64,)](table, spare, n)
    follow[(1,)](table, x)
"""
    outcome = sampled(tmp_path, ("def candidate", PLANNER.format(written=written)), (COUNT, COUNT + launches))
    assert [symptom.kind for symptom in outcome.symptoms] == found
    assert bool(outcome.note) != bool(found)


LATE_READER = """
@triton.jit
def scan(table, spare, x_ptr, n):
    for i in range(n):
        {store}
    tl.load(x_ptr + tl.load(table) - 1)


def candidate"""


@pytest.mark.parametrize(
    ("store", "found"),
    [
        ("if i == n // 2:\n            tl.store(table, 1)", []),
        ("tl.store(table, 1, mask=i == n // 2)", []),
        ("tl.store(spare, 1, mask=i == n // 2)", ["oob-read"]),
    ],
)
def test_nor_if_a_skipped_trip_could_have(tmp_path, store, found):
    launch = """    table, spare = (torch.zeros(1, dtype=torch.int64, device=x.device) for _ in range(2))
    scan[(1,)](table, spare, x, n)
"""
    outcome = sampled(tmp_path, ("def candidate", LATE_READER.format(store=store)), (COUNT, COUNT + launch))
    assert [symptom.kind for symptom in outcome.symptoms] == found
    assert bool(outcome.note) != bool(found)


@pytest.mark.parametrize("arch", ["sm_89", "sm_90"])
@pytest.mark.parametrize(("written", "found"), [("table", []), ("pair[0]", ["oob-read"])])
def test_tuples_and_descriptors_do_not_hide_which_table_is_written(tmp_path, arch, written, found):
    launch = """    from triton.tools.tensor_descriptor import TensorDescriptor

    table, spare = (torch.zeros(1, dtype=torch.int64, device=x.device) for _ in range(2))
    tile = TensorDescriptor.from_tensor(x.new_zeros(16, 16), [16, 16])
    scan[(1,)](tile, (spare, 1, n), table, x, n)
"""
    store = f"tile.store([0, 0], tile.load([0, 0]))\n        tl.store({written}, 1, mask=i == n // 2)"
    kernel = LATE_READER.format(store=store).replace("table, spare", "tile, pair, table")
    outcome = sampled(tmp_path, ("def candidate", kernel), (COUNT, COUNT + launch), arch=arch)
    assert [symptom.kind for symptom in outcome.symptoms] == found
    assert bool(outcome.note) != bool(found)


STORE = "    tl.store(y_ptr + offsets, x * 2, mask=mask)\n"


@pytest.mark.parametrize(
    "guarded",
    [
        "tl.store(y_ptr + {}, x, mask=mask & (x > 0))",
        "if tl.max(x) > 0:\n        tl.store(y_ptr + {}, x, mask=mask)",
        "if tl.max(x) <= 0:\n        return\n    if tl.min(x) < 0:\n        tl.store(y_ptr + {}, x, mask=mask)",
        "while tl.max(x) > 1:\n        x /= 2\n        tl.store(y_ptr + {}, x, mask=mask)",
        "for _ in range(tl.max(x).to(tl.int32)):\n        tl.store(y_ptr + {}, x, mask=mask)",
    ],
)
def test_a_wrap_behind_a_guess_is_not_passed_over(tmp_path, guarded):
    def storing_at(offsets):
        wide = ("tl.program_id(0)", "tl.program_id(0).to(tl.int64)")
        path = double(tmp_path, HUGE, wide, (STORE, f"{STORE}    {guarded.format(offsets)}\n"))
        return run_cases(path, [Case(dims={"n": 2**32})])[0]

    narrow, wide = storing_at("offsets.to(tl.int32)"), storing_at("offsets")
    assert not narrow.symptoms and narrow.could_wrap and narrow.note.startswith("an offset wraps at line")
    assert wide.passed and not wide.note


def test_nor_is_an_input_that_is_written_in_place(tmp_path):
    changes = [
        ("def candidate(x)", PLANNER.format(written="table") + "(x, table)"),
        ("def reference(x)", 'MUTATES = ("table",)\n\n\ndef reference(x, table)'),
        ("(torch.randn(n),)", "torch.randn(n), torch.zeros(2, dtype=torch.int64)"),
        (COUNT, f"{COUNT}    plan[(n // 64,)](table, table, n)\n    follow[(1,)](table, x)\n"),
    ]
    outcome = sampled(tmp_path, *changes)
    assert not outcome.symptoms and "too large to compute" in outcome.note
