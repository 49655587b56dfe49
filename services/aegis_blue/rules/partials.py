"""A loop that reduces a row block by block, and keeps the blocks' results apart or only the last: combines them."""

import ast
from collections.abc import Iterator

from aegis_blue import masking
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Value
from aegis_rewriting.reading.expressions import evaluate
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument, fresh_name, names_in
from aegis_rewriting.reading.trace import Access

_COMBINED_BY = {"max": "maximum", "min": "minimum"}


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("oob-write", "race", "wrong-result"):
        return
    for kernel in scene.kernels:
        stores = (access for access in kernel.trace.accesses if access.operation == "store")
        yield tuple(repair for store in stores for repair in _stored(store))
        yield tuple(_overwritten(kernel))


def _stored(store: Access) -> Iterator[Repair]:
    module, function = store.scope.module, store.scope.function
    loop, written = flow.loop_around(module, store.call), argument(store.call, "value", 1)
    if not loop or not written or store.pointer.rank or not (reduction := _reduction(store.value)):
        return
    if any(binding.name in names_in(written) for binding, _ in flow.accumulations(module, function)):
        return
    name, pointer = fresh_name(function, "total"), argument(store.call, "pointer", 0) or store.call
    bumps = [b.statement for b, _ in flow.accumulations(module, function) if b.name in names_in(pointer)]
    yield edits.repair(
        module,
        f"Combined the loop's blocks before {masking.describe(store)}, which has one element for all of them.",
        edits.insert_before(module, loop, f"{name} = {masking.neutral(reduction)}"),
        edits.insert_before(
            module, module.statement(store.call), _update(module, name, reduction, module.code(written))
        ),
        edits.replace(module, written, name),
        *(edits.remove(module, bump) for bump in bumps if flow.loop_around(module, bump) is loop),
    )


def _overwritten(kernel: Kernel) -> Iterator[Repair]:
    """`total = tl.sum(block)`, where `total` starts before the loop and is read only after it."""
    for statement, scope in kernel.trace.scopes.items():
        module, loop = scope.module, flow.loop_around(scope.module, statement)
        match statement:
            case ast.Assign([ast.Name(id=name)], value) if loop and not flow.reads(loop, name):
                reducers = flow.calls(module, [value], "sum", "dot", *_COMBINED_BY)
                if reducers and name in kernel.trace.scopes[loop].names and evaluate(value, scope).varies:
                    text = _update(module, name, module.called(reducers[0]), module.code(value))
                    sentence = f"Carried `{name}` from block to block, where only the last one counted."
                    yield edits.repair(module, sentence, edits.replace(module, statement, text))


def _reduction(value: Value) -> str | None:
    return next((root.name for root in value.roots_of("reduced") if root.name in ("sum", *_COMBINED_BY)), None)


def _update(module: Module, name: str, reduction: str, step: str) -> str:
    combine = _COMBINED_BY.get(reduction)
    return f"{name} = {module.spell(combine)}({name}, {step})" if combine else f"{name} += {step}"
