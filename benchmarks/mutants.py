"""Small random edits to a target's kernels and wrapper, of the kinds that real defects are."""

import ast
import copy
from collections.abc import Callable, Iterator
from functools import partial

Edit = tuple[str, ast.AST]  # its kind, and what takes the node's place
CONTRACT = ("inputs", "reference", "valid")


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def masks(node: ast.AST, names: list[str]) -> Iterator[Edit]:
    if isinstance(node, ast.Call):
        for drop in (("mask", "other"), ("boundary_check", "padding_option")):
            if any(keyword.arg == drop[0] for keyword in node.keywords):
                yield "mask", ast.Call(node.func, node.args, [k for k in node.keywords if k.arg not in drop])
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd):
        yield from (("mask", kept) for kept in (node.left, node.right, ast.BinOp(node.left, ast.BitOr(), node.right)))


def bounds(node: ast.AST, names: list[str]) -> Iterator[Edit]:
    if isinstance(node, ast.Compare) and len(node.ops) == 1:
        others = (op for op in (ast.Lt, ast.LtE, ast.NotEq, ast.GtE) if not isinstance(node.ops[0], op))
        yield from (("bound", ast.Compare(node.left, [op()], node.comparators)) for op in others)
        right = ast.unparse(node.comparators[0])
        for changed in (f"({right}) - 1", f"({right}) * 2", f"({right}) + ({right}) // 1000"):
            yield "bound", ast.Compare(node.left, node.ops, [_expression(changed)])
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "range" and len(node.args) == 3:
        start, stop, step = map(ast.unparse, node.args)
        for changed in (f"1, {stop}, {step}", f"{start}, {stop} + 1, {step}", f"{start}, {stop}, 2 * {step}"):
            yield "bound", _expression(f"range({changed})")


def strides(node: ast.AST, names: list[str]) -> Iterator[Edit]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        yield from (("stride", kept) for kept in (node.left, node.right))
        if isinstance(node.right, ast.Name):
            others = (name for name in names if name != node.right.id)
            yield from (("stride", ast.BinOp(node.left, node.op, ast.Name(name))) for name in others)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr == "contiguous":
            yield "stride", node.func.value
        if node.func.attr == "stride":
            tensor = ast.unparse(node.func.value)
            yield from (("stride", _expression(text)) for text in ("1", f"{tensor}.shape[-1]", f"{tensor}.stride(-1)"))


def casts(node: ast.AST, names: list[str]) -> Iterator[Edit]:
    if isinstance(node, ast.Attribute) and ast.unparse(node) == "tl.int64":
        yield from (("cast", _expression(f"tl.{name}")) for name in ("int32", "uint32", "int16"))
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "tl.program_id":
        yield from (
            ("cast", _expression(f"{ast.unparse(node)}.to(tl.{name})")) for name in ("int8", "int16", "uint32", "int64")
        )


def grids(node: ast.AST, names: list[str]) -> Iterator[Edit]:
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".cdiv"):
        whole, (a, b) = ast.unparse(node), map(ast.unparse, node.args)
        for changed in (f"({a}) // ({b})", f"({a}) // ({b}) + 1", f"{whole} + 1", f"{whole} * 2", f"min({whole}, 3)"):
            yield "grid", _expression(changed)
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "tl.program_id":
        for changed in (
            "tl.program_id(0)",
            "tl.program_id(1)",
            f"({ast.unparse(node)} // 2)",
            f"({ast.unparse(node)} + 1)",
        ):
            yield "grid", _expression(changed)
    if isinstance(node, ast.Attribute) and node.attr in ("atomic_add", "zeros") and ast.unparse(node) != "tl.zeros":
        yield "grid", ast.Attribute(node.value, {"atomic_add": "store", "zeros": "empty"}[node.attr])


MUTATORS: list[Callable[[ast.AST, list[str]], Iterator[Edit]]] = [masks, bounds, strides, casts, grids]


def mutants(source: str) -> Iterator[tuple[str, str, Callable[[], str]]]:
    """Each as its kind, what was changed, and a way to make its source, which is too slow to do for all."""
    tree = ast.parse(source)
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name not in CONTRACT):
        names = [arg.arg for arg in function.args.args if not arg.arg.endswith("ptr")]
        for node in ast.walk(function):
            for kind, other in (edit for mutator in MUTATORS for edit in mutator(node, names)):
                if (old := ast.unparse(node)) != (new := ast.unparse(other)):
                    yield kind, f"line {node.lineno}: {old} → {new}", partial(_changed, tree, node, other)


def _changed(tree: ast.AST, node: ast.AST, other: ast.AST) -> str:
    return ast.unparse(copy.deepcopy(tree, {id(node): other}))
