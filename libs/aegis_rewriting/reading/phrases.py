"""The way back from the algebra to source: what can be written at one point of a kernel, in its author's words."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from aegis_rewriting.reading.algebra import Scope, Value
from aegis_rewriting.reading.expressions import UNCHANGED_BY, evaluate
from aegis_rewriting.reading.modules import assigned_in, names_in, parameters

# Calls that cost nothing to repeat.
_PURE = ("program_id", "num_programs", "arange", "cdiv", "min", "minimum", "expand_dims", *UNCHANGED_BY)
_TIGHT = (ast.Name, ast.Call, ast.Subscript, ast.Attribute, ast.Constant)


@dataclass(frozen=True)
class Phrase:
    text: str
    value: Value

    def laid(self, rank: int) -> Iterator["Phrase"]:
        """Each way to use it against a tensor of this rank."""
        if self.value.rank != 1 or rank <= 1:
            yield from [self] if self.value.rank <= rank else []
            return
        for axis in reversed(range(rank)):
            index = ", ".join(":" if at == axis else "None" for at in reversed(range(rank)))
            yield Phrase(f"{tight(self.text)}[{index}]", self.value.moved({0: axis}, rank))


def tight(text: str) -> str:
    """The expression, in parentheses unless it binds as tightly as a name."""
    return text if isinstance(ast.parse(f"({text})", mode="eval").body, _TIGHT) else f"({text})"


def conjunction(texts: list[str]) -> str:
    def operand(text: str) -> str:
        match ast.parse(f"({text})", mode="eval").body:
            case ast.BinOp(op=ast.BitAnd()) | ast.UnaryOp(op=ast.Invert()):
                return text
        return tight(text)

    return texts[0] if len(texts) == 1 else " & ".join(map(operand, texts))


def phrases(scope: Scope, rank: int) -> list[Phrase]:
    """The names in scope, and then the function's expressions that could be repeated here. One for each value."""
    found = [Phrase(name, value) for name, value in scope.names.items()]
    unborn = {*assigned_in(scope.function), *parameters(scope.function)} - scope.names.keys()
    written = [
        Phrase(ast.unparse(node), evaluate(node, scope))
        for statement in scope.function.body
        for node in ast.walk(statement)
        if isinstance(node, ast.BinOp | ast.Compare | ast.Call) and is_pure(node, scope)
        if not unborn.intersection(names_in(node))
    ]
    found += sorted(written, key=lambda phrase: len(phrase.text))
    best: dict[Value, Phrase] = {}
    for phrase in found:
        for laid in phrase.laid(rank):
            best.setdefault(laid.value, laid)
    return list(best.values())


def is_pure(node: ast.expr, scope: Scope) -> bool:
    return all(scope.module.called(call) in _PURE for call in ast.walk(node) if isinstance(call, ast.Call))


def offsets(known: list[Phrase]) -> list[Phrase]:
    """The scalars that could say where a block starts. A loop that bumps a pointer may never have named that."""
    scalars = [phrase for phrase in known if not phrase.value.rank and not phrase.value.tests]
    named = [phrase for phrase in scalars if phrase.text.isidentifier()]
    lengths = [atom.parts[0] for phrase in known for atom in phrase.value.atoms if atom.kind == "lane"]
    blocks = [phrase for phrase in named if phrase.value in lengths]
    blocks += [Phrase(str(n), length) for length in dict.fromkeys(lengths) for atoms, n in length.terms if not atoms]
    products = [Phrase(f"{a.text} * {b.text}", a.value * b.value) for a in named if a.value.varies for b in blocks]
    # One that counts down what is left has come as far as the whole less that.
    covered = [
        Phrase(f"{whole.text} - {left.text}", whole.value - left.value)
        for left in named
        for whole in named
        if left.value.roots_of("trip") and not whole.value.varies and left.value.includes(whole.value)
        if all(n < 0 for _, n in (left.value - whole.value).terms)
    ]
    return [*(phrase for phrase in scalars if phrase.value.varies), *products, *covered]


def spell(value: Value, known: list[Phrase]) -> str | None:
    """One phrase, or a phrase with an offset added or taken away; and a number."""
    texts = {phrase.value: phrase.text for phrase in reversed(known)}
    if value in texts:
        return texts[value]
    number = sum(n for atoms, n in value.terms if not atoms)
    if not value.atoms:
        return str(number)
    rest, tail = value - Value.number(number), f" {'-+'[number > 0]} {abs(number)}" if number else ""
    if rest in texts:
        return texts[rest] + tail
    starts = offsets(known)
    sums = (f"{o.text} + {texts[rest - o.value]}{tail}" for o in starts if rest - o.value in texts)
    remainders = (f"{texts[rest + o.value]} - {_product(o.text)}{tail}" for o in starts if rest + o.value in texts)
    return next(sums, None) or next(remainders, None)


def _product(text: str) -> str:
    return text if "+" not in text and "-" not in text else tight(text)
