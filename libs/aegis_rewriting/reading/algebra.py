"""A kernel's values as polynomials, so that two spellings of one index compare equal."""

import ast
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from aegis.model import sha256
from aegis_rewriting.reading.modules import Module

Kind = Literal["argument", "program", "lane", "trip", "load", "reduced", "block", "operation"]
# Addresses have a few terms. Floating-point arithmetic can have thousands, and nothing needs them.
MAX_TERMS = 48


@dataclass(frozen=True)
class Scope:
    """The names that are visible at one point of a jit function."""

    module: Module
    function: ast.FunctionDef
    names: Mapping[str, "Value"]
    caller: "tuple[ast.Call, Scope] | None" = None  # in a helper: the call that led here, and its scope

    @property
    def calls(self) -> list[ast.Call]:
        """Those that led here, with the kernel's own last."""
        return [self.caller[0], *self.caller[1].calls] if self.caller else []


@dataclass(frozen=True, order=True)
class Atom:
    """A value that is not a sum or a product of others."""

    kind: Kind
    name: str
    key: str = ""  # tells apart atoms of one name
    axes: tuple[int, ...] = ()  # those along which it varies, with the last axis as 0
    parts: tuple["Value", ...] = field(default=(), compare=False, repr=False)
    roots: frozenset["Atom"] = field(default=frozenset(), compare=False, repr=False)
    origin: tuple[Module, ast.Call] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Test:
    """One conjunct of a condition. It holds where `excess` is negative."""

    excess: "Value"
    node: ast.expr = field(compare=False)
    scope: Scope = field(compare=False)
    rank: int = field(compare=False)  # as written, before any broadcast


Term = tuple[tuple[Atom, ...], int]


@dataclass(frozen=True)
class Value:
    terms: tuple[Term, ...] = ()
    rank: int = field(default=0, compare=False)
    tests: tuple[Test, ...] = field(default=(), compare=False)  # if it is a condition
    items: tuple["Value", ...] = field(default=(), compare=False)  # if it is a tuple

    @classmethod
    def of(cls, terms: Iterable[Term], rank: int = 0) -> "Value":
        totals: Counter[tuple[Atom, ...]] = Counter()
        for atoms, factor in terms:
            totals[tuple(sorted(atoms))] += factor
        return cls(tuple(sorted(term for term in totals.items() if term[1])), rank)

    @classmethod
    def number(cls, number: int) -> "Value":
        return cls.of([((), number)])

    @classmethod
    def atom(cls, atom: Atom, rank: int = 0) -> "Value":
        return cls((((atom,), 1),), rank)

    def __add__(self, other: "Value") -> "Value":
        return Value.of([*self.terms, *other.terms], max(self.rank, other.rank))

    def __sub__(self, other: "Value") -> "Value":
        return self + other * Value.number(-1)

    def __mul__(self, other: "Value") -> "Value":
        degree = max((len(atoms) for atoms, _ in (*self.terms, *other.terms)), default=0)
        if max(len(self.terms) * len(other.terms), degree) > MAX_TERMS:
            return opaque("Mult", [self, other])
        products = ((a + b, m * n) for a, m in self.terms for b, n in other.terms)
        return Value.of(products, max(self.rank, other.rank))

    @property
    def atoms(self) -> list[Atom]:
        return sorted({atom for atoms, _ in self.terms for atom in atoms})

    @property
    def axes(self) -> set[int]:
        return {axis for atom in self.atoms for axis in atom.axes}

    @property
    def roots(self) -> frozenset[Atom]:
        """Everything that it is computed from, as far back as the nearest reductions."""
        leaves = (replace(atom, axes=()) for atom in self.atoms if atom.kind != "operation")
        return frozenset(leaves).union(*(atom.roots for atom in self.atoms))

    def roots_of(self, *kinds: Kind) -> list[Atom]:
        return sorted(root for root in self.roots if root.kind in kinds)

    @property
    def varies(self) -> bool:
        """Whether it differs between the lanes, programs or iterations of one launch."""
        return bool(self.roots_of("program", "lane", "trip", "load", "reduced"))

    @property
    def subtracted(self) -> "Value":
        """The `bound` of `index - bound`."""
        return Value.of((atoms, -n) for atoms, n in self.terms if n < 0)

    def coefficient(self, atom: Atom) -> "Value":
        return Value.of((tuple(a for a in atoms if a != atom), n) for atoms, n in self.terms if atom in atoms)

    def includes(self, part: "Value") -> bool:
        return set(part.terms) <= set(self.terms)

    def moved(self, axes: Mapping[int, int], rank: int) -> "Value":
        """The same numbers, laid along other axes."""

        def move(atom: Atom) -> Atom:
            return replace(atom, axes=tuple(sorted({axes.get(axis, axis) for axis in atom.axes})))

        moved = Value.of(((tuple(map(move, atoms)), factor) for atoms, factor in self.terms), rank)
        return replace(moved, tests=tuple(replace(test, excess=test.excess.moved(axes, rank)) for test in self.tests))


def opaque(name: str, parts: Iterable[Value], kind: Kind = "operation", rank: int | None = None) -> Value:
    """The result of an operation that the algebra does not see through."""
    parts = tuple(parts)
    if rank is None:
        rank = max((part.rank for part in parts), default=0)
        axes = sorted(set().union(*(part.axes for part in parts)))
    else:
        axes = list(range(rank))
    roots = frozenset() if kind == "reduced" else frozenset().union(*(part.roots for part in parts))
    key = sha256(repr([part.terms for part in parts]))[:16]
    return Value.atom(Atom(kind, name, key, tuple(axes), parts, roots), rank)


def farthest(value: Value, numbers: Mapping[str, int], grid: tuple[int, int, int]) -> float:
    """The value in the last lane of the last iteration of the last program. NaN if it depends on data."""

    @cache  # A value that is used twice on each of n lines has 2**n paths to its arguments.
    def of_atom(atom: Atom) -> float:
        return _farthest(atom, of, numbers, grid)

    def of(inner: Value) -> float:
        return sum(n * math.prod(map(of_atom, atoms)) for atoms, n in inner.terms)

    return of(value)


def _farthest(
    atom: Atom, of: Callable[[Value], float], numbers: Mapping[str, int], grid: tuple[int, int, int]
) -> float:
    if atom.kind == "argument":
        return numbers.get(atom.name, math.nan)
    if atom.kind in ("load", "reduced", "block") or any(root.kind == "load" for root in atom.roots):
        return math.nan
    parts = [of(part) for part in atom.parts]
    if not all(map(math.isfinite, parts)):
        return math.nan
    match atom.kind, atom.name, parts:
        case "program", _, [axis]:
            return grid[int(axis)] - 1
        case "lane", _, [length]:
            return length - 1
        case "trip", _, [start, stop, step] if step > 0:
            # When programs share out a range, the last program need not be the one that gets to its end.
            return (stop - 1 - start) / step if atom.parts[0].varies else max((stop - 1 - start) // step, 0)
        case "trip", _, [start, stop, step] if step < 0:
            return max((start - 1 - stop) // -step, 0)
        case _, "num_programs", [axis]:
            return grid[int(axis)]
        case _, "FloorDiv", [top, bottom] if bottom:
            return top // bottom
        case _, "cdiv", [top, bottom] if bottom:
            return -(-top // bottom)
        case _, "Mod", [top, bottom] if bottom:
            return min(top, bottom - 1) if atom.parts[0].varies else top % bottom
        case _, "min" | "minimum", [a, b]:
            return min(a, b)
        case _, "max" | "maximum", [a, b]:
            return max(a, b)
    return math.nan
