"""Sizes and tensors as a dry run knows them, and what Python and PyTorch do to those. None is anything unknown."""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from aegis_rewriting.reading.host import FILLED_WITH

MAX_BITS = 128
_FACTORIES = (*FILLED_WITH, "empty_strided", "rand", "randn", "randint", "randperm", "arange")
_SAME_SHAPE = "to float half bfloat16 int long bool detach requires_grad_ abs clamp clamp_ exp sigmoid tanh softmax"
_SAME_SHAPE += " log_softmax cumsum masked_fill tril triu"
_ARITHMETIC: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: int(base ** min(max(power, 0), MAX_BITS)),
    ast.LShift: lambda number, bits: number << min(max(bits, 0), MAX_BITS),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
}


@dataclass(frozen=True)
class Size:
    value: int
    rounded: Literal["up", "down"] | None = None  # on the way here, a remainder was made up or dropped
    last_stride_of: "Tensor | None" = None


@dataclass(eq=False)
class Tensor:
    shape: tuple[object, ...] | None = None
    given: bool = False  # it holds the caller's data
    strided: bool = False  # its caller chose the layout, and the wrapper has not looked
    empty: bool = False  # nothing has been written to it

    @property
    def elements(self) -> Size | None:
        return None if self.shape is None else product(self.shape)


def product(items: Sequence[object]) -> Size | None:
    sizes = [item.value for item in items if isinstance(item, Size)]
    return Size(math.prod(sizes)) if len(sizes) == len(items) else None


def combine(left: object, op: ast.AST, right: object) -> object:
    if tensors := [side for side in (left, right) if isinstance(side, Tensor)]:
        return Tensor(max((tensor.shape for tensor in tensors), key=lambda shape: len(shape or ())))
    if not (isinstance(left, Size) and isinstance(right, Size) and type(op) in _ARITHMETIC):
        return None
    if isinstance(op, ast.FloorDiv | ast.Div | ast.Mod) and not right.value:
        return None
    value, rounded = int(_ARITHMETIC[type(op)](left.value, right.value)), left.rounded or right.rounded
    if isinstance(op, ast.FloorDiv | ast.Div) and left.value % right.value:
        rounded = "down" if left.value > 0 else "up"  # as in `-(-n // block)`
    elif isinstance(op, ast.Add) and left.rounded == "down" and right.value:
        rounded = "up"
    return Size(value, rounded) if value.bit_length() < MAX_BITS else None


def quotient(size: object, op: ast.AST, extra: object, divisor: object) -> object:
    """`(size + extra) // divisor`, or with a minus. Both ways of writing `cdiv` by hand round up."""
    dividend = combine(size, op, extra)
    if (isinstance(op, ast.Sub) and extra == Size(1)) or combine(extra, ast.Add(), Size(1)) == divisor:
        return function("cdiv", [combine(combine(dividend, ast.Add(), Size(1)), ast.Sub(), divisor), divisor], {})
    return combine(dividend, ast.FloorDiv(), divisor)


def function(name: str, args: Sequence[object], keywords: Mapping[str, object]) -> object:
    """A builtin, or one of torch's or Triton's."""
    match name, args:
        case "cdiv", [Size(top), Size(bottom)] if bottom:
            return Size(-(-top // bottom), "up" if top % bottom else None)
        case "next_power_of_2", [Size(size)]:
            return Size(power := 1 << (size - 1).bit_length(), "up" if power > size else None)
        case "min" | "max", [Size() as one, Size() as other]:
            return (min if name == "min" else max)(one, other, key=lambda size: size.value)
        case "ceil", [Size(size, "down")]:
            return Size(size + 1, "up")
        case "ceil" | "int" | "tuple" | "constexpr", [same]:
            return same
        case "len", [Tensor(shape=(first, *_))]:
            return first
        case _, [Tensor(shape), *_] if name.endswith("_like"):
            return Tensor(shape, empty=name == "empty_like")
        case _ if name in _FACTORIES:
            given = (each for each in (keywords.get("size"), *args) if isinstance(each, tuple))
            return Tensor(next(given, tuple(args[-1:] if name == "arange" else args)), empty=name.startswith("empty"))
    return None


def method(tensor: Tensor, name: str, args: Sequence[object], keywords: Mapping[str, object]) -> object:
    match name, args:
        case "size" | "stride", _:
            whole = tensor.shape if name == "size" else _strides(tensor)
            return item(whole, args[0]) if args else whole
        case "numel" | "nelement", []:
            return tensor.elements
        case "is_contiguous", _:
            tensor.strided = False
        case "zero_" | "fill_" | "copy_", _:
            tensor.empty = False
            return tensor
        case "contiguous" | "clone", _:
            return replace(tensor, strided=tensor.strided and name == "clone" and "memory_format" not in keywords)
        case "view" | "reshape", [tuple(shape)] | [*shape]:
            return replace(tensor, shape=_reshaped(tensor, shape))
        case "flatten", []:
            return replace(tensor, shape=(tensor.elements,), strided=False)
        case _ if name.startswith("new_"):
            return function(name.removeprefix("new_"), args, keywords)
        case _ if name in _SAME_SHAPE.split():
            return tensor
    return None


def item(whole: object, index: object) -> object:
    match whole, index:
        case tuple(items), Size(at) if -len(items) <= at < len(items):
            return items[at]
        case tuple(items), slice() as some:
            return items[some]
        case dict(entries), str(key):
            return entries.get(key)
    return None


def _strides(tensor: Tensor) -> tuple[object, ...] | None:
    if not tensor.shape:  # Any of them may be the last.
        tensor.strided = False
        return None
    return (*(product(tensor.shape[at:]) for at in range(1, len(tensor.shape))), Size(1, last_stride_of=tensor))


def _reshaped(tensor: Tensor, shape: Sequence[object]) -> tuple[object, ...]:
    rest = combine(tensor.elements, ast.FloorDiv(), product([size for size in shape if size != Size(-1)]))
    return tuple(rest if size == Size(-1) else size for size in shape)
