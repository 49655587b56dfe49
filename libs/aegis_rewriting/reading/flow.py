"""Where a function's local names get their values, read from its source alone."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from aegis_rewriting.reading.modules import Module


@dataclass(frozen=True)
class Binding:
    name: str
    value: ast.expr
    statement: ast.stmt

    @property
    def is_unpacked(self) -> bool:
        """Whether the name gets only an item of the value."""
        match self.statement:
            case ast.Assign([ast.Tuple()], value):
                return value is self.value
        return False


def bindings(function: ast.AST) -> list[Binding]:
    """Every assignment to a name, augmented ones included, in the order of the source."""
    found: list[Binding] = []
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Tuple(elts=targets)], ast.Tuple(elts=values)):
                pairs = list(zip(targets, values, strict=False))
            case ast.Assign([ast.Tuple(elts=targets)], value):
                pairs = [(target, value) for target in targets]
            case (
                ast.Assign([target], value)
                | ast.AugAssign(target, _, value)
                | ast.AnnAssign(target, _, ast.expr() as value)
            ):
                pairs = [(target, value)]
            case _:
                continue
        found += [Binding(target.id, value, node) for target, value in pairs if isinstance(target, ast.Name)]
    return sorted(found, key=lambda binding: binding.statement.lineno)


def loop_around(module: Module, node: ast.AST) -> ast.For | ast.While | None:
    return next((outer for outer in module.ancestors(node) if isinstance(outer, ast.For | ast.While)), None)


def reaching(module: Module, name: ast.Name) -> list[Binding]:
    """The assignments whose values a name may hold, or have been built up from, where it is read."""
    function, here = module.around(name, ast.FunctionDef), module.statement(name)
    own = [binding for binding in bindings(function or module.tree) if binding.name == name.id]
    around, found = list(module.ancestors(here)), []
    for binding in reversed([binding for binding in own if binding.statement.lineno < here.lineno]):
        found.append(binding)
        if module.parents[binding.statement] in around and not isinstance(binding.statement, ast.AugAssign):
            break
    # A loop carries a later assignment back, unless the body has already replaced the value.
    loops = [loop for loop in around if isinstance(loop, ast.For | ast.While)]
    loops = [loop for loop in loops if not found or loop not in module.ancestors(found[-1].statement)]
    later = (b for b in own if b not in found and any(loop in module.ancestors(b.statement) for loop in loops))
    return [*found, *later]


def definition(module: Module, node: ast.expr) -> Binding | None:
    """The one plain assignment that a name stands for."""
    found = reaching(module, node) if isinstance(node, ast.Name) else []
    return found[0] if len(found) == 1 and not isinstance(found[0].statement, ast.AugAssign) else None


def ancestry(module: Module, node: ast.expr) -> list[ast.expr]:
    """The expression, its parts, and those of every value that flows into it."""
    found: dict[ast.expr, None] = {}
    pending = [node]
    while pending:
        for part in ast.walk(pending.pop(0)):
            if isinstance(part, ast.expr) and part not in found:
                found[part] = None
                if isinstance(part, ast.Name) and module.around(part, ast.FunctionDef):
                    pending += [binding.value for binding in reaching(module, part)]
    return list(found)


def reads(function: ast.AST, name: str) -> list[ast.Name]:
    names = (node for node in ast.walk(function) if isinstance(node, ast.Name))
    return [node for node in names if node.id == name and isinstance(node.ctx, ast.Load)]


def orphans(module: Module, dropped: ast.expr, kept: set[str]) -> Iterator[ast.stmt]:
    """The assignments that nothing reads once an expression has given way to one that reads only `kept`."""
    function, gone = module.around(dropped, ast.FunctionDef) or module.tree, set(ast.walk(dropped))
    for binding in reversed(bindings(function)):
        readers = {name for name in reads(function, binding.name) if binding in reaching(module, name)}
        alone = isinstance(binding.statement, ast.Assign) and isinstance(binding.statement.targets[0], ast.Name)
        if alone and readers and readers <= gone and binding.name not in kept:
            gone |= set(ast.walk(binding.value))
            yield binding.statement


def accumulations(module: Module, function: ast.FunctionDef) -> Iterator[tuple[Binding, ast.expr]]:
    """Each assignment by which a loop folds something into a name, with what it folds in."""
    for binding in bindings(function):
        if not loop_around(module, binding.statement):
            continue
        match binding.statement, binding.value:
            case ast.AugAssign(), step:
                yield binding, step
            case _, ast.BinOp(left, _, right) | ast.Call(_, [left, right]) if binding.name in map(
                ast.unparse, (left, right)
            ):
                yield binding, right if ast.unparse(left) == binding.name else left
            case _, ast.Call() as call if module.called(call) == "dot" and reads(call, binding.name):
                yield binding, call


def calls(module: Module, nodes: ast.AST | list[ast.expr], *names: str) -> list[ast.Call]:
    """Those with one of these names, in the order of the source."""
    every = nodes if isinstance(nodes, list) else ast.walk(nodes)
    found = (node for node in every if isinstance(node, ast.Call) and module.called(node) in names)
    return sorted(found, key=module.span)
