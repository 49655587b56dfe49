"""Outputs that the kernel adds to, or leaves partly unwritten: starts them at zero, or at what an atomic ignores."""

import ast
from collections.abc import Iterator

from aegis_blue import masking, starting
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.expressions import evaluate
from aegis_rewriting.reading.kernels import Kernel

_EMPTY = ("empty", "empty_like", "new_empty")
_EXTREMES = {"atomic_max": masking.neutral("max"), "atomic_min": masking.neutral("min")}


def propose(scene: Scene) -> Iterator[Candidate]:
    if scene.shows("uninitialized", "wrong-result"):
        for kernel in scene.kernels:
            extremes = {kernel.tensor_of(a): a.operation for a in kernel.trace.accesses if a.operation in _EXTREMES}
            yield tuple(r for name, op in extremes.items() for r in starting.refill(kernel, name or "", _EXTREMES[op]))
    if not scene.shows("uninitialized"):
        return
    blamed = [symptom.access.argument for symptom in scene.symptoms("uninitialized") if symptom.access]
    for kernel in scene.kernels:
        # Storing what was skipped is free, and clearing the output first takes another pass over it.
        yield tuple(repair for tensor in blamed for repair in _store_skipped(kernel, tensor))
        tensors = sorted(kernel.launches[0].tensors, key=lambda name: name not in blamed)
        zeroed = [tuple(starting.refill(kernel, name, "0.0")) for name in tensors if _is_empty(kernel, name)]
        yield from zeroed
        yield tuple(repair for repairs in zeroed for repair in repairs)
    # The wrapper may have been handed the buffer by its caller.
    for module in dict.fromkeys(host.module for kernel in scene.kernels for host in kernel.hosts):
        frozen = filter(None, map(module.function, ("inputs", "reference")))
        spared = {call for function in frozen for call in flow.calls(module, function, *_EMPTY)}
        calls = (call for call in flow.calls(module, module.tree, *_EMPTY) if call not in spared)
        yield from (tuple(starting.allocate(module, call, "0.0")) for call in calls)


def _is_empty(kernel: Kernel, tensor: str) -> bool:
    return any((call := host.allocation(tensor)) and host.module.called(call) in _EMPTY for host in kernel.hosts)


def _store_skipped(kernel: Kernel, tensor: str) -> Iterator[Repair]:
    """A store that shares its load's test of the data, although its own address does not depend on the data."""
    for store in kernel.trace.accesses:
        module, mask = store.scope.module, store.mask
        if store.operation != "store" or kernel.tensor_of(store) != tensor or store.pointer.roots_of("load"):
            continue
        written = binding.value if mask and (binding := flow.definition(module, mask)) else mask
        if mask and isinstance(written, ast.BinOp) and isinstance(written.op, ast.BitAnd):
            kept = [side for side in (written.left, written.right) if not evaluate(side, store.scope).roots_of("load")]
            if len(kept) == 1:
                sentence = f"Let {masking.describe(store)} also write the elements whose load is skipped."
                yield edits.repair(module, sentence, edits.replace(module, mask, ast.unparse(kept[0])))
