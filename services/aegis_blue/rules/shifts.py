"""Sums of exponentials, as in softmax and logsumexp: subtracts the largest exponent from all of them.

A ratio of such sums does not notice the shift, and a logarithm gets it added back.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from aegis_blue import masking
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair, Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.expressions import evaluate
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument, fresh_name
from aegis_rewriting.reading.phrases import tight

_EXPONENTIALS, _LOGARITHMS = ("exp", "exp2"), ("log", "log2")


@dataclass(frozen=True)
class _Sum:
    kernel: Kernel
    module: Module
    function: ast.FunctionDef
    terms: list[ast.Call]  # the exponentials
    reducer: ast.Call | None  # the `tl.sum` over their lanes

    def exponent(self, term: ast.Call) -> ast.expr:
        return self.module.operands(term)[0]

    def depends(self, node: ast.expr) -> bool:
        return not set(self.terms).isdisjoint(flow.ancestry(self.module, node))

    @property
    def axis(self) -> ast.expr | None:
        given = self.module.operands(self.reducer)[1:] if self.reducer else []
        return given[0] if given else self.reducer and argument(self.reducer, "axis")

    @property
    def rank(self) -> int:
        """Of the largest exponent."""
        whole = self.kernel.trace.rank_of(self.exponent(self.terms[0]), self.module)
        return whole if self.reducer is None else max(whole - 1, 0) * (self.axis is not None)

    def beside(self, text: str, rank: int) -> str:
        """Something of the largest exponent's shape, as it combines with a tensor of this rank."""
        across = self.axis is not None and ast.unparse(self.axis) == "0"
        return text if rank <= self.rank or not self.rank else f"{text}[{'None, :' if across else ':, None'}]"


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("wrong-result"):
        return
    repairs: list[Repair] = []
    for kernel in scene.kernels:
        for function, module in kernel.trace.functions.items():
            if terms := [term for term in flow.calls(module, function, *_EXPONENTIALS) if _is_bare(module, term)]:
                sums = (c for c in flow.calls(module, function, "sum") if set(terms) & set(flow.ancestry(module, c)))
                repairs += _shifted(_Sum(kernel, module, function, terms, next(sums, None)))
    yield from ((repair,) for repair in repairs)
    yield tuple(repairs)


def _is_bare(module: Module, term: ast.Call) -> bool:
    """Not shifted already, and not computed from other exponentials, as `exp(x - logsumexp)` is."""
    operands = module.operands(term)
    return bool(operands) and not flow.calls(module, flow.ancestry(module, operands[0]), "max", *_EXPONENTIALS)


def _shifted(total: _Sum) -> Iterator[Repair]:
    module, first = total.module, total.terms[0]
    name, here = fresh_name(total.function, "peak"), module.statement(first)
    logs = [call for call in flow.calls(module, total.function, *_LOGARITHMS) if total.depends(call)]
    carried = {
        binding.name: binding for binding, step in flow.accumulations(module, total.function) if total.depends(step)
    }
    if (largest := _largest(total, looped=bool(carried))) is None:
        return
    loop = flow.loop_around(module, first)
    if loop and carried:
        splices = _running(total, loop, name, largest, list(carried))
    elif len(total.terms) == 1 and not logs:
        name, splices = largest, []
    else:
        splices = [edits.insert_before(module, here, f"{name} = {largest}")]
    for exponent in map(total.exponent, total.terms):
        shift = total.beside(name, total.kernel.trace.rank_of(exponent, module))
        method = isinstance(module.parents[exponent], ast.Attribute) and tight(module.code(exponent)) == module.code(
            exponent
        )
        splices += edits.wrap(module, exponent, "(" * method, f" - {shift}" + ")" * method)
    for log in logs:
        shift = total.beside(name, total.kernel.trace.rank_of(log, module))
        bound = edits.is_operand(module, log)
        splices += edits.wrap(module, log, "(" * bound + f"{shift} + ", ")" * bound)
    sentence = f"Subtracted the largest exponent in `{total.function.name}`, so that its exponentials cannot overflow."
    yield edits.repair(module, sentence, *splices)


def _largest(total: _Sum, *, looped: bool) -> str | None:
    module, exponents = total.module, [ast.unparse(total.exponent(term)) for term in total.terms]
    if total.reducer:
        along = f", axis={ast.unparse(total.axis)}" if total.axis else ""
        return f"{module.spell('max')}({_without_padding(total, exponents[0])}{along})"
    largest, *others = exponents[:1] if looped else dict.fromkeys(exponents)
    for exponent in others:
        largest = f"{module.spell('maximum')}({largest}, {exponent})"
    return largest if looped or others else None


def _without_padding(total: _Sum, exponent: str) -> str:
    """Padding that is taken out only after the exponential must not count as the largest."""
    module, first = total.module, total.terms[0]
    assert total.reducer is not None
    for select in flow.calls(module, flow.ancestry(module, total.reducer), "where"):
        if len(select.args) == 3 and first in flow.ancestry(module, select.args[1]):
            return f"{module.spell('where')}({ast.unparse(select.args[0])}, {exponent}, {masking.neutral('max')})"
    return exponent


def _running(total: _Sum, loop: ast.For | ast.While, name: str, largest: str, carried: list[str]) -> list[Splice]:
    """Keeps the largest exponent so far, and rescales what the loop has summed whenever that rises."""
    module, first, scope = total.module, total.terms[0], total.kernel.trace.scopes[loop]
    start, older = masking.neutral("max"), fresh_name(total.function, "previous")
    if total.rank:
        lanes = evaluate(total.exponent(first), total.kernel.trace.scopes[module.statement(first)]).rank
        shapes = (shape for sum_ in carried for shape in _shapes(total, sum_, lanes))
        start = f"{module.spell('full')}([{next(shapes, '')}], {start}, {module.spell('float32')})"
    factor = f"{module.spell(module.called(first))}({older} - {name})"
    lines = [f"{older} = {name}", f"{name} = {module.spell('maximum')}({name}, {largest})"]
    lines += [f"{sum_} *= {total.beside(factor, scope.names[sum_].rank)}" for sum_ in carried if sum_ in scope.names]
    inside = (edits.insert_before(module, module.statement(first), line) for line in lines)
    return [edits.insert_before(module, loop, f"{name} = {start}"), *inside]


def _shapes(total: _Sum, accumulator: str, lanes: int) -> Iterator[str]:
    """The largest exponent's shape, from the `tl.zeros` that starts an accumulator."""
    values = [binding.value for binding in flow.bindings(total.function) if binding.name == accumulator]
    for zeros in flow.calls(total.module, values[0], "zeros", "full"):
        if isinstance(shape := argument(zeros, "shape", 0), ast.Tuple | ast.List):
            across = lanes > total.rank and total.axis is not None and ast.unparse(total.axis) == "0"
            yield ", ".join(map(ast.unparse, shape.elts[-total.rank :] if across else shape.elts[: total.rank]))
