"""The whole numbers that a patch brings in. A kernel may behave differently on the far side of each."""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from aegis import sources

# No case past this is run whole, so nothing would compare what a patch does there.
LARGEST = 2**17
_MAX_BITS = 128
_LARGEST_SIZE = 2**48
_BOUNDS = ("min", "max", "minimum", "maximum")
_FOLDS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: lambda base, power: base ** min(abs(power), _MAX_BITS),
    ast.LShift: lambda value, shift: value << min(abs(shift), _MAX_BITS),
}


def new_numbers(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> list[int]:
    def numbers(name: str, files: Mapping[str, bytes]) -> list[int]:
        return list(_numbers(sources.parse(name, files[name])))

    found: set[int] = set()
    for name in (name for name in before if before[name] != after[name]):
        old, new = numbers(name, before), numbers(name, after)
        found |= {number for number in new if new.count(number) > old.count(number)}
    return sorted(found)


def _numbers(node: ast.AST) -> Iterator[int]:
    if (value := _value(node)) is not None:
        yield abs(value)
        return
    for child in ast.iter_child_nodes(node):
        if isinstance(node, ast.Compare) or _called(node) in _BOUNDS:
            yield from _as_a_size(child)
        if _value(child.value if isinstance(child, ast.keyword) else child) is None or not _is_fill(node, child):
            yield from _numbers(child)


def _is_fill(parent: ast.AST, child: ast.AST) -> bool:
    """A number that fills lanes, such as the identity of an integer minimum, decides nothing."""
    if isinstance(child, ast.keyword):
        return child.arg == "other"
    return _called(parent) in ("full", "full_like", "new_full", "fill_", "where")


def _as_a_size(node: ast.AST) -> Iterator[int]:
    """`n < 1e6` is a threshold too. A smaller float is more likely to bound a value."""
    if isinstance(node, ast.Constant) and isinstance(node.value, float) and LARGEST < node.value < _LARGEST_SIZE:
        yield int(node.value)


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def _value(node: ast.AST) -> int | None:
    match node:
        case ast.Constant(value=int() as value):
            return value
        case ast.UnaryOp(op=ast.USub()) if (inner := _value(node.operand)) is not None:
            return -inner
        case ast.BinOp() if type(node.op) in _FOLDS:
            left, right = _value(node.left), _value(node.right)
            if left is not None and right is not None:
                return int(max(-(2**_MAX_BITS), min(_FOLDS[type(node.op)](left, right), 2**_MAX_BITS)))
    return None
