"""A sampled run skips most trips of a long loop. It lands where the loop would have, or says that it cannot."""

from textwrap import indent

import pytest

from aegis.cases import Case
from aegis_cli.testing import run_cases
from targets import probe

TRIPS = 1_000_003
HELPER = "@triton.jit\ndef turned(a):\n    return (a + 1) % 1000"


def landing(folder, step, loop="for i in range(s):"):
    """Reads `x[a]` after the loop, from a tensor that is empty at any such place."""
    body = f"i, a, b, f = 0, 0, 0, 0.0\n{loop}\n{indent(step, '    ')}\ntl.store(out_ptr, tl.load(x_ptr + 1 + a))"
    path = probe(folder, body, reference="0", scalar=str(TRIPS), helpers=HELPER)
    outcome = run_cases(path, [Case(dims={})])[0]
    assert outcome.sampled
    return outcome


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("a += 3", 3 * TRIPS),
        ("half = s // 2**18\na += half", 3 * TRIPS),
        ("a, b = a + 2, (b + i) % 7", 2 * TRIPS),
        ("if s > 5:\n    a += 2", 2 * TRIPS),
        ("for j in range(4):\n    a += j % 2", 2 * TRIPS),
        ("a = i % 5", (TRIPS - 1) % 5),
        ("a = tl.where(a == 5, 0, a + 1)", TRIPS % 6),
        ("a = (a + 1) % 100", TRIPS % 100),
        ("a = (a + 1) & 7", TRIPS % 8),
        ("a = tl.minimum(a + 1, 99)", 99),
        ("b += 1\nif b == 8:\n    b = 0\n    a += 1", TRIPS // 8),
        ("b = (b + 1) % 10\na += b", TRIPS // 10 * 45 + 6),
    ],
)
def test_a_variable_lands_where_it_would_have(tmp_path, step, expected):
    assert landing(tmp_path, step).primary.access.offset == 1 + expected


def test_a_costly_loop_does_not_spend_its_work_looking_for_a_period(tmp_path):
    step = "a += 1\nb += a // 1000\nfor j in tl.static_range(60):\n    tl.load(x_ptr)"
    assert landing(tmp_path, step).primary.access.offset == 1 + TRIPS


@pytest.mark.parametrize("loop", ["while i < s:", "while tl.condition(i < s, disable_licm=True):"])
def test_so_it_does_in_a_while(tmp_path, loop):
    assert landing(tmp_path, "i += 1\na = tl.where(a == 49, 0, a + 1)", loop).primary.access.offset == 1 + TRIPS % 50


@pytest.mark.parametrize(
    "step",
    [
        "a = tl.where(a == 999, 0, a + 1)",
        "a = turned(a)",
        "if i < 1000:\n    a += 1",
        "if i == 1000:\n    a = 7",
        "b += 1\na += b // 1000",
        "f += 0.001\na += f.to(tl.int32)",
        "a += tl.where(i % 1000 == 999, 1, 0)",
    ],
)
def test_a_variable_that_may_turn_later_is_not_guessed_at(tmp_path, step):
    outcome = landing(tmp_path, step)
    assert not outcome.symptoms and "a loop too long to run" in outcome.note


@pytest.mark.parametrize(
    ("loop", "step"),
    [
        ("while a < s:", "b = (b + 1) % 100\na += tl.where(b == 40, 101, 1)"),
        ("while a + a // 1000 * 1000 < s:", "a += 1"),
        ("while a < tl.minimum(s, s + 1000 - a):", "a += 1"),
    ],
)
def test_a_while_whose_pace_changes_is_not_taken_past_its_end(tmp_path, loop, step):
    outcome = landing(tmp_path, step, loop)
    assert not outcome.symptoms and outcome.note.startswith("where the loop at line")


def test_a_method_does_not_hide_the_bend_in_its_owner(tmp_path):
    body = """
        a, b = tl.zeros((2,), tl.int32), tl.zeros((1,), tl.int32)
        for i in range(s):
            b += 1
            a += (b // 1000).broadcast_to(2)
        tl.load(x_ptr + a)
    """
    (outcome,) = run_cases(probe(tmp_path, body, reference="0", scalar=str(TRIPS)), [Case(dims={})])
    assert not outcome.symptoms and "a loop too long to run" in outcome.note
