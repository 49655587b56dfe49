"""Which globals a module's top-level statements define and read."""

import ast
import symtable
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef


def bound(statement: ast.stmt) -> set[str]:
    """The globals that a top-level statement defines or may change."""
    if isinstance(statement, Function | ast.ClassDef):
        return {statement.name}
    names: set[str] = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, Function | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and (isinstance(node.ctx, ast.Store) or isinstance(statement, ast.Expr)):
            names.add(node.id)
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            names.update(part.id for part in ast.walk(node.value) if isinstance(part, ast.Name))
    return names


def read(statement: ast.stmt) -> set[str]:
    """The globals and builtins that it reads, by Python's own rules of scope. Raises SyntaxError."""
    top = symtable.symtable(ast.unparse(statement), "<statement>", "exec")
    return {
        symbol.get_name()
        for table in _tables(top)
        for symbol in table.get_symbols()
        if symbol.is_referenced() and (table is top or symbol.is_global())
    }


def imports(node: ast.AST) -> dict[str, str]:
    """From each name that an import binds, in any scope, to the dotted path that it stands for."""
    paths: dict[str, str] = {}
    for each in ast.walk(node):
        if isinstance(each, ast.Import):
            for alias in each.names:
                top = alias.name.partition(".")[0]
                paths[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(each, ast.ImportFrom):
            prefix = "." * each.level + (f"{each.module}." if each.module else "")
            paths |= {alias.asname or alias.name: prefix + alias.name for alias in each.names}
    return paths


def chains(node: ast.AST) -> Iterator[tuple[str | None, list[str]]]:
    """Each name with the attributes taken of it, as ("tl", ["math", "exp"]). Of any other value, the name is None."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id, attributes
        return
    if attributes:
        yield None, attributes
    for child in ast.iter_child_nodes(node):
        yield from chains(child)


def _tables(table: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    yield table
    for child in table.get_children():
        yield from _tables(child)
