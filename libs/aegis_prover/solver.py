"""Asking Z3. Budgets count the solver's own steps and not seconds, so a loaded machine gives the same answers."""

import re
from collections.abc import Mapping
from typing import Literal

import z3

from aegis_prover.encoding import Encoder, Query
from aegis_prover.terms import FALSE, Bool, evaluate

# A million steps take about half a second.
BRIEF_STEPS = 40_000
QUERY_STEPS = 2_000_000
# With exact products a step is slower, and a long search seldom ends well.
EXACT_STEPS = 1_000_000
TOTAL_STEPS = 20_000_000

Point = Mapping[str, int]
Answer = Point | Literal["never", "undecided"]


class Solver:
    def __init__(self, total_steps: int = TOTAL_STEPS) -> None:
        self._context = z3.Context()
        self._total_steps = total_steps
        self._steps = 0
        self.limit = QUERY_STEPS  # on any one query
        # By the query's text, in which variables are numbered: dtypes, layouts and kernels that are alike share one.
        self._answers: dict[str, tuple[Answer, int]] = {}

    def rules_out(self, condition: Bool, steps: int = QUERY_STEPS) -> bool:
        """The cheap attempt: products are only known to be ordered as their factors are."""
        if condition is FALSE or self._ask(query := Encoder("ordered").query(condition), steps) == "never":
            return True
        # A brief budget would be spent on reading the graded lemmas.
        worthwhile = query.gradable and min(steps, self.limit) > BRIEF_STEPS
        return worthwhile and self._ask(Encoder("graded").query(condition), steps) == "never"

    def find(self, condition: Bool, steps: int = QUERY_STEPS) -> Answer:
        """A point where the condition holds."""
        if condition is FALSE:
            return "never"
        query = Encoder("exact").query(condition)
        if not query.linear and self.rules_out(condition, steps):
            return "never"
        answer = self._ask(query, steps if query.linear else min(steps, EXACT_STEPS))
        if isinstance(answer, str):
            return answer
        point = {name: answer.get(symbol, 0) for symbol, name in query.names.items()}
        # A quotient by zero is free in the query, and zero when evaluated.
        return point if evaluate(condition, point) else "undecided"

    def _ask(self, query: Query, steps: int) -> Answer:
        steps = min(steps, self.limit)
        answer, tried = self._answers.get(query.text, ("undecided", 0))
        if answer == "undecided" and tried < steps and self._steps < self._total_steps:
            answer, _ = self._answers[query.text] = self._solve(query, steps), steps
        return answer

    def _solve(self, query: Query, steps: int) -> Answer:
        solver = z3.SimpleSolver(self._context)
        solver.set("rlimit", steps)
        # This part of Z3 can run for minutes without counting a step.
        solver.set("arith.nl.nra", False)
        solver.from_string(query.text)
        result = solver.check()
        self._steps = int(solver.statistics().get_key_value("rlimit count"))
        if result != z3.sat:
            return "never" if result == z3.unsat else "undecided"
        if not query.exact:  # The point would mean nothing, and printing it takes as long as finding it.
            return {}
        values = re.findall(r"\(define-fun (\w+) \(\) Int\s+(\(- )?(\d+)", solver.model().sexpr())
        return {symbol: -int(digits) if minus else int(digits) for symbol, minus, digits in values}
