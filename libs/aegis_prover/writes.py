"""Whether some stores write every element of a tensor.

A solver cannot search for the program that writes each element, so one is named: the element's index is taken apart
as a number is into digits. That it really writes the element is then an ordinary question.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from aegis_prover.accesses import Access
from aegis_prover.geometry import fork, in_range, split, tilings
from aegis_prover.obligations import MAX_FORKS, Breach, Result, breach, by_cases
from aegis_prover.rewriting import Substitution, as_atom, atoms_of, shifted_remainder
from aegis_prover.solver import BRIEF_STEPS, QUERY_STEPS, Point, Solver
from aegis_prover.terms import (
    FALSE,
    Atom,
    Bool,
    Int,
    Node,
    by_age,
    evaluate,
    every,
    lift,
    of_atom,
    polynomial,
    some,
    variable,
)
from aegis_prover.traces import Dims


def unwritten(solver: Solver, premise: Bool, stores: Sequence[Access], forks: int = MAX_FORKS) -> Result:
    """The stores are all to one frame. A breach here is only a lead, since the wrong program may have been named."""
    gaps: dict[Bool, Int] = {}  # each with the place of its element
    for dims in tilings(stores[0].pointer.frame):
        element = tuple(variable(f"element{axis}", 0, size.hi - 1, "index") for axis, (size, _) in enumerate(dims))
        guesses = ((store, guide) for store in stores for guide in _guides(store.place))
        covered = some(_writes(*guess, dims, element, reverse) for guess in guesses for reverse in (False, True))
        if covered is not FALSE:
            steps_in = (index * stride for index, (_, stride) in zip(element, dims, strict=True))
            gaps[in_range(element, dims) & ~covered] = sum(steps_in, lift(0))
    # Most questions that are about the wrong tiling are also the slowest, so each is first asked briefly.
    if any(solver.rules_out(gap & premise, steps) for steps in (BRIEF_STEPS, QUERY_STEPS) for gap in gaps):
        return "never"
    if forks and (condition := fork(*stores)) is not None:
        return by_cases(premise, condition, list(stores), lambda given, each: unwritten(solver, given, each, forks - 1))
    results = [breach(solver, premise, gap) for gap in gaps]
    if "never" in results or not results:
        return "never" if results else "undecided"
    confirm = partial(_is_missed, solver, stores, next(iter(gaps.values())))
    return replace(results[0], confirm=confirm) if isinstance(results[0], Breach) else results[0]


def _is_missed(solver: Solver, stores: Sequence[Access], place: Int, point: Point) -> bool:
    """At given sizes, a solver can search all programs for one that writes a given element."""
    hit = some(store.active & store.place.equals(evaluate(place, point)) for store in stores)
    sizes = {atom: lift(evaluate(atom, point)) for atom in hit.variables if atom.origin == "size"}
    return solver.find(Substitution(sizes)(hit)) == "never"


def _guides(place: Int) -> list[Int]:
    """The forms of a place to name a program by. Where lanes choose between two, either may lead to the writer."""
    choices = (atom for atom in atoms_of(place) if atom.op == "ite" and _moves(atom))
    if (choice := next(choices, None)) is None:
        return [place]
    return [place, *(Substitution({choice: branch})(place) for branch in choice.args[1:])]


def _writes(store: Access, guide: Int, dims: Dims, element: tuple[Int, ...], reverse: bool) -> Bool:
    indices, guiding = split(store.place, dims), split(guide, dims)
    if indices is None or guiding is None:
        return FALSE
    chosen: dict[Atom, Int] = {}
    for index, wanted in zip(guiding, element, strict=True):
        _solve(index, wanted, chosen, reverse)
    _recombine(chosen, reverse)
    free = sorted(store.active.variables | store.place.variables, key=by_age)
    choice = {atom: chosen.get(atom, lift(0)) for atom in free if atom.origin == "index"}
    # Another program, trip or lane loads other values.
    who = [(atom.name, value.serial) for atom, value in choice.items()]
    loaded = (atom for atom in free if atom.origin not in ("index", "size"))
    parts = {atom: value for atom, value in chosen.items() if atom.op in ("div", "mod")}
    change = Substitution(choice | parts | {a: variable(f"{who}{a.name}", a.lo, a.hi, "data") for a in loaded})
    possible = every(value.within(atom.lo, atom.hi + 1) for atom, value in choice.items())
    possible &= every(_comes_to(a.op, change(a.args[0]), change(a.args[1]), value) for a, value in parts.items())
    hit = every(change(index).equals(wanted) for index, wanted in zip(indices, element, strict=True))
    return possible & change(store.active) & hit


def _solve(index: Int, wanted: Int, chosen: dict[Atom, Int], reverse: bool) -> None:
    """Chooses a value for each part of `index` that depends on the program, the trip or the lane."""
    weights: dict[Atom, Int] = {}
    for monomial, coefficient in index.args:
        moving = [atom for atom in monomial if _moves(atom)]
        if all(one in chosen for atom in moving for one in atom.variables if one.origin == "index"):
            wanted -= Substitution(chosen)(polynomial([(monomial, coefficient)]))  # Such as where a row's body starts.
        elif len(moving) == 1 and moving[0] not in chosen:
            weight = polynomial([(tuple(atom for atom in monomial if atom is not moving[0]), coefficient)])
            weights[moving[0]] = weights.get(moving[0], lift(0)) + weight
    signs = {atom: -1 if weight.hi <= 0 else 1 for atom, weight in weights.items()}
    order = sorted(weights, key=lambda atom: ((weights[atom] * signs[atom]).hi, atom.serial * (-1 if reverse else 1)))
    # Remainders are never negative, so an index whose last digit counts down is read from its other end.
    way = signs[order[0]] if order else 1
    wanted *= way
    for atom in reversed(order):
        weight = weights[atom] * signs[atom]
        chosen[atom], wanted = wanted // weight * (way * signs[atom]), wanted % weight


def _recombine(chosen: dict[Atom, Int], reverse: bool) -> None:
    """From a quotient and a remainder back to what was divided, as from a tile's row and column to its program."""
    done: set[Atom] = set()
    while parts := [atom for atom in chosen if atom.op in ("div", "mod") and atom not in done]:
        dividend, divisor = max(parts, key=by_age).args
        pair = [as_atom(dividend // divisor), as_atom(dividend % divisor)]
        done |= {atom for atom in parts if atom.args == (dividend, divisor)}
        quotient, rest = (chosen.get(atom, lift(0)) if atom else lift(0) for atom in pair)
        if pair[1] not in chosen and (shifted := shifted_remainder(dividend, divisor, parts)):
            done.add(shifted[0])
            rest = (chosen[shifted[0]] - Substitution(chosen)(shifted[1])) % Substitution(chosen)(divisor)
        _solve(dividend, quotient * Substitution(chosen)(divisor) + rest, chosen, reverse)


def _comes_to(op: str, dividend: Int, divisor: Int, value: Int) -> Bool:
    """That a quotient or a remainder has a value, said without dividing where that can be done."""
    if op == "div":
        return (dividend - value * divisor).within(0, divisor)
    excess = dividend - value
    for (atom, *others), coefficient in (summand for summand in excess.args if summand[0]):
        if not others and atom.op == "mod" and atom.args[1] is divisor:
            excess += (atom.args[0] - of_atom(atom)) * coefficient
    return value.within(0, divisor) & (excess % divisor).equals(0)


def _moves(node: Node) -> bool:
    return any(atom.origin == "index" for atom in node.variables)
