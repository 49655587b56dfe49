"""Repeats a vector that all programs share, so that each finds a copy which is aligned where it starts to read.

A peeled row's body starts at any column, so it reads its weights an element at a time. Copies that lie one element
short of whole vectors apart start at every place in a vector. The first is where the original was, for all other loads.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator

from aegis_evolver.moves import helpers
from aegis_evolver.moves.parent import Change, Parent
from aegis_rewriting import edits, launching
from aegis_rewriting.copying import Names
from aegis_rewriting.edits import Splice
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel, item_bytes
from aegis_rewriting.reading.modules import argument, assigned_in, names_in
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import ONE

_HELPER = '''def {name}(x):
\t"""Row `i` starts `i` elements before a multiple of {vector}."""
\tsize = x.shape[0]
\tcopies = x.new_empty({vector}, {cdiv}(size, {vector}) * {vector} + {odd})
\tcopies[:, :size] = x
\treturn copies


'''


def propose(parent: Parent) -> Iterator[Change]:
    for kernel in (kernel for kernel in parent.kernels if len(launching.launches(kernel)) == 1):
        host = launching.launches(kernel)[0]
        shifts: dict[str, list[ast.Name]] = defaultdict(list)
        for access in kernel.trace.accesses:
            tensor = kernel.tensor_of(access)
            if tensor and _is_shared_vector(kernel, host, tensor) and (shift := _shift(kernel, access)):
                shifts[tensor].append(shift)
        if shifts and host.function:
            vector = parent.gpu.vector_bytes // min(item_bytes(kernel.launches[0].tensors[t].dtype) for t in shifts)
            if splices := _splices(kernel, host, host.function, shifts, vector):
                names = " and ".join(f"`{ast.unparse(host.passed(tensor) or host.call)}`" for tensor in shifts)
                sentence = f"Repeated {names} {vector} times, so that `{kernel.name}` always finds whole vectors there."
                yield parent.changed("kernel", edits.repair(host.module, sentence, *splices))


def _is_shared_vector(kernel: Kernel, host: Host, tensor: str) -> bool:
    untouched = tensor not in kernel.written and tensor not in assigned_in(kernel.trace.kernel)
    flat = all(tensor in launch.tensors and launch.tensors[tensor].strides == (1,) for launch in kernel.launches)
    passed = host.passed(tensor)
    direct = passed is not None and host.call in host.module.ancestors(passed)
    return untouched and flat and direct and not _may_be_absent(kernel, tensor)


def _may_be_absent(kernel: Kernel, tensor: str) -> bool:
    """A caller that DOMAIN does not cover may pass None for what is read only under a condition."""
    branches = (node for node in ast.walk(kernel.trace.kernel) if isinstance(node, ast.If | ast.IfExp))
    return any(tensor in names_in(branch) for branch in branches)


def _shift(kernel: Kernel, access: Access) -> ast.Name | None:
    """The term of a block's address that is a remainder of something which differs between programs."""
    lanes = [atom for atom in access.pointer.atoms if atom.axes]
    if [atom.kind for atom in lanes] != ["lane"] or access.pointer.coefficient(lanes[0]) != ONE:
        return None
    if access.scope.function is not kernel.trace.kernel:
        return None
    for term in _terms(argument(access.call, "pointer", 0)):
        value = kernel.trace.value_of(term, kernel.trace.module)
        if [atom.name for atom in value.atoms] == ["Mod"] and value.varies and not value.axes:
            return term
    return None


def _terms(node: ast.expr | None) -> Iterator[ast.Name]:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            yield from (*_terms(left), *_terms(right))
        case ast.Name():
            yield node


def _splices(
    kernel: Kernel, host: Host, function: ast.FunctionDef, shifts: dict[str, list[ast.Name]], vector: int
) -> list[Splice]:
    module, inside, outside = kernel.trace.module, Names(kernel.trace.kernel), Names(function)
    helper, definition = helpers.define(host, function, "repeated", _HELPER, vector=vector, odd=vector - 1)
    splices, pitches = [definition], {}
    for tensor, terms in shifts.items():
        passed = host.passed(tensor)
        assert passed
        stem, made = tensor.removesuffix("_ptr"), f"{helper}({host.module.code(passed)})"
        copies, pitch = (
            outside(f"{getattr(passed, 'id', stem.lower())}_copies", tensor),
            inside(f"{stem}_pitch", tensor),
        )
        pitches[pitch] = f"{copies}.stride(0)"
        splices += [
            edits.insert_before(host.module, host.module.statement(host.call), f"{copies} = {made}"),
            Splice(host.module.name, *host.module.span(passed), copies),
        ]
        for term in terms:
            aligned = f"{module.spell('multiple_of')}({term.id} + {term.id} % {vector} * {pitch}, {vector})"
            splices.append(Splice(module.name, *module.span(term), aligned))
    arguments = launching.pass_values(kernel, [*pitches], lambda _: [*pitches.values()])
    return arguments and [*splices, *arguments]
