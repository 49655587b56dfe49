"""Rewrites a jit function so that each operator, call, branch and loop goes through `Language`."""

import ast
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from types import CodeType
from typing import Any

from triton.compiler.code_generator import CodeGenerator

from aegis.observations import Site
from aegis_sandbox.adapter.interpreter.carrying import Carried, carried_by
from aegis_sandbox.adapter.sites import Definition

_NAMES = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.USub: "neg", ast.UAdd: "pos", ast.Not: "not", ast.Invert: "invert",
}  # fmt: skip
OPERATORS = {node: f"__{name}__" for node, name in _NAMES.items()}
_SUMS = (ast.Assign, ast.AugAssign, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Name, ast.Constant, ast.expr_context)
_PURE_CALLS = {"minimum", "maximum", "min", "max", "cdiv", "to", "cast", "where", "abs"}
# From Triton 3.7 on, a constant stays one when a function returns it.
_RETURNS_CONSTANTS = hasattr(CodeGenerator, "handle_returns")
PREFIX = "_aegis_"


@dataclass(frozen=True)
class Rewritten:
    code: CodeType
    constants: dict[str, Site | Carried]  # by the names under which the code refers to them


def rewrite(definition: Definition, *, library: bool) -> Rewritten:
    """A `library` function, such as `tl.sum`, has no sites: its faults belong to the line that called it."""
    tree = definition.parse()
    rewriter = _Rewriter(None if library else definition.site)
    tree.decorator_list, tree.returns, tree.args.defaults = [], None, []
    for parameter in tree.args.args:
        parameter.annotation = None
    tree.body = [rewriter.visit(statement) for statement in tree.body]
    tree.name = PREFIX + "function"
    module = ast.fix_missing_locations(ast.Module([tree], []))
    return Rewritten(compile(module, definition.path, "exec"), rewriter.constants)


def _helper(name: str, *args: ast.expr | str | bool | None) -> ast.Call:
    operands = [arg if isinstance(arg, ast.expr) else ast.Constant(arg) for arg in args]
    return ast.Call(ast.Name(PREFIX + name, ast.Load()), operands, [])


def _lazy(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), body)


def _names(nodes: list[Any], context: type) -> list[str]:
    found = (n for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context))
    return sorted({name.id for name in found})


def _steering(loop: ast.While) -> tuple[list[str], str]:
    """The names that decide whether a `while` goes on, and how: see `Spin`."""
    inside = [node for statement in loop.body for node in ast.walk(statement)]
    branches: list[ast.AST] = [node.test for node in inside if isinstance(node, ast.If | ast.While)]
    branches += [node.iter for node in inside if isinstance(node, ast.For)]
    steering = [loop.test, *branches]
    assignments = [node for node in inside if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign)]
    for _ in assignments:
        names = set(_names(steering, ast.Load))
        steering += [a for a in assignments if a not in steering and names.intersection(_names([a], ast.Store))]
    # Only the test itself may compare: `row += column == width` stands still for a while, and then moves.
    sides = [loop.test.left, *loop.test.comparators] if isinstance(loop.test, ast.Compare) else [loop.test]
    sums = not branches and all(isinstance(n, _SUMS) for part in (*sides, *steering[1:]) for n in ast.walk(part))
    return _names(steering, ast.Load), "memory" if _calls_out(steering) else "sums" if sums else "arithmetic"


def _calls_out(nodes: Sequence[ast.AST]) -> bool:
    calls = (node.func for part in nodes for node in ast.walk(part) if isinstance(node, ast.Call))
    return any(ast.unparse(call).rpartition(".")[2] not in _PURE_CALLS for call in calls)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, locate: Callable[[ast.AST], Site] | None) -> None:
        self._locate = locate
        self._loops = 0
        self.constants: dict[str, Site | Carried] = {}

    def visit(self, node: ast.AST) -> Any:
        return ast.copy_location(super().visit(node), node)

    def _site(self, node: ast.AST) -> ast.expr:
        return ast.Constant(None) if self._locate is None else self._constant(self._locate(node))

    def _constant(self, value: Site | Carried) -> ast.expr:
        name = f"{PREFIX}constant{len(self.constants)}"
        self.constants[name] = value
        return ast.Name(name, ast.Load())

    def _binary(self, node: ast.AST, op: ast.AST, left: ast.expr, right: ast.expr) -> ast.expr:
        return _helper("binary", self._site(node), OPERATORS[type(op)], self.visit(left), self.visit(right))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return self._binary(node, node.op, node.left, node.right)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        (op,), (right,) = node.ops, node.comparators
        if isinstance(op, ast.Is | ast.IsNot):
            return ast.Compare(_helper("plain", self.visit(node.left)), [op], [_helper("plain", self.visit(right))])
        return self._binary(node, op, node.left, right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return _helper("unary", OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return _helper("logic", isinstance(node.op, ast.And), *(_lazy(self.visit(value)) for value in node.values))

    def visit_Call(self, node: ast.Call, used: bool = True) -> ast.expr:
        call = _helper("call", self._site(node), used, self.visit(node.func), *map(self.visit, node.args))
        call.keywords = [self.visit(keyword) for keyword in node.keywords]
        return call

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        value = node.value
        return ast.Expr(self.visit_Call(value, used=False) if isinstance(value, ast.Call) else self.visit(value))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return _helper("attribute", self.visit(node.value), node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return _helper("subscript", self.visit(node.value), self.visit(node.slice))

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        return _helper("slice", *(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def visit_List(self, node: ast.List) -> ast.expr:
        return ast.Tuple([self.visit(item) for item in node.elts], node.ctx)

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        self.generic_visit(node)
        return _helper("plain", node)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        return ast.Assign(node.targets, _helper("materialise", self.visit(node.value)))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        constant = ast.unparse(node.annotation).endswith("constexpr")
        value = self.visit(node.value) if node.value else None
        return ast.Assign([node.target], _helper("plain" if constant else "materialise", value))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        current = ast.Name(ast.unparse(node.target), ast.Load())
        return ast.Assign([node.target], _helper("materialise", self._binary(node, node.op, current, node.value)))

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        return ast.Return(
            node.value and _helper("plain" if _RETURNS_CONSTANTS else "materialise", self.visit(node.value))
        )

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return ast.Pass()  # It compiles to nothing, except in debug builds.

    def visit_If(self, node: ast.If) -> ast.stmt:
        site = self._site(node.test)
        self.generic_visit(node)
        node.test = _helper("branch", site, node.test)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        site = self._site(node.test)
        return _helper("choose", site, self.visit(node.test), *(_lazy(self.visit(n)) for n in (node.body, node.orelse)))

    def visit_For(self, node: ast.For) -> ast.stmt:
        assert isinstance(node.iter, ast.Call)
        carried = carried_by(node)
        start = _helper("loop", self._site(node.iter), self.visit(node.iter.func), *map(self.visit, node.iter.args))
        start.keywords = [self.visit(keyword) for keyword in node.iter.keywords]
        return self._loop(node.target, start, node.body, carried, "")

    def visit_While(self, node: ast.While) -> ast.stmt:
        match node.test:
            case ast.Call(ast.Attribute(ast.Name("tl"), "condition"), [test, *_]):  # It only holds compiler options.
                node.test = test
        carried, (names, steered_by) = carried_by(node), _steering(node)
        sides: list[ast.expr] = []
        exact = isinstance(node.test, ast.Compare) and isinstance(node.test.ops[0], ast.NotEq)
        match deepcopy(node.test):
            case ast.Compare(low, [ast.Lt() | ast.LtE() | ast.NotEq()], [high]) | ast.Compare(
                high, [ast.Gt() | ast.GtE()], [low]
            ):
                sides = [] if _calls_out([low, high]) else [self.visit(low), self.visit(high)]
        site, test = self._site(node.test), _lazy(self.visit(node.test))
        start = _helper("spin", site, test, _lazy(ast.Tuple(sides, ast.Load())), exact, steered_by)
        watch = f"if {{0}}.watched: {{0}}.watch({PREFIX}locals(), {names})"
        return self._loop(ast.Name(PREFIX + "turn", ast.Store()), start, node.body, carried, watch)

    def _loop(
        self, target: ast.expr, start: ast.expr, body: list[ast.stmt], carried: Carried, epilogue: str
    ) -> ast.stmt:
        self._loops += 1
        loop, assigned = f"{PREFIX}loop{self._loops}", _names(body, ast.Store)
        names = "".join(f"{name}, " for name in assigned)
        leap = f"if {loop}.long: ({names}) = {loop}.leap({PREFIX}locals(), {assigned})"
        statements = [*map(self.visit, body), *ast.parse(f"{epilogue.format(loop)}\n{leap}").body]
        entered = ast.Call(
            ast.Attribute(start, "entered", ast.Load()), [_helper("locals"), self._constant(carried)], []
        )
        return ast.For(target, ast.NamedExpr(ast.Name(loop, ast.Store()), entered), statements, [])
