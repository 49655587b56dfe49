"""What one trip of a loop hands to the next, and whether it can change its pace later on.

A variable that only sums and scales the others keeps any pace that it has held for two trips. One that passes
through a comparison, a remainder or a branch may not: a slot in a ring counts up steadily, and then starts again.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence

# For each carried variable, those that can bend its course. None if the loop's own index can.
Carried = dict[str, list[str] | None]

_LINEAR_CALLS = {"advance", "make_block_ptr", "multiple_of", "max_contiguous", "broadcast_to", "expand_dims"}


def carried_by(loop: ast.For | ast.While) -> Carried:
    flow = _Flow()
    index = _names(loop.target) if isinstance(loop, ast.For) else set()
    if isinstance(loop, ast.While):
        flow.inherited |= _names(loop.test)
    fresh = flow.follow(loop.body, set(index), set())
    carried = {name for name in flow.sources if name in flow.inherited or name not in fresh} - index

    def moving(names: Iterable[str]) -> set[str]:
        return flow.behind(names) & (carried | index)

    def benders(name: str) -> list[str] | None:
        steps = [step for source in flow.behind([name]) for step in flow.steps[source]]
        found = moving(name for step in steps for name in step.bent)
        for left, right in (product for step in steps for product in step.products):
            found |= moving(left | right) if moving(left) and moving(right) else set()
        return None if found & index else sorted(found)

    return {name: benders(name) for name in sorted(carried)}


class _Step:
    """One assignment: the names that reach it other than linearly, and the two sides of each of its products."""

    def __init__(self, value: ast.AST, guards: set[str]) -> None:
        self.bent = set(guards)
        self.products: list[tuple[set[str], set[str]]] = []
        self._read(value)

    def _read(self, node: ast.AST) -> None:
        linear: Sequence[ast.AST] = ()
        match node:
            case ast.Name():
                pass
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as op, right):
                self.products += [(_names(left), _names(right))] * isinstance(op, ast.Mult)
                linear = left, right
            case ast.UnaryOp(ast.USub(), value) | ast.Subscript(value) | ast.Attribute(value):
                linear = (value,)
            case ast.Call(ast.Attribute(value, "to"), [ast.Attribute(attr="int64")]):
                linear = (value,)
            case ast.Tuple(items) | ast.List(items):
                linear = items
            case ast.Call(ast.Attribute(attr="where"), [condition, *linear], []):
                self.bent |= _names(condition)
            case ast.Call(ast.Attribute(owner, name), args, keywords) if name in _LINEAR_CALLS:
                linear = [owner, *args, *(keyword.value for keyword in keywords)]
            case _:
                self.bent |= _names(node)
        for operand in linear:
            self._read(operand)


class _Flow:
    def __init__(self) -> None:
        self.sources: dict[str, set[str]] = {}  # of each variable that the loop assigns
        self.steps: dict[str, list[_Step]] = defaultdict(list)
        self.inherited: set[str] = set()  # read before the trip has assigned them

    def follow(self, body: Sequence[ast.stmt], fresh: set[str], guards: set[str]) -> set[str]:
        """`fresh` are the names that this trip is sure to have assigned, and `guards` decide whether `body` runs."""
        for statement in body:
            match statement:
                case ast.If(test, inner, otherwise) | ast.While(test, inner, otherwise):
                    self.inherited |= _names(test) - fresh
                    then, other = (self.follow(part, fresh, guards | _names(test)) for part in (inner, otherwise))
                    fresh = then & other
                case ast.For(target, steps, inner):
                    self.inherited |= _names(steps) - fresh
                    self._assign(target, steps, guards)
                    self.follow(inner, fresh | _names(target), guards | _names(steps))
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self.inherited |= _names(value) - fresh
                    self._assign(target, value, guards)
                    fresh = fresh | _names(target)
                case ast.AugAssign(target, op, value):
                    self.inherited |= _names(statement) - fresh
                    self._assign(target, ast.BinOp(target, op, value), guards)
                case _:
                    self.inherited |= _names(statement) - fresh
                    stored = (n for n in ast.walk(statement) if isinstance(getattr(n, "ctx", None), ast.Store))
                    for name in stored:
                        self._assign(name, statement, guards)
        return fresh

    def behind(self, names: Iterable[str]) -> set[str]:
        """These, and all that they are made from."""
        found, pending = set[str](), set(names)
        while pending:
            found |= pending
            pending = {source for name in pending for source in self.sources.get(name, ())} - found
        return found

    def _assign(self, target: ast.AST, value: ast.AST, guards: set[str]) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
            for pair in zip(target.elts, value.elts, strict=True):
                self._assign(*pair, guards)
            return
        for name in _names(target):
            self.sources.setdefault(name, set()).update(_names(value), guards)
            self.steps[name].append(_Step(value, guards))


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
