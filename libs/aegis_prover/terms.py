"""Integer terms as polynomials, and conditions over them.

Integers are mathematical: whether one fits its machine type is a separate question. Equal terms are one object, so
they compare and hash by identity. Each knows an interval, which settles most questions before a solver sees them.
"""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal
from weakref import WeakValueDictionary

# Where a value comes from. `drawn` is from the range that `inputs` drew a tensor from, and `data` is any contents.
Origin = Literal["size", "index", "drawn", "data", "unmodelled"]

_INTERNED: "WeakValueDictionary[tuple[Any, ...], Any]" = WeakValueDictionary()
_SERIALS = itertools.count()


class Node:
    __slots__ = ("__weakref__", "args", "hi", "lo", "op", "serial", "variables")

    def __init__(self, op: str, args: tuple[Any, ...], lo: int, hi: int, parts: Iterable["Node"]) -> None:
        self.op, self.args, self.lo, self.hi, self.serial = op, args, lo, hi, next(_SERIALS)
        self.variables: frozenset[Atom] = frozenset().union(*(part.variables for part in parts))


class Atom(Node):
    """What a polynomial cannot see into: `var`, `div`, `mod` (both rounding down) or `ite`."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return str(self.args[0])

    @property
    def origin(self) -> str:
        return str(self.args[3])


Monomial = tuple[Atom, ...]


class Int(Node):
    """`args` pairs each monomial with its coefficient."""

    __slots__ = ()

    @property
    def constant(self) -> int | None:
        return self.lo if self.lo == self.hi else None

    def __add__(self, other: "Int | int") -> "Int":
        return polynomial([*self.args, *lift(other).args])

    def __mul__(self, other: "Int | int") -> "Int":
        pairs = itertools.product(self.args, lift(other).args)
        return polynomial((tuple(sorted(a + b, key=by_age)), m * n) for (a, m), (b, n) in pairs)

    def __sub__(self, other: "Int | int") -> "Int":
        return polynomial([*self.args, *((monomial, -n) for monomial, n in lift(other).args)])

    def __rsub__(self, other: int) -> "Int":
        return lift(other) - self

    def __neg__(self) -> "Int":
        return self * -1

    def __floordiv__(self, other: "Int | int") -> "Int":
        return _divide(self, lift(other))[0]

    def __mod__(self, other: "Int | int") -> "Int":
        return _divide(self, lift(other))[1]

    def __le__(self, other: "Int | int") -> "Bool":
        return _compare("le", self - other)

    def __lt__(self, other: "Int | int") -> "Bool":
        return self + 1 <= other

    def __ge__(self, other: "Int | int") -> "Bool":
        return lift(other) <= self

    def __gt__(self, other: "Int | int") -> "Bool":
        return lift(other) < self

    def equals(self, other: "Int | int") -> "Bool":
        return _compare("eq", self - other)

    def within(self, low: "Int | int", high: "Int | int") -> "Bool":
        """`high` is excluded."""
        return (self >= low) & (self < high)

    __radd__, __rmul__ = __add__, __mul__


class Bool(Node):
    """`le` and `eq` compare a polynomial with zero. The others are `and` and `not`."""

    __slots__ = ()

    def __and__(self, other: "Bool") -> "Bool":
        return every((self, other))

    def __or__(self, other: "Bool") -> "Bool":
        return some((self, other))

    def __invert__(self) -> "Bool":
        if self.op == "not":
            inner: Bool = self.args[0]
            return inner
        if self.op == "le":
            return _compare("le", 1 - self.args[0])
        negation: Bool = _make(Bool, "not", (self,), 1 - self.hi, 1 - self.lo, (self,))
        return negation

    def __bool__(self) -> bool:
        raise TypeError("A condition has no truth value yet. Compare it with TRUE, or ask a solver.")

    @property
    def conjuncts(self) -> tuple["Bool", ...]:
        return self.args if self.op == "and" else (self,)


def by_age(node: Node) -> int:
    return node.serial


def _make(kind: type[Node], op: str, args: tuple[Any, ...], lo: int, hi: int, parts: Iterable[Node]) -> Any:
    if (node := _INTERNED.get((op, args))) is None:
        node = _INTERNED[op, args] = kind(op, args, lo, hi, parts)
    return node


TRUE: Bool = _make(Bool, "and", (), 1, 1, ())
FALSE = ~TRUE


def lift(value: Int | int) -> Int:
    return value if isinstance(value, Int) else polynomial([((), int(value))])


def variable(name: str, lo: int, hi: int, origin: Origin) -> Int:
    """Both bounds are included."""
    atom = _make(Atom, "var", (name, lo, max(lo, hi), origin), lo, max(lo, hi), ())
    atom.variables = frozenset([atom])
    return of_atom(atom)


def of_atom(atom: Atom) -> Int:
    return lift(atom.lo) if atom.lo == atom.hi else polynomial([((atom,), 1)])


def polynomial(summands: Iterable[tuple[Monomial, int]]) -> Int:
    totals: dict[Monomial, int] = {}
    for monomial, coefficient in summands:
        totals[monomial] = totals.get(monomial, 0) + coefficient
    # By degree and then by age, which is an order that polynomial division can use.
    args = tuple(sorted((pair for pair in totals.items() if pair[1]), key=_rank, reverse=True))
    term: Int | None = _INTERNED.get(("sum", args))
    if term is None:
        ends = [sorted(end * coefficient for end in span(monomial)) for monomial, coefficient in args]
        atoms = (atom for monomial, _ in args for atom in monomial)
        term = _make(Int, "sum", args, sum(end[0] for end in ends), sum(end[1] for end in ends), atoms)
    return term


def _rank(summand: tuple[Monomial, int]) -> tuple[int, list[int]]:
    return len(summand[0]), [atom.serial for atom in reversed(summand[0])]


def span(monomial: Monomial) -> tuple[int, int]:
    lo = hi = 1
    for atom in monomial:
        corners = (lo * atom.lo, lo * atom.hi, hi * atom.lo, hi * atom.hi)
        lo, hi = min(corners), max(corners)
    return lo, hi


def product(terms: Iterable[Int]) -> Int:
    return math.prod(terms, start=lift(1))


def long_division(dividend: Int, divisor: Int) -> tuple[Int, Int]:
    """As polynomials, so that `quotient * divisor + rest` is the dividend whatever the values."""
    quotient = lift(0)
    for lead, scale in divisor.args[:1]:
        while fit := next(((m, n) for m, n in dividend.args if n % scale == 0 and _without(m, lead) is not None), None):
            part = polynomial([(_without(fit[0], lead) or (), fit[1] // scale)])
            quotient, dividend = quotient + part, dividend - part * divisor
    return quotient, dividend


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


def _divide(a: Int, b: Int) -> tuple[Int, Int]:
    """Whoever divides must see to it that the divisor is not zero. If it is, the results mean nothing."""
    if b.constant == 0:
        return b, b
    whole, rest = long_division(a, b)
    if rest.constant == 0 or (b.constant is not None):
        a = rest
    else:
        whole = lift(0)
    if b.lo >= 0:
        corners = [x // y for x in (a.lo, a.hi) for y in (max(b.lo, 1), b.hi)]
        lo, hi, rest_lo, rest_hi = min(corners), max(corners), 0, b.hi - 1 if a.lo < 0 else min(b.hi - 1, a.hi)
    else:
        hi, rest_hi = max(-a.lo, a.hi), max(-b.lo, b.hi)
        lo, rest_lo = -hi, -rest_hi
    if lo == hi:
        return whole + lo, a - b * lo
    quotient = of_atom(_make(Atom, "div", (a, b), lo, hi, (a, b)))
    return whole + quotient, of_atom(_make(Atom, "mod", (a, b), rest_lo, rest_hi, (a, b)))


def ite(condition: Bool, then: Int | int, otherwise: Int | int) -> Int:
    a, b = lift(then), lift(otherwise)
    if condition is TRUE or a is b:
        return a
    if condition is FALSE:
        return b
    lo = max(a.lo, b.lo) if condition is (a >= b) else min(a.lo, b.lo)
    hi = min(a.hi, b.hi) if condition is (a <= b) else max(a.hi, b.hi)
    return of_atom(_make(Atom, "ite", (condition, a, b), lo, hi, (condition, a, b)))


def minimum(a: Int, b: Int) -> Int:
    return ite(a <= b, a, b)


def maximum(a: Int, b: Int) -> Int:
    return ite(a >= b, a, b)


def masked(term: Int, mask: int) -> Int | None:
    """`term & mask`, if the bits of the mask form one run. That of a negative mask has no upper end."""
    low = mask & -mask
    high = mask + low
    if high == 0:
        return term // low * low if low else lift(0)
    return term % high // low * low if high > 0 and high.bit_count() == 1 else None


def _compare(op: str, difference: Int) -> Bool:
    if difference.lo > 0 or (op == "eq" and difference.hi < 0):
        return FALSE
    if difference.hi <= 0 and (op == "le" or difference.lo == 0):
        return TRUE
    if op == "eq" and difference.args[0][1] < 0:
        difference = -difference
    condition: Bool = _make(Bool, op, (difference,), 0, 1, (difference,))
    return condition


def every(conditions: Iterable[Bool]) -> Bool:
    parts = dict.fromkeys(part for condition in conditions for part in condition.conjuncts)
    if FALSE in parts:
        return FALSE
    conjunction: Bool = next(iter(parts)) if len(parts) == 1 else _make(Bool, "and", tuple(parts), 0, 1, parts)
    return conjunction


def some(conditions: Iterable[Bool]) -> Bool:
    return ~every(~condition for condition in conditions)


def evaluate(node: Node, point: Mapping[str, int]) -> int:
    """A variable that the point leaves out takes the value nearest to zero."""
    args = node.args
    match node.op:
        case "sum":
            return sum(n * math.prod(evaluate(atom, point) for atom in monomial) for monomial, n in args)
        case "var":
            return min(max(point.get(args[0], 0), node.lo), node.hi)
        case "div" | "mod":
            divisor = evaluate(args[1], point)
            return divmod(evaluate(args[0], point), divisor)[node.op == "mod"] if divisor else 0
        case "ite":
            return evaluate(args[1] if evaluate(args[0], point) else args[2], point)
        case "le":
            return evaluate(args[0], point) <= 0
        case "eq" | "not":
            return not evaluate(args[0], point)
    return all(evaluate(part, point) for part in args)
