"""Copies the ragged operands of a dot to aligned rows that end in zeros.

A dot reads each element many times, so the copy costs little beside the wide, pipelined loads that it allows. The zeros
stand in for what the mask gave, which lets the mask stop at a multiple of 16.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from aegis_evolver.moves import helpers
from aegis_evolver.moves.parent import Change, Parent
from aegis_rewriting import edits, launching
from aegis_rewriting.copying import Names
from aegis_rewriting.edits import Splice
from aegis_rewriting.reading.algebra import Atom, Value
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument
from aegis_rewriting.reading.phrases import conjunction, phrases, spell
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import SPECIALISED_MULTIPLE, Walk, name_of, seen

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
    name: str  # in the wrapper
    uses: list[ast.expr]  # of that name in the launch, as its pointer and for its strides
    turned: bool  # its columns lie together, and not its rows
    splices: list[Splice]  # to the kernel


def propose(parent: Parent) -> Iterator[Change]:
    for kernel in (kernel for kernel in parent.kernels if kernel.multiplies and len(launching.launches(kernel)) == 1):
        host = launching.launches(kernel)[0]
        found = (
            _operand(kernel, host, tensor) for tensor in kernel.launches[0].tensors if tensor not in kernel.written
        )
        if host.function and (operands := list(filter(None, found))):
            names = " and ".join(dict.fromkeys(f"`{operand.name}`" for operand in operands))
            sentence = f"Padded the rows of {names} with zeros, so that `{kernel.name}` loads them in whole vectors."
            splices = [*_copies(host, host.function, operands), *(s for operand in operands for s in operand.splices)]
            yield parent.rewritten(kernel, edits.repair(host.module, sentence, *splices))


def _operand(kernel: Kernel, host: Host, tensor: str) -> Operand | None:
    facts, passed = kernel.launches[0].tensors[tensor], host.passed(tensor)
    loads = [access for access in kernel.trace.accesses if kernel.tensor_of(access) == tensor]
    factors = [reduction.value for reduction in kernel.trace.reductions if reduction.operation == "dot"]
    if not (isinstance(passed, ast.Name) and len(facts.shape) == 2 and 1 in facts.strides):
        return None
    along = 1 if facts.strides[1] == 1 else 0
    if not facts.shape[along] % SPECIALISED_MULTIPLE or not any(a.feeds(value) for a in loads for value in factors):
        return None
    uses: list[ast.expr] = [passed]
    splices = []
    for load in loads:
        indices = [atom for atom in load.pointer.atoms if atom.axes]
        strides = {_stride(host, load.pointer.coefficient(index), passed.id): index for index in indices}
        dimensions = {stride[0]: index for stride, index in strides.items() if stride}
        if len(indices) != 2 or set(dimensions) != {0, 1} or load.scope.function is not kernel.trace.kernel:
            return None
        if (loosened := _loosened(kernel, load, dimensions[along], facts.shape[along])) is None:
            return None
        uses += [stride[1] for stride in strides if stride]
        splices += loosened
    return Operand(passed.id, uses, not along, splices)


def _stride(host: Host, factor: Value, tensor: str) -> tuple[int, ast.expr] | None:
    """The dimension whose stride the launch passes for it, and the tensor's name where it does."""
    match host.passed(name_of(factor) or ""):
        case ast.Call(ast.Attribute(ast.Name(id=name) as use, "stride"), [given]) if name == tensor:
            within = host.call in host.module.ancestors(use)
            dimension = {"0": 0, "1": 1, "-2": 0, "-1": 1}.get(ast.unparse(given))
            return (dimension, use) if within and dimension is not None else None
    return None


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
    module, names = host.module, Names(function)
    words = {word: module.spell(word) for word in _WORDS} | {"jit": module.spell("jit", "triton")}
    helper, definition = helpers.define(
        host, function, "padded", _HELPER, multiple=SPECIALISED_MULTIPLE, line=LINE, **words
    )
    yield definition
    for operand in operands:
        copy = names(f"{operand.name}_padded", operand.turned)
        made = f"{helper}({operand.name}.T).T" if operand.turned else f"{helper}({operand.name})"
        yield edits.insert_before(module, module.statement(host.call), f"{copy} = {made}")
        yield from (Splice(module.name, *module.span(use), copy) for use in operand.uses)
