"""Padding that reaches a reduction: a neutral `other=`, or `tl.where` where arithmetic spoils the padding."""

import ast
from collections.abc import Iterator

from aegis_blue import masking
from aegis_blue.padding import masks_along, masks_at
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Scope, Value
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument
from aegis_rewriting.reading.phrases import phrases, spell
from aegis_rewriting.reading.trace import Access, Reduction


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("wrong-result"):
        return
    for kernel in scene.kernels:
        trace = kernel.trace
        loads = [a for a in trace.accesses if a.operation == "load" and any(a.feeds(r.value) for r in trace.reductions)]
        neutral = [repair for load in loads for repair in _refill(kernel, load, masking.fill_for(kernel, load))]
        selects = [list(_selects(kernel, reduction, loads)) for reduction in trace.reductions]
        firsts = [options[0] for options in selects if options]
        identities = [repair for reduction in trace.reductions for repair in _identities(kernel, reduction)]
        scores = [repair for reduction in trace.reductions for repair in _scores(kernel, reduction, loads)]
        yield from ((repair,) for repair in dict.fromkeys([*identities, *neutral, *scores, *firsts, *_counts(kernel)]))
        yield tuple(neutral)
        yield (*identities, *neutral, *firsts)
        yield from ((repair,) for options in selects for repair in options[1:])
        # What is neutral can change on the way: `max(abs(x))` wants 0, and `sum(exp(x))` wants -inf.
        for fill in masking.FILLS:
            yield from ((r,) for load in loads for r in _refill(kernel, load, masking.typed(fill, kernel, load)))


def _refill(kernel: Kernel, load: Access, fill: str | None) -> Iterator[Repair]:
    module, written = load.scope.module, argument(load.call, "other", 2)
    if load.is_block and fill == "0.0" and argument(load.call, "boundary_check", 3):
        if not argument(load.call, "padding_option", 4):
            splice = edits.add_keywords(module, load.call, padding_option='"zero"')
            yield edits.repair(module, f"Padded {masking.describe(load)} with zeros.", splice)
    elif load.mask and fill and not (written and _is(written, fill)):
        splice = edits.replace(module, written, fill) if written else edits.add_keywords(module, load.call, other=fill)
        yield edits.repair(module, f"Padded {masking.describe(load)} with `{fill}`.", splice)


def _is(written: ast.expr, fill: str) -> bool:
    def spelling(text: str) -> str:
        return text.replace("'", '"').replace('-float("inf")', 'float("-inf")').removesuffix(".0")

    return spelling(ast.unparse(written)) == spelling(fill)


def _identities(kernel: Kernel, reduction: Reduction) -> Iterator[Repair]:
    """A number that a maximum or minimum does notice: in a `tl.where`, or as the start of a running one."""
    module, function, fill = reduction.scope.module, reduction.scope.function, masking.neutral(reduction.operation)
    if "inf" not in fill:
        return
    sentence = f"Gave the {reduction.operation} in `{function.name}` `{fill}` where it has no element."
    operand = binding.value if (binding := flow.definition(module, reduction.operand)) else reduction.operand
    numbers = [select.args[2] for select in flow.calls(module, [operand], "where") if len(select.args) == 3]
    for running, step in flow.accumulations(module, function):
        related = reduction.operand in flow.ancestry(module, step) or step in flow.ancestry(module, reduction.operand)
        if related and flow.calls(module, [running.value], "maximum", "minimum", "max", "min"):
            start = next(binding.value for binding in flow.bindings(function) if binding.name == running.name)
            if zeros := flow.calls(module, [start], "zeros"):
                full = edits.replace(module, zeros[0].func, module.spell("full"))
                yield edits.repair(module, sentence, full, edits.add_positional(module, zeros[0], 1, fill))
            numbers += [argument(full, "value", 1) or full for full in flow.calls(module, [start], "full")] or [start]
    for number in numbers:
        if isinstance(number.operand if isinstance(number, ast.UnaryOp) else number, ast.Constant):
            yield edits.repair(module, sentence, edits.replace(module, number, fill))


def _scores(kernel: Kernel, reduction: Reduction, loads: list[Access]) -> Iterator[Repair]:
    """What goes into both a maximum and an exponential is padded once, before both."""
    module = reduction.scope.module
    exponentials = flow.calls(module, reduction.scope.function, "exp", "exp2")
    if reduction.operation == "max" and exponentials and isinstance(score := reduction.operand, ast.Name):
        feeding = [load for load in loads if load.reaches(reduction.value)]
        along = masks_along(kernel, feeding, reduction)
        for mask in along or masks_at(kernel, feeding, reduction.scope, reduction.value.rank)[:1]:
            line = f"{score.id} = {module.spell('where')}({mask}, {score.id}, {masking.neutral('max')})"
            splice = edits.insert_before(module, module.statement(reduction.operand), line)
            yield edits.repair(module, _sentence(reduction, mask), splice)


def _selects(kernel: Kernel, reduction: Reduction, loads: list[Access]) -> Iterator[Repair]:
    """Puts the neutral value back in the padded lanes, as late as their mask is still in scope."""
    fill = masking.neutral(reduction.operation)
    for node, scope in _places(kernel, reduction):
        module = scope.module
        for mask in _masks(kernel, loads, reduction, node, scope):
            splices = edits.wrap(module, node, f"{module.spell('where')}({mask}, ", f", {fill})")
            yield edits.repair(module, _sentence(reduction, mask), *splices)


def _masks(kernel: Kernel, loads: list[Access], reduction: Reduction, node: ast.expr, scope: Scope) -> list[str]:
    rank, feeding = kernel.trace.rank_of(node, scope.module), [load for load in loads if load.feeds(reduction.value)]
    reaching = [load for load in loads if load.reaches(reduction.value)]
    along = masks_along(kernel, reaching, reduction) if node is reduction.operand else []
    return list(dict.fromkeys([*masks_at(kernel, feeding, scope, rank), *along])) if rank else []


def _places(kernel: Kernel, reduction: Reduction) -> Iterator[tuple[ast.expr, Scope]]:
    """What a loop folds into the operand; the operand; what a helper's caller passes for it; and its differences."""
    scope, operand = reduction.scope, reduction.operand
    module, reduced = scope.module, {node.id for node in ast.walk(operand) if isinstance(node, ast.Name)}
    for binding, step in flow.accumulations(module, scope.function):
        if binding.name in reduced and flow.loop_around(module, binding.statement) not in [*module.ancestors(operand)]:
            yield step, kernel.trace.scopes.get(binding.statement, scope)
    yield operand, scope
    if scope.caller:
        call, outer = scope.caller
        yield from ((argument, outer) for argument in call.args)
    for node in flow.ancestry(module, operand):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub) and node is not operand:
            value = kernel.trace.value_of(node, module)
            if value.roots_of("load") and value.roots_of("reduced"):
                yield node, kernel.trace.scopes.get(module.statement(node), scope)


def _sentence(reduction: Reduction, mask: str) -> str:
    where, function = reduction.scope.module.spell("where"), reduction.scope.function.name
    return f"Kept padding out of the {reduction.operation} in `{function}` with `{where}({mask}, …)`."


def _counts(kernel: Kernel) -> Iterator[Repair]:
    """A mean that divides by the block's length, and so counts the padding."""
    sizes = {
        lane.parts[0]: Value.atom(lane) - excess
        for excess in kernel.trace.limits
        for lane in excess.atoms
        if lane.kind == "lane" and not (Value.atom(lane) - excess).varies
    }
    for statement, scope in kernel.trace.scopes.items():
        for divisor in _divisors(scope.module, statement):
            size = sizes.get(kernel.trace.value_of(divisor, scope.module))
            if size and (text := spell(size, phrases(scope, 0))):
                sentence = (
                    f"Divided by `{text}` in `{scope.function.name}`, since `{ast.unparse(divisor)}` counts padding."
                )
                yield edits.repair(scope.module, sentence, edits.substitute(scope.module, divisor, text))


def _divisors(module: Module, statement: ast.stmt) -> list[ast.expr]:
    quotients = (node for node in ast.walk(statement) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div))
    return [node.right for node in quotients if module.statement(node) is statement]
