"""Copies the ragged operands of a dot to aligned rows that end in zeros.

A dot reads each element many times, so the copy costs little beside the wide, pipelined loads that it allows. The zeros
stand in for what the mask gave, which lets the mask stop at a multiple of 16.
"""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from aegis_evolver.moves import helpers, strides
from aegis_evolver.moves.parent import Change, Parent
from aegis_rewriting import edits, launching
from aegis_rewriting.copying import Names
from aegis_rewriting.edits import Splice
from aegis_rewriting.reading.algebra import Atom, Value
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument
from aegis_rewriting.reading.phrases import conjunction, phrases, spell, tight
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import ONE, SPECIALISED_MULTIPLE, Walk, name_of, seen

# A copy's rows start on cache lines.
LINE = 64
# PyTorch's copy to strided rows takes two thirds longer.
_HELPER = '''@{jit}
def {name}_kernel(x_ptr, wider_ptr, row_stride, col_stride, cols, width, BLOCK: {constexpr}):
\trow = {program_id}(0).to({int64})
\tlanes = {program_id}(1).to({int64}) * BLOCK + {arange}(0, BLOCK)
\tx = {load}(x_ptr + row * row_stride + lanes * col_stride, mask=lanes < cols, other=0.0)
\t{store}(wider_ptr + row * width + lanes, x, mask=lanes < width)


def {name}(x):
\t"""With zeros after each row, unless the rows' length is a multiple of {multiple}."""
\trows, cols = x.shape
\tif cols % {multiple} == 0:
\t\treturn x
\twidth = {cdiv}(cols, {line}) * {line}
\twider = x.new_empty(rows, width)
\t{name}_kernel[rows, {cdiv}(width, 2048)](x, wider, x.stride(0), x.stride(1), cols, width, BLOCK=2048)
\treturn wider


'''
_WORDS = ("constexpr", "program_id", "int64", "arange", "load", "store")


@dataclass(frozen=True)
class Operand:
    passed: ast.expr  # by the launch
    copy: str  # its name in the wrapper
    turned: bool  # its columns lie together, and not its rows
    splices: list[Splice]  # to its bounds and strides
    added: Mapping[str, str]  # the parameters that the kernel gains, and their values


def propose(parent: Parent) -> Iterator[Change]:
    for kernel in (kernel for kernel in parent.kernels if kernel.multiplies and len(launching.launches(kernel)) == 1):
        host = launching.launches(kernel)[0]
        if not host.function:
            continue
        inside, outside = Names(kernel.trace.kernel), Names(host.function)
        read = (tensor for tensor in kernel.launches[0].tensors if tensor not in kernel.written)
        operands = [operand for tensor in read if (operand := _operand(kernel, host, tensor, inside, outside))]
        added = {name: text for operand in operands for name, text in operand.added.items()}
        if operands and (arguments := _passing(kernel, added)) is not None:
            names = " and ".join(dict.fromkeys(f"`{ast.unparse(operand.passed)}`" for operand in operands))
            sentence = f"Padded the rows of {names} with zeros, so that `{kernel.name}` loads them in whole vectors."
            splices = [*_copies(host, host.function, operands), *(s for operand in operands for s in operand.splices)]
            yield parent.rewritten(kernel, edits.repair(host.module, sentence, *splices, *arguments))


def _passing(kernel: Kernel, added: Mapping[str, str]) -> list[Splice] | None:
    return launching.pass_values(kernel, [*added], lambda _: [*added.values()]) or None if added else []


def _operand(kernel: Kernel, host: Host, tensor: str, inside: Names, outside: Names) -> Operand | None:
    facts, passed = kernel.launches[0].tensors[tensor], host.passed(tensor)
    loads = [access for access in kernel.trace.accesses if kernel.tensor_of(access) == tensor]
    factors = [reduction.value for reduction in kernel.trace.reductions if reduction.operation == "dot"]
    if not (passed and host.call in host.module.ancestors(passed) and len(facts.shape) == 2 and 1 in facts.strides):
        return None
    along = 1 if facts.strides[1] == 1 else 0
    if not facts.shape[along] % SPECIALISED_MULTIPLE or not any(a.feeds(value) for a in loads for value in factors):
        return None
    dimensions: dict[str, int] = {}
    splices = []
    for load in loads:
        indices = [atom for atom in load.pointer.atoms if atom.axes]
        steps = strides.block_strides(kernel.trace, load) or [*map(load.pointer.coefficient, indices)]
        order = [_dimension(kernel, tensor, step, along) for step in steps]
        if order not in ([0, 1], [1, 0]) or load.scope.function is not kernel.trace.kernel:
            return None
        at, length = order.index(along), facts.shape[along]
        loosened = _widened(kernel, load, at, length) if load.is_block else _loosened(kernel, load, indices[at], length)
        if loosened is None:
            return None
        dimensions |= {
            name_of(step) or "": along if n == at else 1 - along for n, step in enumerate(steps) if step != ONE
        }
        splices += loosened
    copy = outside(f"{getattr(passed, 'id', tensor.lower().removesuffix('_ptr'))}_padded", not along)
    found = strides.redirected(kernel, host, tensor, dimensions, copy, inside)
    return Operand(passed, copy, not along, [*splices, *found.splices], found.added) if found else None


def _dimension(kernel: Kernel, tensor: str, step: Value, along: int) -> int | None:
    """The one whose stride this was in every launch."""
    if not name_of(step):
        return along if step == ONE else None
    launches = kernel.launches_with(tensor)
    return next((at for at in (0, 1) if all(seen(step, x) == x.tensors[tensor].strides[at] for x in launches)), None)


def _widened(kernel: Kernel, load: Access, axis: int, length: int) -> list[Splice] | None:
    """Rounds up a block pointer's shape along the padded axis."""
    module, call = kernel.trace.module, strides.block_call(load)
    shape, filling = call and argument(call, "shape", 1), argument(load.call, "padding_option", 4)
    if not isinstance(shape, ast.Tuple | ast.List) or getattr(filling, "value", "zero") not in ("zero", ""):
        return None
    size = shape.elts[axis]
    whole = seen(kernel.trace.value_of(size, module), kernel.launches[0]) == length
    return [edits.replace(module, size, _rounded(module, module.code(size)))] if whole else None


def _loosened(kernel: Kernel, load: Access, index: Atom, length: int) -> list[Splice] | None:
    """Rounds up the bound along the padded axis, be it in a mask or a remainder. None if that could change a value."""
    module, launch = kernel.trace.module, kernel.launches[0]
    other = argument(load.call, "other", 2)
    if other and ast.unparse(other) not in ("0", "0.0"):
        return None
    if index.kind != "lane":
        return (
            _unwrapped(kernel, load, index) if index.name == "Mod" and seen(index.parts[1], launch) == length else None
        )
    known, texts = phrases(load.scope, 2), []
    for walk in map(Walk.of, load.tests):
        if not (walk and (place := spell(walk.index, known)) and (bound := spell(walk.bound, known))):
            return None
        if walk.lane == index and seen(walk.bound, launch) != length:
            return None
        texts.append(f"{place} < {_rounded(module, bound) if walk.lane == index else bound}")
    if load.mask and not texts:
        return None
    return [edits.replace(module, load.mask, conjunction(texts))] if load.mask else []


def _unwrapped(kernel: Kernel, load: Access, index: Atom) -> list[Splice] | None:
    """Lanes past the end wrapped round to columns whose results nothing kept. Now some read zeros instead."""
    trace, module = kernel.trace, kernel.trace.module
    others = (access for access in trace.accesses if kernel.tensor_of(access) != kernel.tensor_of(load))
    values = (value for access in others for value in (access.pointer, *(test.excess for test in access.tests)))
    if any(atom.key == index.key for value in values for atom in value.atoms):
        return None
    remainders = (n for n in ast.walk(trace.kernel) if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Mod))
    own = [node.right for node in remainders if trace.value_of(node, module).atoms[0].key == index.key]
    return [edits.substitute(module, bound, _rounded(module, module.code(bound))) for bound in own]


def _rounded(module: Module, bound: str) -> str:
    return f"{module.spell('cdiv')}({bound}, {SPECIALISED_MULTIPLE}) * {SPECIALISED_MULTIPLE}"


def _copies(host: Host, function: ast.FunctionDef, operands: list[Operand]) -> Iterator[Splice]:
    module = host.module
    words = {word: module.spell(word) for word in _WORDS} | {"jit": module.spell("jit", "triton")}
    helper, definition = helpers.define(
        host, function, "padded", _HELPER, multiple=SPECIALISED_MULTIPLE, line=LINE, **words
    )
    yield definition
    for operand in operands:
        given = tight(module.code(operand.passed))
        made = f"{helper}({given}.T).T" if operand.turned else f"{helper}({given})"
        yield edits.insert_before(module, module.statement(host.call), f"{operand.copy} = {made}")
        yield Splice(module.name, *module.span(operand.passed), operand.copy)
