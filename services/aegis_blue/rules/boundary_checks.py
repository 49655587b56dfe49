"""Block pointers: checks the axes that can leave the tensor, against the sizes that it really has."""

import ast
from collections.abc import Iterator

from aegis_blue import masking
from aegis_blue.bounds import sizes_along
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading.algebra import Value
from aegis_rewriting.reading.expressions import evaluate
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument
from aegis_rewriting.reading.phrases import phrases
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import seen


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("oob-read", "oob-write", "race", "wrong-result"):
        return
    for kernel in scene.kernels:
        blocks = [access for access in kernel.trace.accesses if access.is_block]
        strays = scene.symptoms("oob-read", "oob-write")
        blamed = [access for symptom in strays for access in kernel.accesses_at(symptom.site) if access.is_block]
        rank = max((access.pointer.rank for access in blocks), default=0)
        # One axis before all of them: a check on an axis that cannot fail costs vector width.
        for axes in (*({axis} for axis in range(rank)), set(range(rank))):
            yield tuple(repair for access in blamed or blocks for repair in _check(kernel, access, axes))


def propose_shapes(scene: Scene) -> Iterator[Candidate]:
    if scene.shows("oob-read", "oob-write", "race", "uninitialized", "wrong-result"):
        for kernel in scene.kernels:
            blocks = ((a, root.origin) for a in kernel.trace.accesses for root in a.pointer.roots_of("block"))
            yield tuple(repair for access, made in blocks if made for repair in _resize(kernel, access, *made))


def _resize(kernel: Kernel, access: Access, module: Module, made: ast.Call) -> Iterator[Repair]:
    """Each entry of `shape` that is not how far the tensor goes along that axis's stride."""
    shape, strides, tensor = argument(made, "shape", 1), argument(made, "strides", 2), kernel.tensor_of(access)
    launches = kernel.launches_with(tensor)

    def fits(size: Value, stride: Value) -> bool:
        return all(seen(size, at) in sizes_along(at.tensors[tensor or ""], seen(stride, at)) for at in launches)

    known = phrases(kernel.trace.scopes[module.statement(made)], 0)
    for entries in zip(getattr(shape, "elts", ()), getattr(strides, "elts", ()), strict=False):
        size, stride = (kernel.trace.value_of(entry, module) for entry in entries)
        right = next((p.text for p in known if not p.value.varies and fits(p.value, stride)), None)
        if right and not size.varies and not fits(size, stride):
            sentence = f"Gave the block pointer into `{tensor}` the size `{right}` for `{ast.unparse(entries[0])}`."
            yield edits.repair(module, sentence, edits.replace(module, entries[0], right))


def _check(kernel: Kernel, access: Access, axes: set[int]) -> Iterator[Repair]:
    module, call = access.scope.module, access.call
    written = argument(call, "boundary_check", 3)
    given = evaluate(written, access.scope) if written else None
    checked = {sum(n for _, n in item.terms) for item in given.items or [given]} if given else set()
    wanted = {axis for axis in axes if axis < access.pointer.rank} | checked
    text = str(tuple(sorted(wanted)))
    splices = [edits.replace(module, written, text)] if written and wanted != checked else []
    keywords = {"boundary_check": text} if wanted and not written else {}
    padded = argument(call, "padding_option", 4)
    if wanted and access.operation == "load" and not padded and masking.fill_for(kernel, access):
        keywords["padding_option"] = '"zero"'
    if keywords:
        splices.append(edits.add_keywords(module, call, **keywords))
    if splices:
        yield edits.repair(module, f"Gave {masking.describe(access)} `boundary_check={text}`.", *splices)
