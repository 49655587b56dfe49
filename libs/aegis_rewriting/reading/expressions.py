"""From an expression of Triton's language to its value in the algebra."""

import ast
from collections.abc import Callable
from dataclasses import replace

from aegis_rewriting.reading.algebra import Atom, Kind, Scope, Test, Value, opaque
from aegis_rewriting.reading.modules import argument

# Takes over the calls that have effects or bodies. None leaves a call to this module.
Hook = Callable[[ast.Call, Scope], Value | None]
UNCHANGED_BY = ("to", "cast", "multiple_of", "max_contiguous", "max_constancy", "constexpr", "broadcast_to")


def evaluate(node: ast.expr, scope: Scope, hook: Hook = lambda *_: None) -> Value:
    def of(inner: ast.expr) -> Value:
        return evaluate(inner, scope, hook)

    match node:
        case ast.Constant(value=int(number)):
            return Value.number(number)
        case ast.Name(id=name):
            return scope.names[name] if name in scope.names else _global(name, scope)
        case ast.Tuple(elts=items) | ast.List(elts=items):
            values = tuple(map(of, items))
            return replace(opaque("tuple", values), items=values)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return Value() - of(operand)
        case ast.UnaryOp(op=ast.Invert() | ast.Not(), operand=operand):
            return _condition(opaque("not", [of(operand)]), node, scope)
        case ast.BinOp(left=left, op=op, right=right):
            return combine(of(left), op, of(right), node, scope)
        case ast.BoolOp(op=op, values=[left, right]):
            return combine(of(left), ast.BitAnd() if isinstance(op, ast.And) else ast.BitOr(), of(right), node, scope)
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            return _condition(_excess(of(left), op, of(right)), node, scope)
        case ast.Subscript(value=inner, slice=index):
            return _subscript(of(inner), index)
        case ast.Call():
            return hook(node, scope) or _call(node, scope, of)
    children = [of(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return opaque(ast.unparse(node), children)


def combine(left: Value, op: ast.operator, right: Value, node: ast.expr, scope: Scope) -> Value:
    match op:
        case ast.Add():
            return left + right
        case ast.Sub():
            return left - right
        case ast.Mult():
            return left * right
    result = opaque(type(op).__name__, [left, right])
    if isinstance(op, ast.BitAnd) and (left.tests or right.tests):
        tests = (test for side in (left, right) for test in side.tests or _condition(side, node, scope).tests)
        return replace(result, tests=tuple(tests))
    return _condition(result, node, scope) if left.tests and right.tests else result


def sourced(value: Value, call: ast.Call, scope: Scope) -> Value:
    """A lone atom, marked with the call that made it."""
    return Value.atom(replace(value.atoms[0], origin=(scope.module, call)), value.rank)


def _global(name: str, scope: Scope) -> Value:
    match scope.module.constant(ast.Name(name)):
        case ast.Constant(value=int(n)) | ast.Call(args=[ast.Constant(value=int(n))]):
            return Value.number(n)
    return Value.atom(Atom("argument", name))


def _excess(left: Value, op: ast.cmpop, right: Value) -> Value:
    if isinstance(op, ast.Gt | ast.GtE):
        left, right = right, left
    if isinstance(op, ast.Lt | ast.Gt):
        return left - right
    if isinstance(op, ast.LtE | ast.GtE):
        return left - right - Value.number(1)
    return opaque(type(op).__name__, [left, right])


def _condition(excess: Value, node: ast.expr, scope: Scope) -> Value:
    return replace(opaque("holds", [excess]), tests=(Test(excess, node, scope, excess.rank),))


def _subscript(value: Value, index: ast.expr) -> Value:
    if isinstance(index, ast.Constant) and isinstance(index.value, int) and index.value < len(value.items):
        return value.items[index.value]
    entries = index.elts if isinstance(index, ast.Tuple) else [index]
    if not all(isinstance(entry, ast.Slice) or ast.unparse(entry) == "None" for entry in entries):
        return opaque(f"[{ast.unparse(index)}]", [value])
    kept = [isinstance(entry, ast.Slice) for entry in entries]
    return _expanded(value, kept + [True] * (value.rank - sum(kept)))


def _expanded(value: Value, kept: list[bool]) -> Value:
    return value.moved(dict(enumerate(axis for axis, old in enumerate(reversed(kept)) if old)), len(kept))


def _call(call: ast.Call, scope: Scope, of: Callable[[ast.expr], Value]) -> Value:
    name, given = scope.module.called(call), scope.module.operands(call)
    parts = [of(node) for node in dict.fromkeys((*given, *(keyword.value for keyword in call.keywords)))]

    def leaf(kind: Kind, defining: Value, rank: int) -> Value:
        return sourced(opaque(name, [defining], kind, rank), call, scope)

    match name, parts:
        case _, [first, *_] if name in UNCHANGED_BY:
            return first
        case "program_id", [axis]:
            return leaf("program", axis, 0)
        case "arange", [start, end]:
            return start + leaf("lane", end - start, 1)
        case "expand_dims", [inner, axis] if not axis.atoms:
            position = sum(n for _, n in axis.terms) % (inner.rank + 1)
            return _expanded(inner, [at != position for at in range(inner.rank + 1)])
        case "trans", [inner]:
            return inner.moved({0: 1, 1: 0}, inner.rank)
        case "zeros" | "full", [shape, *_]:
            return opaque(name, parts, rank=len(shape.items))
        case "make_block_ptr", _ if block := argument(call, "block_shape", 4):
            return sourced(opaque(name, parts, "block", len(of(block).items)), call, scope)
    return opaque(name, parts)
