"""A `while` is called a hang only if it is one."""

import pytest

from aegis.cases import Case
from aegis_cli.testing import run_cases
from targets import probe


def counting(folder, start, condition, step, trips=0, device="cpu"):
    """The kernel stores how many trips its loop took."""
    body = f"{start}\ntrips = 0\nwhile {condition}:\n    {step}\n    trips += 1\ntl.store(out_ptr, trips)"
    path = probe(folder, body, reference=str(trips), out="torch.zeros(1, dtype=torch.int32)", scalar="100")
    return run_cases(path, [Case(dims={})], device=device)[0]


@pytest.mark.parametrize(
    ("start", "condition", "step", "trips"),
    [
        ("at = (0, 0)", "at[0] < s", "at = (at[0] + 1, at[1])", 100),
        ("at = (0, (0, 0))", "at[1][1] < s", "at = (at[0], (at[1][0], at[1][1] + 2))", 50),
        ("i = 2**31 - 100", "i > 0", "i += 1", 100),
        ("i = 1", "i > 0", "i += 2**24", 128),
        ("i = 2**25", "i != 0", "i += 2**25", 127),
        ("i = (s - 1).to(tl.uint32)", "i < s", "i -= 1", 100),
        ("i, end = 99, s.to(tl.uint32)", "i < end", "i -= 1", 100),
        ("i, j = 0, 0", "i < 2", "j += 1; i += j > 40", 42),
        ("i = tl.full((), 1, tl.uint8)", "i > 0", "i += 1", 255),
        ("i = tl.full((), 0, tl.int8)", "i != 1", "i += 3", 171),
    ],
)
def test_a_loop_that_ends_runs_to_its_end(tmp_path, device, start, condition, step, trips):
    outcome = counting(tmp_path, start, condition, step, trips, device)
    assert outcome.passed and not outcome.sampled and not outcome.note


def test_a_scan_through_a_block_pointer_waits_for_nothing(tmp_path, device):
    body = """
        tile, trips = tl.make_block_ptr(x_ptr, (200,), (1,), (0,), (2,), (0,)), 0
        while tl.sum(tl.load(tile)) > 0:
            tile = tl.advance(tile, (2,))
            trips += 1
        tl.store(out_ptr, trips)
    """
    path = probe(tmp_path, body, reference="50", x="(torch.arange(200) < 100).float()")
    outcome = run_cases(path, [Case(dims={})], device=device)[0]
    assert outcome.passed and not outcome.note


def test_an_unsigned_countdown_may_be_of_any_length(tmp_path):
    outcome = counting(tmp_path, "i = (s * 10**7).to(tl.uint32)", "i <= s * 10**7", "i -= 1")
    assert outcome.passed and outcome.sampled and not outcome.note


@pytest.mark.parametrize(
    ("start", "condition", "step"),
    [
        ("at = (0, 0)", "at[0] < s", "at = (at[0], at[1] * 2)"),
        ("i = 0", "i < s", "i -= 1"),
        ("i = 0", "i != s", "i += 3"),
        ("i = 0", "i != s", "i += 2**20"),
        ("i = s.to(tl.uint32)", "i != 1", "i -= 2"),
    ],
)
def test_a_loop_that_misses_its_end_hangs(tmp_path, start, condition, step):
    assert counting(tmp_path, start, condition, step).primary.mechanism == "hang"


@pytest.mark.parametrize(
    ("end", "step", "said"),
    [
        ("2**31 - 128", "tl.load(x_ptr, mask=i < 0)", None),
        ("2**31 + 1", "tl.load(x_ptr, mask=i < 0)", None),
        ("2**31 - 127", "tl.load(x_ptr + i, mask=i < 0)", "the offset wraps"),
        ("2**31 - 127", "tl.load(x_ptr)", "the index wraps on its step to 2147483648"),
    ],
)
def test_a_for_overruns_if_its_last_step_wraps(tmp_path, end, step, said):
    path = probe(tmp_path, f"for i in range(0, s, 128):\n    {step}", reference="0", scalar=end)
    (outcome,) = run_cases(path, [Case(dims={})])
    found = [(symptom.kind, symptom.site.text, said in symptom.message) for symptom in outcome.symptoms]
    assert found == [("index-overflow", "range(0, s, 128)", True)] * bool(said) and not outcome.note
