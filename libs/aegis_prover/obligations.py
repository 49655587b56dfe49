"""Bounds, overflow, races and grid limits. Each function looks for a way to break one of them.

An answer is "never", "undecided", or a `Breach`: an exact condition for the fault, with a point that meets it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from aegis_prover.accesses import Access
from aegis_prover.geometry import coordinates, fork, in_range, is_zero, rewritten
from aegis_prover.programs import Program
from aegis_prover.rewriting import Substitution
from aegis_prover.solver import Point, Solver
from aegis_prover.terms import FALSE, TRUE, Bool, Int, every, some
from aegis_prover.ttir import Unmodelled

# How many conditions on layouts are taken apart, before the solver gets the question whole.
MAX_FORKS = 4


@dataclass(frozen=True)
class Breach:
    condition: Bool
    point: Point
    fault: Bool  # the part of the condition that is not about the region
    # Where the condition rests on a guess: whether the fault is there at some point that meets it.
    confirm: Callable[[Point], bool] = lambda _: True


Result = Breach | Literal["never", "undecided"]


def breach(solver: Solver, premise: Bool, fault: Bool) -> Result:
    answer = solver.find(fault & premise)
    return answer if isinstance(answer, str) else Breach(fault & premise, answer, fault)


def worst(results: Iterable[Result]) -> Result:
    found: Result = "never"
    for result in results:
        if isinstance(result, Breach):
            return result
        found = found if result == "never" else result
    return found


def out_of_bounds(solver: Solver, premise: Bool, access: Access, forks: int = MAX_FORKS) -> Result:
    if next(_indexed(solver, premise, access), None):
        return "never"
    if forks and (condition := fork(access)) is not None:
        return by_cases(
            premise, condition, [access], lambda given, one: out_of_bounds(solver, given, one[0], forks - 1)
        )
    return breach(solver, premise, access.active & ~access.pointer.frame.holds(access.place))


def unmet(solver: Solver, premise: Bool, program: Program, demand: Bool) -> Result:
    return breach(solver, premise, program.exists & ~demand)


def grid_over_limit(solver: Solver, premise: Bool, grid: Sequence[Int], limits: Sequence[int]) -> Result:
    return breach(solver, premise, some(size > limit for size, limit in zip(grid, limits, strict=True)))


def may_conflict(a: Access, b: Access) -> bool:
    return a.pointer.frame.storage == b.pointer.frame.storage and (a.verb != b.verb or a.verb == "writes")


def race(solver: Solver, premise: Bool, a: Access, b: Access, apart: Bool, forks: int = MAX_FORKS) -> Result:
    """`a` and `b` are from two programs, and `apart` says that those differ."""
    if a.pointer.frame.placement != b.pointer.frame.placement:
        raise Unmodelled(f"`{a.pointer.name}` and `{b.pointer.name}` may overlap, depending on their layouts")
    both = a.active & b.active & apart
    theirs = dict(_indexed(solver, premise, b))
    for system, indices in _indexed(solver, premise, a):
        if system in theirs:
            same = every(is_zero(i - j) for i, j in zip(indices, theirs[system], strict=True))
            return breach(solver, premise, both & same)
    if forks and (condition := fork(a, b)) is not None:
        return by_cases(
            premise, condition, [a, b], lambda given, two: race(solver, given, two[0], two[1], apart, forks - 1)
        )
    return breach(solver, premise, both & is_zero(a.place - b.place))


def _indexed(solver: Solver, premise: Bool, access: Access) -> Iterator[tuple[object, tuple[Int, ...]]]:
    """The systems of coordinates in which the access is known to be in range."""
    for origin, dims, indices in coordinates(access):
        if solver.rules_out(access.active & ~in_range(indices, dims) & premise):
            yield (origin, dims), indices


def by_cases(premise: Bool, condition: Bool, accesses: list[Access], ask: Callable[..., Result]) -> Result:
    def case(holds: bool) -> Result:
        change = Substitution({condition: TRUE if holds else FALSE, ~condition: FALSE if holds else TRUE})
        return ask(premise & (condition if holds else ~condition), [rewritten(access, change) for access in accesses])

    return worst(map(case, (False, True)))
