"""A condition as SMT-LIB, which Z3 reads much faster than its Python API builds terms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from aegis_prover.rewriting import shifted_remainder
from aegis_prover.terms import Atom, Bool, Int, Monomial, Node, ite, lift, long_division, of_atom, polynomial, span

# How much the solver is told of products. With less than `exact` the query is linear, and only "never" can be believed.
Detail = Literal["ordered", "graded", "exact"]

# There is a lemma for each pair of products that share a factor.
MAX_PRODUCTS = 48
# The largest group of tiles whose swizzle is followed.
MAX_GRADE = 16


@dataclass(frozen=True)
class Query:
    text: str
    names: Mapping[str, str]  # of the variables, by what the text calls them
    exact: bool  # whether a point that satisfies it meets the condition
    linear: bool
    gradable: bool  # whether "graded" says more than "ordered"


class Encoder:
    def __init__(self, detail: Detail) -> None:
        self._exact, self._graded = detail == "exact", detail == "graded"
        self._lines = ["(declare-fun times (Int Int) Int)"]
        self._written: dict[Node | Monomial, str] = {}
        self._names: dict[str, str] = {}
        self._products: dict[tuple[str, str], str] = {}

    def query(self, condition: Bool) -> Query:
        goal = self._write(condition)
        divides = any(isinstance(n, Atom) and n.op == "div" and n.args[1].variables for n in self._written)
        factors = (atom for node in self._written if isinstance(node, tuple) for atom in node)
        gradable = divides or any(atom.op == "ite" and 0 < atom.lo < atom.hi <= MAX_GRADE for atom in factors)
        if not self._exact and len(self._products) <= MAX_PRODUCTS:
            if self._graded:
                self._scale_divisions()
            self._order_products()
            lemmas = [*self._grade_products(), *self._rotate_remainders()] if self._graded else []
            self._lines += lemmas
        text, linear = "\n".join([*self._lines, f"(assert {goal})"]), not self._products
        return Query(text, self._names, self._exact or linear, linear, gradable)

    def _write(self, node: Node) -> str:
        if node not in self._written:
            text = self._atom(node) if isinstance(node, Atom) else self._compound(node)
            self._written[node] = text
        return self._written[node]

    def _compound(self, node: Node) -> str:
        if isinstance(node, Int):
            summands = (f"(* {_number(n)} {self._monomial(m)})" if m else _number(n) for m, n in node.args)
            return f"(+ 0 {' '.join(summands)})" if node.args else "0"
        parts = " ".join(map(self._write, node.args))
        forms = {"le": f"(<= {parts} 0)", "eq": f"(= {parts} 0)", "not": f"(not {parts})", "and": f"(and true {parts})"}
        if node.op != "and":
            return forms[node.op]
        self._lines.append(f"(define-fun b{len(self._lines)} () Bool {forms['and']})")
        return f"b{len(self._lines) - 1}"

    def _monomial(self, monomial: Monomial) -> str:
        if len(monomial) == 1:
            return self._write(monomial[0])
        if monomial not in self._written:
            # Sizes are the oldest atoms, so `index * (rows * cols)` is grouped as a stride is.
            name = self._written[monomial] = self._declare(*span(monomial))
            for place in range(len(monomial)) if not self._exact else [-1]:
                rest = monomial[:place] + monomial[place:][1:]
                self._multiply(self._monomial(rest), self._write(monomial[place]), name)
        return self._written[monomial]

    def _multiply(self, a: str, b: str, name: str) -> None:
        self._lines.append(f"(assert (= {name} ({'*' if self._exact else 'times'} {a} {b})))")
        self._products[a, b] = self._products[b, a] = name

    def _atom(self, atom: Atom) -> str:
        if atom.op == "var":
            name = self._declare(atom.lo, atom.hi)
            self._names[name] = atom.name
            return name
        if atom.op == "ite":
            definition = f"(ite {' '.join(map(self._write, atom.args))})"
            name = self._declare(atom.lo, atom.hi)
            self._lines.append(f"(assert (= {name} {definition}))")
            return name
        # Recorded before the definition, which mentions the quotient and the remainder both.
        name = self._written[atom] = self._declare(atom.lo, atom.hi)
        a, b = atom.args
        quotient, rest = a // b, a % b
        if atom.op == "mod":
            self._write(quotient)
        else:
            bounded = ((b > 0) & rest.within(0, b)) | ((b < 0) & (rest <= 0) & (rest > b))
            self._lines.append(f"(assert {self._write(b.equals(0) | (a.equals(quotient * b + rest) & bounded))})")
        return name

    def _declare(self, lo: int, hi: int) -> str:
        name = f"v{len(self._lines)}"
        self._lines.append(f"(declare-const {name} Int)(assert (<= {_number(lo)} {name} {_number(hi)}))")
        return name

    def _scale_divisions(self) -> None:
        """`heads = groups * kv_heads` still holds when both sides are multiplied by `batch`."""
        monomials = [node for node in self._written if isinstance(node, tuple)]
        for quotient in [node for node in self._written if isinstance(node, Atom) and node.op == "div"]:
            a, b = quotient.args
            for monomial in monomials if b.variables else ():
                scale, rest = long_division(whole := polynomial([(monomial, 1)]), a)
                if rest.constant == 0:
                    scaled = b.equals(0) | whole.equals(scale * (of_atom(quotient) * b + a % b))
                    self._lines.append(f"(assert {self._write(scaled)})")

    def _order_products(self) -> None:
        """For a factor that is not negative, `x < y` gives `x*f + f <= y*f`. That is what tilings rest on."""
        by_factor: dict[str, list[tuple[str, str]]] = {}
        for (factor, other), name in self._products.items():
            by_factor.setdefault(factor, [("0", "0"), ("1", factor)]).append((other, name))
        for factor, multiples in by_factor.items():
            for (x, xf), (y, yf) in list(combinations(multiples, 2))[1:]:
                less = f"(=> (< {x} {y}) (<= (+ {xf} {factor}) {yf})) (=> (< {y} {x}) (<= (+ {yf} {factor}) {xf}))"
                self._lines.append(f"(assert (and (=> (= {x} {y}) (= {xf} {yf})) (=> (>= {factor} 0) (and {less}))))")

    def _grade_products(self) -> Iterator[str]:
        """Where two multiples of a factor differ by a few of it, says by how many. A swizzle's last group does."""
        multiples: dict[Atom, dict[Int, None]] = {}
        for term in [node for node in self._written if isinstance(node, Int)]:
            products = polynomial(summand for summand in term.args if len(summand[0]) > 1)
            for factor in dict.fromkeys(atom for monomial, _ in products.args for atom in monomial):
                other = long_division(products, of_atom(factor))[0]
                multiples.setdefault(factor, {lift(0): None})[other if other.args[0][1] > 0 else -other] = None
        scales = (abs(n) for others in multiples.values() for other in others for _, n in other.args)
        grade = max((scale for scale in scales if scale <= MAX_GRADE), default=1)
        for factor, others in multiples.items():
            f = self._write(factor)
            for gap in (a - b for a, b in combinations(others, 2)):
                d, df = self._write(gap), self._write(gap * of_atom(factor))
                for n in map(_number, range(max(-grade, gap.lo), min(grade, gap.hi) + 1)):
                    both = f"(=> (>= {d} {n}) (>= {df} (* {n} {f}))) (=> (<= {d} {n}) (<= {df} (* {n} {f})))"
                    yield f"(assert (=> (>= {f} 0) (and {both})))"

    def _rotate_remainders(self) -> Iterator[str]:
        """Within one group of a swizzle, a remainder of the program's id is that of its place, turned by a constant."""
        atoms, turns = [node for node in self._written if isinstance(node, Atom)], []
        for quotient in (atom for atom in atoms if atom.op == "div" and atom.args[1].lo > 0):
            place, divisor = quotient.args
            if shifted := shifted_remainder(place, divisor, atoms):
                remainder, start = of_atom(shifted[0]), shifted[1]
                turned = start % divisor + place % divisor
                yield f"(assert {self._write(remainder.equals(ite(turned < divisor, turned, turned - divisor)))})"
                turns.append((start, divisor))
        for (a, b), (c, d) in combinations(turns, 2):
            yield f"(assert {self._write(~(a.equals(c) & b.equals(d)) | (a % b).equals(c % d))})"


def _number(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"
