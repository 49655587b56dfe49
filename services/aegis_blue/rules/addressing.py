"""A tensor that is addressed as if it were contiguous, or by another's strides: passes the kernel its own.

Triton compiles a stride of 1 as a constant, so contiguous tensors run the same code as before.
"""

import ast
import math
from collections.abc import Iterator

from aegis.observations import Launch
from aegis_blue.scene import Scene
from aegis_rewriting import edits, launching
from aegis_rewriting.edits import Candidate, Repair, Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Atom, Value
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import argument, fresh_name
from aegis_rewriting.reading.phrases import tight
from aegis_rewriting.reading.walks import seen


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("oob-read", "oob-write", "race", "uninitialized", "wrong-result"):
        return
    for kernel in scene.kernels:
        lead = kernel.launches[0]
        repairs = [repair for tensor in lead.tensors for repair in _Restriding(kernel, tensor).repair()]
        # Each adds parameters at the same place, in the same order as it adds arguments.
        yield tuple(repairs)
        yield from ((repair,) for repair in repairs)


class _Restriding:
    """The edits for one tensor, gathered in a walk over the sums that make its addresses."""

    def __init__(self, kernel: Kernel, tensor: str) -> None:
        self._kernel, self._tensor, self._module = kernel, tensor, kernel.trace.module
        self._launches = kernel.launches_with(tensor)
        self._names: dict[int, str] = {}  # the new parameter for each dimension

    def repair(self) -> Iterator[Repair]:
        kernel, module, base = self._kernel, self._module, Atom("argument", self._tensor)
        own = (a for a in kernel.trace.accesses if base in a.pointer.atoms and a.scope.function is kernel.trace.kernel)
        pointers = filter(None, (argument(access.call, "pointer", 0) for access in own))
        addends = dict.fromkeys(addend for pointer in pointers for addend in self._addends(pointer, base))
        splices: list[Splice] = []
        for addend in addends:
            if (text := self._restrided(addend)) != ast.unparse(addend):
                splices.append(edits.replace(module, addend, text))
        if splices and (passed := launching.pass_values(kernel, list(self._names.values()), self._strides)):
            sentence = f"Addressed `{self._tensor}` in `{kernel.name}` by its own strides."
            yield edits.repair(module, sentence, *splices, *passed)

    def _strides(self, host: Host) -> list[str | None]:
        node = host.passed(self._tensor)
        return [f"{tight(ast.unparse(node))}.stride({dimension})" if node else None for dimension in self._names]

    def _addends(self, node: ast.expr, base: Atom) -> Iterator[ast.expr]:
        """What is added to the tensor's pointer, through every name that holds a pointer into it."""
        if base not in self._value(node).atoms:
            yield node
        elif isinstance(node, ast.BinOp):
            yield from (*self._addends(node.left, base), *self._addends(node.right, base))
        elif isinstance(node, ast.Subscript):
            yield from self._addends(node.value, base)
        elif isinstance(node, ast.Name):
            earlier = (b for b in flow.reaching(self._module, node) if node not in ast.walk(b.statement))
            yield from (addend for binding in earlier for addend in self._addends(binding.value, base))

    def _restrided(self, node: ast.expr) -> str:
        """A name for an offset may serve other tensors too, so its definition is repeated and not changed."""
        value, unchanged = self._value(node), ast.unparse(node)
        steps = {value.coefficient(atom) for atom in value.atoms if atom.kind == "lane"}
        match node:
            case ast.BinOp(left, ast.Mult(), right) if not self._value(right).varies or not self._value(left).varies:
                index, step = (left, right) if self._value(left).varies else (right, left)
                if not self._value(step).varies and (name := self._stride(self._value(step))):
                    return f"{tight(ast.unparse(index))} * {name}"
                return unchanged
            case _ if steps == {Value.number(1)} and not self._spans_rows(value):
                return f"{tight(unchanged)} * {name}" if (name := self._stride(Value.number(1))) else unchanged
            case ast.BinOp(left, ast.Add(), right):
                sides = self._restrided(left), self._restrided(right)
                return unchanged if sides == (ast.unparse(left), ast.unparse(right)) else " + ".join(sides)
            case ast.Name() if (value.rank or self._spans_rows(value)) and (
                binding := flow.definition(self._module, node)
            ):
                if (text := self._restrided(binding.value)) != ast.unparse(binding.value):
                    return text
        if not value.varies or value.rank or len(value.terms) > 1 or not (name := self._stride(Value.number(1))):
            return unchanged
        return f"{tight(unchanged)} * {name}"

    def _spans_rows(self, value: Value) -> bool:
        """Whether it moves by anything but single elements and whole blocks of them."""
        blocks = {atom.parts[0] for atom in value.atoms if atom.kind == "lane"} | {Value.number(1)}
        moving = (atom for atom in value.atoms if Value.atom(atom).varies)
        return any(value.coefficient(atom).atoms and value.coefficient(atom) not in blocks for atom in moving)

    def _stride(self, step: Value) -> str | None:
        """The parameter for the dimension that this step stands for, if the step is ever not its stride."""
        rank = len(self._launches[0].tensors[self._tensor].shape)
        for dimension in reversed(range(rank)):
            fits = [self._fits(launch, step, dimension) for launch in self._launches]
            if all(plausible for plausible, _ in fits):
                if all(right for _, right in fits):
                    return None
                stem = self._tensor.removesuffix("_ptr")
                return self._names.setdefault(
                    dimension, fresh_name(self._kernel.trace.kernel, f"{stem}_stride_{dimension}")
                )
        return None

    def _fits(self, launch: Launch, step: Value, dimension: int) -> tuple[bool, bool]:
        """Whether the step is this dimension's stride in a contiguous tensor or in some other; and in this one."""
        facts, size = launch.tensors[self._tensor], seen(step, launch)
        if dimension >= len(facts.shape):
            return False, False
        others = (other.strides[dimension] for other in launch.tensors.values() if len(other.shape) == len(facts.shape))
        return size in (math.prod(facts.shape[dimension + 1 :]), *others), size == facts.strides[dimension]

    def _value(self, node: ast.expr) -> Value:
        return self._kernel.trace.value_of(node, self._module)
