"""Tame functions, such as tanh and softplus, computed through an exponential that overflows: a safe form of each."""

import ast
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import curves, flow
from aegis_rewriting.reading.curves import Array, Curve, Function, Product
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, names_in
from aegis_rewriting.reading.phrases import tight

# All in units of the exponent. Past `SETTLED`, exp(-t) is below float32's rounding, and exp(4t) has yet to overflow.
SETTLED, FAR = 20.0, 1e4
_NEAR = np.linspace(-3, 3, 13)
_CLOSE = 1e-6
# The square of the exponential still fits in float32 here.
_CAPS = {"exp": 40.0, "exp2": 60.0}


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("wrong-result"):
        return
    options: list[list[Repair]] = []
    for function, module in scene.functions.items():
        mended: dict[ast.AST, str] = {}  # each with the quantity in its exponents
        # Inner expressions first: what is built on a mended one is safe too, unless it is in another exponent.
        for node in sorted(_arithmetic(function), key=lambda node: module.span(node)[::-1]):
            if not (product := curves.product(module, node)):
                continue
            quantity = product.curve.rates[0][0]
            if quantity not in map(mended.get, flow.ancestry(module, node)):
                with np.errstate(all="ignore"):
                    repairs = list(_repairs(module, node, product))
                options += [repairs] if repairs else []
                mended |= {node: quantity} if repairs else {}
    yield tuple(repairs[0] for repairs in options)
    yield tuple(repairs[-1] for repairs in options)
    yield tuple(repair for kernel in scene.kernels for repair in _selected(kernel))


def propose_caps(scene: Scene) -> Iterator[Candidate]:
    """For a ratio that levels off, in a form that is none of the known ones: stops its exponents where it has."""
    if scene.shows("wrong-result") and not any(kernel.trace.reductions for kernel in scene.kernels):
        calls = ((m, call) for function, m in scene.functions.items() for call in flow.calls(m, function, *_CAPS))
        yield tuple(_capped(module, call) for module, call in calls if module.dotted(call.func) and call.args)


def _capped(module: Module, call: ast.Call) -> Repair:
    exponent, cap = call.args[0], _CAPS[module.called(call)]
    # `minimum` would turn a NaN into the cap.
    opening = f"{module.spell('where')}({ast.unparse(exponent)} > {cap}, {cap}, "
    sentence = f"Capped the exponent of `{ast.unparse(call)}` at {cap}, past which the result no longer changes."
    return edits.repair(module, sentence, *edits.wrap(module, exponent, opening, ")"))


def _selected(kernel: Kernel) -> Iterator[Repair]:
    """Multiplying by a condition does not switch an infinity off, but makes it NaN."""
    for function, module in kernel.trace.functions.items():
        products = (
            node for node in ast.walk(function) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        )
        for node, test, rest in ((n, a, b) for n in products for a, b in permutations((n.left, n.right))):
            unbounded = flow.calls(module, flow.ancestry(module, rest), "exp", "exp2", "log")
            if unbounded and kernel.trace.value_of(test, module).tests:
                condition = next((module.operands(cast)[0] for cast in flow.calls(module, [test], "to")), test)
                text = f"{module.spell('where')}({module.code(condition)}, {module.code(rest)}, 0.0)"
                sentence = f"Selected with `{text}`, since an infinity times 0 is NaN."
                yield edits.repair(module, sentence, edits.replace(module, node, text))


def _arithmetic(function: ast.FunctionDef) -> list[ast.expr]:
    return [node for node in ast.walk(function) if isinstance(node, ast.BinOp | ast.Call)]


def _repairs(module: Module, node: ast.expr, product: Product) -> Iterator[Repair]:
    curve = product.curve
    quantity, rate = curve.rates[0][0], min(abs(rate) for _, rate in curve.rates)
    sides = [side for side in (1, -1) if not np.isfinite(curve.at(np.full(1, side * FAR / rate, np.float32))).all()]
    if not sides:
        return
    if fit := _fit(curve, curves.sigmoid, rate):
        inner = f"{module.spell('sigmoid')}({_line(fit[0], quantity, 0)})"
        yield _rewritten(module, node, _among(product, _line(fit[1], inner, fit[2])))
    lines = {side: _asymptote(curve, side * SETTLED / rate) for side in sides}
    if all(lines.values()):
        opening = "".join(
            f"{module.spell('where')}({quantity} {'<>'[side > 0]} {side * SETTLED / rate:.7g}, "
            f"{_among(product, _line(line[0], quantity, line[1]))}, "
            for side, line in lines.items()
            if line
        )
        sentence = f"Gave `{ast.unparse(node)}` its limit where its exponential would overflow."
        yield edits.repair(module, sentence, *edits.wrap(module, node, opening, ")" * len(lines)))
    if fit := _fit(curve, lambda t: np.log1p(np.exp(t)), rate):
        maximum, log, exp, size = map(module.spell, ("maximum", "log", "exp", "abs"))
        scaled = _line(fit[0], quantity, 0)
        inner = f"{maximum}({scaled}, 0.0) + {log}(1.0 + {exp}(-{size}({scaled})))"
        yield _rewritten(module, node, _among(product, _line(fit[1], inner, fit[2])))


def _fit(curve: Curve, shape: Function, rate: float) -> tuple[float, float, float] | None:
    """The numbers that make the curve `scale * shape(factor * t) + shift`, with no shift if that can be."""
    t, fits = _NEAR / rate, []
    values = curve.at(t)
    for factor in (rate, -rate, 2 * rate, -2 * rate) if np.isfinite(values).all() else ():
        scale, shift = np.polyfit(shape(factor * t), values, 1)
        if abs(scale * shape(factor * t) + shift - values).max() < _CLOSE:
            fits.append((factor, float(scale), float(shift)))
    return min(fits, key=lambda fit: abs(fit[2]) > _CLOSE, default=None)


def _asymptote(curve: Curve, start: float) -> tuple[float, float] | None:
    """The slope and intercept of the line that the curve follows from here on, if float32 is good up to here."""
    beyond, before = start * np.array([1, 1.25, 1.5]), np.linspace(0, start, 21)
    values: Array = curve.at(beyond)
    if not np.isfinite(values).all() or not np.allclose(
        curve.at(before.astype(np.float32)), curve.at(before), 1e-4, 1e-5
    ):
        return None
    slope, intercept = np.polyfit(beyond, values, 1)
    return (float(slope), float(intercept)) if abs(slope * beyond + intercept - values).max() < _CLOSE else None


def _line(slope: float, term: str, intercept: float) -> str:
    slope, intercept = (float(f"{number:.7g}") if abs(number) > _CLOSE else 0.0 for number in (slope, intercept))
    if not slope:
        return str(intercept)
    scaled = {1.0: term, -1.0: f"-{tight(term)}"}.get(slope, f"{slope} * {tight(term)}")
    return f"{scaled} {'-+'[intercept > 0]} {abs(intercept)}" if intercept else scaled


def _among(product: Product, text: str) -> str:
    if not product.above and not product.below:
        return text
    factors = product.above if product.above and text == "1.0" else (*product.above, tight(text))
    return " / ".join([" * ".join(factors), *product.below])


def _rewritten(module: Module, node: ast.expr, text: str) -> Repair:
    unused = flow.orphans(module, node, set(names_in(ast.parse(text))))
    sentence = f"Rewrote `{ast.unparse(node)}` as `{text}`, which cannot overflow."
    splices = (edits.substitute(module, node, text), *(edits.remove(module, statement) for statement in unused))
    return edits.repair(module, sentence, *splices)
