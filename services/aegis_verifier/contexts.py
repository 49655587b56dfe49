"""The context of an `autograd.Function` lives for one call, so a patch may pass a size to `backward` in it."""

import ast
import copy
from collections.abc import Iterator

_CONTEXT_COMES_FIRST = ("forward", "setup_context", "backward")


def without_fields(module: ast.Module) -> ast.Module:
    """With `ctx` in place of each `ctx.field`, where the class itself sets that field."""
    module = copy.deepcopy(module)
    for owner in (node for node in ast.walk(module) if isinstance(node, ast.ClassDef)):
        methods = list(_methods(owner))
        fields = {
            node.attr
            for method, context in methods
            for node in ast.walk(method)
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and _is_field(node, context)
        }
        for method, context in methods:
            _Eraser(context, fields).visit(method)
    return module


def _methods(owner: ast.ClassDef) -> Iterator[tuple[ast.FunctionDef, str]]:
    """Each with its name for the context, if that name means nothing else in it."""
    for method in owner.body:
        if not (isinstance(method, ast.FunctionDef) and method.name in _CONTEXT_COMES_FIRST and method.args.args):
            continue
        context, nodes = method.args.args[0].arg, list(ast.walk(method))
        bindings = [node.arg for node in nodes if isinstance(node, ast.arg)]
        bindings += [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        bindings += [node.asname or node.name for node in nodes if isinstance(node, ast.alias)]
        if "staticmethod" in map(ast.unparse, method.decorator_list) and bindings.count(context) == 1:
            yield method, context


def _is_field(node: ast.Attribute, context: str) -> bool:
    return isinstance(node.value, ast.Name) and node.value.id == context and not node.attr.startswith("_")


class _Eraser(ast.NodeTransformer):
    def __init__(self, context: str, fields: set[str]) -> None:
        self._context, self._fields = context, fields

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return node.value if _is_field(node, self._context) and node.attr in self._fields else self.generic_visit(node)
