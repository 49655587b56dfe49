"""Replacing parts of terms."""

from collections.abc import Collection, Iterator, Mapping
from typing import TypeVar, cast

from aegis_prover.terms import Atom, Bool, Int, Node, every, ite, lift, of_atom, product

T = TypeVar("T", Int, Bool)


class Substitution:
    """From atoms to terms, and from conditions to conditions."""

    def __init__(self, changes: Mapping[Atom, Int] | Mapping[Bool, Bool]) -> None:
        self._done = dict(cast(Mapping[Node, Node], changes))
        self._touched = frozenset().union(*(node.variables for node in changes))

    def __call__(self, term: T) -> T:
        return cast(T, self._rewritten(term))

    def _rewritten(self, node: Node) -> Node:
        if node not in self._done:
            self._done[node] = self._rebuilt(node)
        return self._done[node]

    def _rebuilt(self, node: Node) -> Node:
        if node.op == "var" or not node.variables & self._touched:
            return of_atom(node) if isinstance(node, Atom) else node
        if node.op == "sum":
            parts = (product(cast(Int, self._rewritten(atom)) for atom in monomial) * n for monomial, n in node.args)
            return sum(parts, lift(0))
        first, *rest = operands = [self(arg) for arg in node.args]
        match node.op:
            case "div":
                return cast(Int, first // rest[0])
            case "mod":
                return cast(Int, first % rest[0])
            case "ite":
                return ite(*operands)
            case "le":
                return cast(Bool, first <= 0)
            case "eq":
                return cast(Bool, first.equals(0))
            case "not":
                return cast(Bool, ~first)
        return every(operands)


def atoms_of(term: Int) -> Iterator[Atom]:
    """Those of the polynomial itself, and not those inside them."""
    for monomial, _ in term.args:
        yield from monomial


def as_atom(term: Int) -> Atom | None:
    """The atom that a term consists of, if it is no more than that."""
    atom = next(atoms_of(term), None)
    return atom if atom and of_atom(atom) is term else None


def shifted_remainder(place: Int, divisor: Int, among: Collection[Atom]) -> tuple[Atom, Int] | None:
    """If `place` is `a % b`, and `a % divisor` is among some atoms: that atom, and how far `a` is from `place`."""
    inner = as_atom(place)
    if inner is None or inner.op != "mod" or inner.args[1].lo <= 0:
        return None
    a, b = inner.args
    other = as_atom(a % divisor)
    return (other, a // b * b) if other and other.op == "mod" and other in among else None
