"""An expression built from exponentials of one quantity, as a function that can be evaluated.

Its values tell what it computes, however it is spelt, and where float32 gives out.
"""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aegis_rewriting.reading import flow
from aegis_rewriting.reading.modules import Module
from aegis_rewriting.reading.phrases import tight

Array = NDArray[np.floating]
Function = Callable[[Array], Array]


def sigmoid(t: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-t)))


# Each with the rate at which it grows.
_GROWING: dict[str, tuple[Function, float]] = {
    "exp": (np.exp, 1),
    "fast_expf": (np.exp, 1),
    "expm1": (np.expm1, 1),
    "exp2": (np.exp2, math.log(2)),
    "cosh": (np.cosh, 1),
    "sinh": (np.sinh, 1),
    "sigmoid": (sigmoid, 1),
}
_PLAIN: dict[str, Function] = {
    "log": np.log,
    "fast_logf": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "sqrt": np.sqrt,
    "to": np.positive,
    "cast": np.positive,
}
_OPERATORS = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_QUOTIENTS = ("fdiv", "div_rn", "fast_dividef")


@dataclass(frozen=True)
class Curve:
    at: Function
    rates: tuple[tuple[str, float], ...] = ()  # for each exponential: its quantity as source, and the factor on that

    def joined(self, operator: Callable[[Array, Array], Array], other: "Curve") -> "Curve":
        return Curve(lambda t: operator(self.at(t), other.at(t)), self.rates + other.rates)


@dataclass(frozen=True)
class Product:
    """A curve, times the factors that have no exponential in them."""

    curve: Curve
    above: tuple[str, ...] = ()
    below: tuple[str, ...] = ()


def product(module: Module, node: ast.expr) -> Product | None:
    """None unless it has exponentials, all of one quantity."""
    whole = Curve(np.ones_like)
    above: list[str] = []
    below: list[str] = []
    for factor, divides in _factors(module, node, divides=False):
        if (part := _curve(module, factor)) and part.rates:
            whole = whole.joined(np.divide if divides else np.multiply, part)
        else:
            (below if divides else above).append(tight(ast.unparse(factor)))
    quantities = {quantity for quantity, _ in whole.rates}
    return Product(whole, tuple(above), tuple(below)) if len(quantities) == 1 else None


def _factors(module: Module, node: ast.expr, *, divides: bool) -> list[tuple[ast.expr, bool]]:
    match node:
        case ast.BinOp(left, ast.Mult() | ast.Div() as op, right):
            inverted = divides != isinstance(op, ast.Div)
            return _factors(module, left, divides=divides) + _factors(module, right, divides=inverted)
        case ast.Call(args=[left, right]) if module.called(node) in _QUOTIENTS:
            return _factors(module, left, divides=divides) + _factors(module, right, divides=not divides)
        case ast.Name() if (binding := flow.definition(module, node)) and not _curve(module, node):
            inner = _factors(module, binding.value, divides=divides)
            if any((curve := _curve(module, factor)) and curve.rates for factor, _ in inner):
                return inner
    return [(node, divides)]


def _curve(module: Module, node: ast.expr) -> Curve | None:
    if (value := _number(module, node)) is not None:
        return Curve(lambda t: np.full_like(t, value))
    match node:
        case ast.Name() if binding := flow.definition(module, node):
            return _curve(module, binding.value)
        case ast.UnaryOp(ast.USub(), operand) if inner := _curve(module, operand):
            return Curve(np.zeros_like).joined(np.subtract, inner)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            one, other = _curve(module, left), _curve(module, right)
            return one.joined(_OPERATORS[type(op)], other) if one and other else None
        case ast.Call() if operands := module.operands(node):
            return _applied(module, module.called(node), operands[0])
    return None


def _applied(module: Module, name: str, operand: ast.expr) -> Curve | None:
    if name in _GROWING:
        (function, rate), factor, rest = _GROWING[name], *_scaled(module, operand)
        quantity = " * ".join(map(tight, rest)) if len(rest) > 1 else "".join(rest)
        return Curve(lambda t: function(factor * t), ((quantity, factor * rate),)) if rest and factor else None
    inner = _curve(module, operand) if name in _PLAIN else None
    return Curve(lambda t: _PLAIN[name](inner.at(t)), inner.rates) if inner else None


def _scaled(module: Module, node: ast.expr) -> tuple[float, list[str]]:
    """A product's numbers multiplied out, and its other factors."""
    if (value := _number(module, node)) is not None:
        return value, []
    match node:
        case ast.UnaryOp(ast.USub(), operand):
            factor, rest = _scaled(module, operand)
            return -factor, rest
        case ast.BinOp(left, ast.Mult(), right):
            (one, first), (other, second) = _scaled(module, left), _scaled(module, right)
            return one * other, first + second
        case ast.BinOp(left, ast.Div(), right) if (top := _scaled(module, left))[1]:
            return top[0], [f"{' * '.join(map(tight, top[1]))} / {tight(ast.unparse(right))}"]
    return 1.0, [ast.unparse(node)]


def _number(module: Module, node: ast.expr) -> float | None:
    match module.constant(node):
        case (
            ast.Constant(value=int() | float() as value)
            | ast.Call(args=[ast.Constant(value=int() | float() as value)]) as found
        ):
            return float(value) if isinstance(found, ast.Constant) or module.called(found) == "constexpr" else None
    return None
