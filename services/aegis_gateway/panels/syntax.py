"""A patch in its syntax tree: which nodes are predicates, and an outline that opens only where the versions differ."""

import ast
from collections.abc import Iterator

from aegis_gateway.panels.code import CodeLine, Comparison, Span

MAX_TEXT = 100
_GUARDS = ("mask", "boundary_check")


def predicates(tree: ast.Module) -> list[ast.expr | ast.keyword]:
    """Whatever decides, inside a kernel, which lanes or programs take part."""
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    kernels = (node for node in functions if any("jit" in ast.unparse(each) for each in node.decorator_list))
    return [found for kernel in kernels for node in ast.walk(kernel) for found in _predicates_of(node)]


def span_of(node: ast.expr | ast.keyword) -> Span:
    return Span(node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0)


def compare_trees(name: str, before: ast.Module, after: ast.Module) -> Comparison:
    # Indentation is left out of the key, so that a statement which only moved into a branch is still itself.
    return Comparison.of(name, _outline(before, after), _outline(after, before), str.strip)


def _predicates_of(node: ast.AST) -> list[ast.expr | ast.keyword]:
    match node:
        case ast.Compare():
            return [node]
        case ast.keyword() if node.arg in _GUARDS:
            return [node]
        case ast.If() | ast.While() | ast.IfExp():
            return [node.test]
        case ast.Call(func=ast.Attribute(attr="load")):
            return [*node.args[1:2]]
        case ast.Call(func=ast.Attribute(attr=verb)) if verb == "store" or verb.startswith("atomic_"):
            return [*node.args[2:3]] if verb != "atomic_cas" else []
    return []


def _outline(tree: ast.Module, other: ast.Module) -> list[CodeLine]:
    ours, theirs = ({ast.dump(statement): statement for statement in each.body} for each in (tree, other))
    shared = {ast.dump(node) for dump, top in theirs.items() if dump not in ours for node in ast.walk(top)}
    marked = {node for predicate in predicates(tree) for node in ast.walk(predicate)}

    def lines(node: ast.AST, field: str, depth: int, number: int) -> Iterator[CodeLine]:
        number, children = getattr(node, "lineno", number), list(_children(node))
        closed = not children or ast.dump(node) in shared or _is_dotted_name(node)
        label = f"{type(node).__name__} {_text(node) if closed else _own(node)}".rstrip()
        lead = f"{'  ' * depth}{field}"
        yield CodeLine(number=number, parts=(lead, label) if node in marked else (lead + label,))
        for name, child in () if closed else children:
            yield from lines(child, f"{name}: ", depth + 1, number)

    return [line for dump, top in ours.items() if dump not in theirs for line in lines(top, "", 0, 1)]


def _children(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """Without operators and contexts, which have no fields."""
    for name, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and child._fields:
                yield name, child


def _is_dotted_name(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_dotted_name(node.value))


def _own(node: ast.AST) -> str:
    """The name or operators that a node has besides its children."""
    names = (value for _, value in ast.iter_fields(node) if isinstance(value, str))
    operators = (c for c in ast.iter_child_nodes(node) if not c._fields and not isinstance(c, ast.expr_context))
    return " ".join([*names, *(type(operator).__name__ for operator in operators)])


def _text(node: ast.AST) -> str:
    text = ast.unparse(node).strip()
    first = text.partition("\n")[0][:MAX_TEXT]
    return first if first == text else f"{first} ..."
