"""Terms, their intervals and the solver, against Python's own arithmetic."""

import itertools
import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from aegis_prover.geometry import is_zero
from aegis_prover.rewriting import Substitution, as_atom
from aegis_prover.solver import Solver
from aegis_prover.terms import evaluate, ite, lift, masked, maximum, minimum, variable

RANGES = {"a": range(0, 5), "b": range(-3, 4), "c": range(1, 4)}
VARIABLES = {name: variable(name, values[0], values[-1], "size") for name, values in RANGES.items()}
POINTS = [dict(zip(RANGES, values, strict=True)) for values in itertools.product(*RANGES.values())]
# Each as it is on terms, and on numbers. A divisor is kept from zero, as every caller must keep it.
OPERATIONS = [
    *((op, op) for op in (operator.add, operator.sub, operator.mul)),
    *(
        (lambda x, y, op=op: op(x, ite(y.equals(0), 2, y)), lambda x, y, op=op: op(x, y or 2))
        for op in (operator.floordiv, operator.mod)
    ),
    (minimum, min),
    (maximum, max),
    (lambda x, y: ite((x < y) | x.equals(1), x * 4, y), lambda x, y: x * 4 if x < y or x == 1 else y),
]

leaves = st.sampled_from(list(RANGES)).map(lambda name: (VARIABLES[name], [point[name] for point in POINTS]))
leaves |= st.integers(-4, 8).map(lambda number: (lift(number), [number] * len(POINTS)))
terms = st.recursive(
    leaves,
    lambda inner: st.builds(
        lambda op, x, y: (op[0](x[0], y[0]), list(map(op[1], x[1], y[1]))), st.sampled_from(OPERATIONS), inner, inner
    ),
    max_leaves=7,
)
thorough = settings(max_examples=150, deadline=None, derandomize=True)


@thorough
@given(terms)
def test_a_term_has_its_value_and_stays_in_its_interval(pair):
    term, values = pair
    assert [evaluate(term, point) for point in POINTS] == values
    assert term.lo <= min(values) <= max(values) <= term.hi
    assert [bool(evaluate(is_zero(term), point)) for point in POINTS] == [value == 0 for value in values]
    renamed = Substitution({as_atom(VARIABLES["a"]): VARIABLES["c"] + 1})(term)
    assert [evaluate(renamed, point) for point in POINTS] == [evaluate(term, p | {"a": p["c"] + 1}) for p in POINTS]


@thorough
@given(terms, terms)
def test_the_solver_never_rules_out_what_can_happen(left, right):
    for compare in (operator.lt, lambda x, y: x.equals(y) if hasattr(x, "equals") else x == y):
        condition, answer = compare(left[0], right[0]), Solver().find(compare(left[0], right[0]))
        possible = any(map(compare, left[1], right[1]))
        assert answer != "never" if possible else answer in ("never", "undecided")
        assert isinstance(answer, str) or evaluate(condition, answer)


def test_the_lemmas_about_a_swizzle_rule_out_nothing_that_happens():
    pid, group, height = variable("pid", 0, 20, "index"), VARIABLES["a"] + 3, VARIABLES["c"]
    row, col = pid % height, pid % group // height
    for p, a, c in itertools.product(range(0, 21, 5), (0, 2, 4), (2, 3)):
        there = pid.equals(p) & group.equals(a + 3) & height.equals(c)
        assert not Solver().rules_out(there & row.equals(p % c) & col.equals(p % (a + 3) // c))


def test_a_mask_is_exact_or_declined():
    term, masks = VARIABLES["b"] * 5 + VARIABLES["a"], range(-17, 18)
    found = {mask: masked(term, mask) for mask in masks if masked(term, mask) is not None}
    assert {0, -1, 1, 6, 7, -8} <= found.keys()
    for mask, result in found.items():
        assert [evaluate(result, point) for point in POINTS] == [evaluate(term, point) & mask for point in POINTS]


def test_a_spent_budget_leaves_a_question_undecided():
    solver, a, b = Solver(total_steps=1), VARIABLES["a"], VARIABLES["b"]
    assert solver.find((a + b).equals(6) & (a < b)) == "never"
    assert solver.find((a + b).equals(5) & (a < b)) == "undecided"
