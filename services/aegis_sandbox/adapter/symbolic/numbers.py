"""`torch.SymInt`, `SymBool` and `SymFloat` over the prover's terms. Whatever looks at a value records a guard."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import triton

from aegis_prover.terms import FALSE, TRUE, Bool, Int, every, ite, lift, masked, maximum, minimum, product
from aegis_sandbox.adapter.symbolic.path import PATH, unmodelled

# A float holds every integer up to here, so rounding a quotient of two is exact.
_EXACT = 2**52
# Up to here, the logarithm of an integer next to a power of 2 is not rounded to a whole number.
_EXACT_LOGARITHM = 2**44
_COMPARISONS: dict[str, Callable[[Int, Int], Bool]] = {
    "eq": Int.equals,
    "ne": lambda a, b: ~a.equals(b),
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}


@dataclass(frozen=True)
class Real:
    """A float made from sizes. A kernel's addresses never follow from one, so it is computed only on demand."""

    compute: Callable[[], float]
    ratio: tuple[Int, Int] | None = None  # if it is the quotient of two integers
    log2_of: Int | None = None


def wrap(value: Any) -> Any:
    if isinstance(value, Int):
        return torch.SymInt(Node(value)) if value.constant is None else value.constant
    if isinstance(value, Bool):
        return value is TRUE if value is TRUE or value is FALSE else torch.SymBool(Node(value))
    return torch.SymFloat(Node(value)) if isinstance(value, Real) else value


def is_symbolic(value: Any) -> bool:
    return type(value) in (torch.SymInt, torch.SymBool, torch.SymFloat)


def term_of(value: Any) -> Int:
    inner = value.node.value if is_symbolic(value) else value
    return (
        ite(inner, 1, 0)
        if isinstance(inner, Bool)
        else lift(operator.index(value) if isinstance(inner, Real) else inner)
    )


def plain(value: Any) -> Any:
    inner = value.node.value if is_symbolic(value) else value
    if isinstance(inner, Int):
        return PATH.pin(inner)
    return PATH.decide(inner) if isinstance(inner, Bool) else inner.compute() if isinstance(inner, Real) else value


def _is_whole(value: Any) -> bool:
    return type(value) in (int, bool, torch.SymInt, torch.SymBool)


def _divided(a: Int, b: Int) -> tuple[Int, Int]:
    if PATH.decide(b.equals(0)):
        raise ZeroDivisionError("integer division or modulo by zero")
    return a // b, a % b


def _whole(name: str, a: Int, b: Int) -> Int | Bool | Real | None:
    k = b.constant
    match name:
        case "add" | "sub" | "mul":
            result: Int = getattr(operator, name)(a, b)
            return result
        case "floordiv" | "mod":
            return _divided(a, b)[name == "mod"]
        case "truediv":
            _divided(a, b)
            return Real(lambda: PATH.pin(a) / PATH.pin(b), (a, b))
        case "pow" if k is not None:
            return product([a] * k) if 0 <= k <= 8 else None
        case "lshift" | "rshift" if k is not None and 0 <= k <= 64:
            return a * (1 << k) if name == "lshift" else a // (1 << k)
        case "and" if k is not None:
            return masked(a, k)
    return _COMPARISONS[name](a, b) if name in _COMPARISONS else None


def _binary(name: str, a: Any, b: Any) -> Any:
    exactly, other = getattr(operator, f"__{name}__"), a if is_symbolic(b) else b
    if isinstance(other, np.number):
        return exactly(plain(a), plain(b))
    if not (_is_whole(other) or type(other) in (float, torch.SymFloat)):
        return NotImplemented
    if all(type(each) in (bool, torch.SymBool) for each in (a, b)) and name in ("and", "or"):
        return wrap(exactly(~term_of(a).equals(0), ~term_of(b).equals(0)))
    if _is_whole(a) and _is_whole(b):
        result = _whole(name, term_of(a), term_of(b))
        if result is not None:
            return wrap(result)
        if not (name == "pow" and type(b) is int and b < 0):
            return exactly(plain(a), plain(b))
    if name in _COMPARISONS:
        return exactly(plain(a), plain(b))
    top, bottom = _integral(a), _integral(b)
    if name == "truediv" and top is not None and bottom is not None:
        return wrap(_whole(name, top, bottom))
    return wrap(Real(lambda: exactly(plain(a), plain(b))))


def _integral(value: Any) -> Int | None:
    """The integer that a number equals, if a float holds that exactly."""
    if type(value) is torch.SymFloat:
        ratio = value.node.value.ratio
        term = ratio[0] if ratio and ratio[1].constant == 1 else None
    else:
        term = term_of(value) if _is_whole(value) or value.is_integer() else None
    return term if term is not None and max(-term.lo, term.hi) <= _EXACT else None


def _rounded(value: Any, how: Callable[[Any], int]) -> Any:
    ratio, power = value.node.value.ratio, value.node.value.log2_of
    if power is not None and power.hi <= _EXACT_LOGARITHM and PATH.decide(power > 0):
        return PATH.bit_length(power - 1) if how is math.ceil else PATH.bit_length(power) - 1
    if ratio is None or max(-ratio[0].lo, ratio[0].hi) > _EXACT:
        return how(plain(value))
    down = PATH.decide(ratio[0] >= 0) == PATH.decide(ratio[1] > 0) if how is math.trunc else how is math.floor
    return wrap(ratio[0] // ratio[1] if down else -(-ratio[0] // ratio[1]))


def convert(kind: Any, value: Any) -> Any:
    """`int(value)` or `float(value)`, of which Python itself would demand a plain number."""
    if kind is not int and kind is not float:
        return kind(value)
    value = value.item() if isinstance(value, torch.Tensor) else value
    if not is_symbolic(value):
        return kind(value)
    if type(value) is torch.SymFloat:
        return value if kind is float else _rounded(value, math.trunc)
    return wrap(term_of(value)) if kind is int else value / 1


class Node:
    """What torch's C++ calls on a symbolic number."""

    def __init__(self, value: Int | Bool | Real) -> None:
        self._value, self._call = value, PATH.calls

    @property
    def value(self) -> Any:
        # In the real wrapper it would be the earlier call's number, and here it would follow this call's sizes.
        if self._call != PATH.calls and not (isinstance(self._value, Int) and self._value.constant is not None):
            raise unmodelled("keeps a size from one call to the next")
        return self._value

    def settle(self) -> Any:
        """Makes it a constant, which may be kept: the key of a cache is."""
        number = plain(wrap(self.value))
        self._value = lift(number) if type(number) is int else self._value
        return number

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unmodelled(f"makes torch compute `{name}` of a size")


def _contiguous(_: Node, sizes: list[Node], strides: list[Node]) -> Node:
    return Node(is_row_major([size.value for size in sizes], [stride.value for stride in strides]))


def is_row_major(sizes: list[Int], strides: list[Int]) -> Bool:
    pairs = enumerate(zip(sizes, strides, strict=True))
    packed = every(size.equals(1) | stride.equals(product(sizes[n + 1 :])) for n, (size, stride) in pairs)
    return packed | product(sizes).equals(0)


def _arithmetic(name: str, node: Node, other: Node) -> Node:
    result = _whole(name, node.value, other.value) if isinstance(node.value, Int) else None
    if result is None:
        raise unmodelled(f"makes torch compute `{name}` of a float")
    return Node(result)


def _guard(node: Node, *_: object) -> Any:
    return plain(wrap(node.value))


_PROTOCOL: dict[str, Callable[..., Any]] = {
    "is_int": lambda node: isinstance(node.value, Int),
    "is_bool": lambda node: isinstance(node.value, Bool),
    "is_float": lambda node: isinstance(node.value, Real),
    "is_nested_int": lambda _: False,
    "is_constant": lambda _: False,
    "is_symbolic": lambda _: True,
    "has_hint": lambda _: True,
    "maybe_as_int": lambda node: node.value.constant,
    "statically_known_true": lambda node, *_: node.value is TRUE,
    "wrap_int": lambda _, number: Node(lift(number)),
    "wrap_bool": lambda _, holds: Node(TRUE if holds else FALSE),
    "wrap_float": lambda _, number: Node(Real(lambda: number)),
    "sym_min": lambda a, b: Node(minimum(a.value, b.value)),
    "sym_max": lambda a, b: Node(maximum(a.value, b.value)),
    "sym_and": lambda a, b: Node(a.value & b.value),
    "sym_or": lambda a, b: Node(a.value | b.value),
    "sym_not": lambda node: Node(~node.value),
    "neg": lambda node: Node(-node.value),
    "clone": lambda node: node,
    "str": lambda _: "a size",
    "is_contiguous": _contiguous,
    "int_floordiv": lambda a, b: _arithmetic("floordiv", a, b),
    **{name: partial(_arithmetic, name) for name in ("add", "sub", "mul", "floordiv", "mod", *_COMPARISONS)},
    **dict.fromkeys(("bool_", "int_", "guard_int", "guard_bool", "guard_float", "expect_true"), _guard),
    **dict.fromkeys(("guard_size_oblivious", "guard_or_false", "guard_or_true"), _guard),
}
for _name, _function in _PROTOCOL.items():
    setattr(Node, _name, lambda *args, function=_function: function(*args))


def install() -> None:
    """For good, and before the target is imported: it may bind `math.sqrt` and the like by name."""
    for kind, disguise in ((torch.SymInt, int), (torch.SymBool, bool), (torch.SymFloat, float)):
        for name, method in (_magic(disguise)).items():
            setattr(kind, name, method)
    for name in ("sqrt", "log", "log2", "exp", "pow"):
        setattr(math, name, _deferred(getattr(math, name)))
    power_of_2 = getattr(triton.next_power_of_2, "fn", triton.next_power_of_2)

    def next_power_of_2(n: Any) -> Any:
        positive = is_symbolic(n) and PATH.decide(term_of(n) > 0)
        return 2 ** PATH.bit_length(term_of(n) - 1) if positive else power_of_2(plain(n))

    triton.next_power_of_2.fn = next_power_of_2


def _deferred(function: Callable[..., float]) -> Callable[..., Any]:
    def deferred(*args: Any) -> Any:
        if not any(map(is_symbolic, args)):
            return function(*args)
        power = _integral(args[0]) if function.__name__ == "log2" else None
        return wrap(Real(lambda: function(*map(plain, args)), log2_of=power))

    return deferred


def _magic(disguise: type) -> dict[str, Callable[..., Any]]:
    methods: dict[str, Callable[..., Any]] = {
        # `assert isinstance(n, int)` would otherwise pass for a refusal, and leave nothing to prove.
        "__getattribute__": lambda self, name: disguise if name == "__class__" else object.__getattribute__(self, name),
        "__bool__": lambda self: bool(plain(self)) if disguise is float else PATH.decide(~term_of(self).equals(0)),
        "__int__": lambda self: int(plain(self)),
        "__index__": lambda self: operator.index(plain(self)),
        "__float__": lambda self: float(plain(self)),
        "__hash__": lambda self: hash(self.node.settle()),
        "__round__": lambda self, *digits: round(plain(self), *digits),
        "__neg__": lambda self: 0 - self,
        "__pos__": lambda self: self + 0,
        "__invert__": lambda self: -1 - self,
        "__abs__": lambda self: self if self >= 0 else -self,
        "__ceil__": lambda self: _rounded(self, math.ceil) if disguise is float else self,
        "__floor__": lambda self: _rounded(self, math.floor) if disguise is float else self,
        "__trunc__": lambda self: convert(int, self),
        "__repr__": lambda _: "<a size>",
        "__format__": lambda *_: "<a size>",
        "bit_length": lambda self: PATH.bit_length(term_of(self)),
    }
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"):
        methods[f"__r{name}__"] = lambda self, other, name=name: _binary(name, other, self)
        methods[f"__{name}__"] = lambda self, other, name=name: _binary(name, self, other)
    return methods | {f"__{name}__": lambda a, b, name=name: _binary(name, a, b) for name in _COMPARISONS}
