"""Alignment peeling: a ragged row becomes a body of whole vectors, and one small masked vector for its two ends.

The row is cut where one tensor's offset is a multiple of the vector, and that is all that the compiler is promised.
Another tensor's rows are reached from there by the difference of the two strides, which becomes an argument. Triton
specialises on it and on each pointer, so a layout that does not line up gets narrow accesses and the same result.
"""

import ast
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from aegis_evolver.moves.parent import Change, Parent
from aegis_rewriting import edits, launching
from aegis_rewriting.copying import Names, code_of, has_own_lines
from aegis_rewriting.edits import Repair, Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Scope, Value
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel, item_bytes
from aegis_rewriting.reading.modules import argument, assigned_in
from aegis_rewriting.reading.phrases import phrases, spell, tight
from aegis_rewriting.reading.rows import Row
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import ONE, SPECIALISED_MULTIPLE, name_of, named, seen
from aegis_rewriting.twins import Twins, Unwritable

# Where a row starts in its tensor: the stride by which each index, such as the row's number, is multiplied.
Start = Mapping[Value, Value]


def propose(parent: Parent) -> Iterator[Change]:
    for kernel in parent.kernels:
        if (row := Row.of(kernel)) and has_own_lines(kernel.trace.module, kernel.trace.kernel):
            starts = {access: start for access in row.walks if (start := _start(row, access)) is not None}
            cuts = [Cut(row, starts, start, parent.gpu.vector_bytes) for start in reversed(starts.values())]
            best = max((cut for cut in cuts if cut.is_ragged), key=lambda cut: len(cut.in_step), default=None)
            with suppress(Unwritable):
                yield from [parent.rewritten(kernel, best.edit())] if best else []


def _start(row: Row, access: Access) -> Start | None:
    """None unless the access went along neighbouring elements in every launch."""
    kernel, walk, tensor = row.kernel, row.walks[access], row.kernel.tensor_of(access)
    step = access.pointer.coefficient(walk.lane)
    if not tensor or not (step == ONE or name_of(step)) or any(seen(step, each) != 1 for each in kernel.launches):
        return None
    start = access.pointer - named(tensor) - step * walk.index
    reassigned = {atom.name for atom in (start + step).atoms if atom.kind == "argument"} & assigned_in(
        kernel.trace.kernel
    )
    if start.axes or reassigned or any(atom.name == tensor for atom in start.atoms):
        return None
    indices: dict[Value, Value] = defaultdict(Value)
    for atoms, number in start.terms:
        stride = tuple(atom for atom in atoms if atom.kind == "argument" and atom.name in kernel.launches[0].scalars)
        indices[Value.of([(stride, 1)])] += Value.of([(tuple(atom for atom in atoms if atom not in stride), number)])
    strides: dict[Value, Value] = defaultdict(Value)
    for factor, index in indices.items():
        common = math.gcd(*(n for _, n in index.terms))
        strides[Value.of((atoms, n // common) for atoms, n in index.terms)] += factor * Value.number(common)
    return dict(strides)


@dataclass(frozen=True)
class Cut:
    row: Row
    starts: Mapping[Access, Start]
    anchor: Start
    vector_bytes: int

    @property
    def kernel(self) -> Kernel:
        return self.row.kernel

    @property
    def is_ragged(self) -> bool:
        sizes = (self.row.walk.bound, *self.anchor.values())
        return any(index.varies for index in self.anchor) and not all(map(self._is_aligned, sizes))

    @cached_property
    def in_step(self) -> dict[Access, Start]:
        """The accesses that were misaligned just as the anchor was, with how their starts differ from it."""
        found: dict[Access, Start] = {}
        for access, start in self.starts.items():
            gaps = {i: start.get(i, Value()) - self.anchor.get(i, Value()) for i in {**start, **self.anchor}}
            if all(map(self._is_aligned, gaps.values())):
                found[access] = {index: gap for index, gap in gaps.items() if gap.terms}
        return found

    def edit(self) -> Repair:
        kernel, module, function = self.kernel, self.kernel.trace.module, self.kernel.trace.kernel
        names, statements = Names(function), self.row.statements
        vector = self.vector_bytes // min(item_bytes(kernel.dtype_of(access)) for access in self.in_step)
        passed: dict[Value, str] = {}
        addresses = {argument(a.call, "pointer", 0) or a.call: self._address(a, names, passed) for a in self.in_step}
        twins = Twins(self.row, names, 2 * vector, addresses)
        moved = dict.fromkeys(t for access in self.in_step if (t := kernel.tensor_of(access)) in assigned_in(function))
        splices = [edits.insert_before(module, code_of(function)[0], f"{_base(t, names)} = {t}") for t in moved if t]
        splices += [edits.insert_before(module, statements[0], line) for line in self._prologue(names, vector)]
        splices += [Splice(module.name, *module.span(statement), twins.written(statement)) for statement in statements]
        arguments = launching.pass_values(kernel, [*passed.values()], lambda host: [_at(host, gap) for gap in passed])
        if passed and not arguments:
            raise Unwritable
        sentence = f"Peeled the ends off each row in `{kernel.name}`, so that the rest moves in vectors of {vector}."
        return edits.repair(module, sentence, *splices, *arguments)

    def _prologue(self, names: Names, vector: int) -> list[str]:
        module, scope = self.kernel.trace.module, self.kernel.trace.scopes[self.row.statements[0]]
        start, head, body, first, edge = map(names, ("row_start", "head", "body", "first", "edge"))
        products = (self._product(index, _sum(stride, str), scope) for index, stride in self.anchor.items())
        lanes, bound = names("edge_lanes"), _spelt(self.row.walk.bound, scope)
        return [
            "# The row's body is whole vectors. The few elements before and after it make up its edge.",
            f"{start} = {' + '.join(products)}",
            f"{head} = ({vector} - ({start} % {vector}).to({module.spell('int32')})) % {vector}",
            f"{body} = {module.spell('maximum')}({bound} - {head}, 0) // {vector} * {vector}",
            f"{first} = {module.spell('multiple_of')}({start} + {head}, {vector})",
            f"{lanes} = {module.spell('arange')}(0, {2 * vector})",
            f"{edge} = {module.spell('where')}({lanes} < {head}, {lanes}, {lanes} + {body})",
        ]

    def _address(self, access: Access, names: Names, passed: dict[Value, str]) -> str:
        """Notes in `passed` each gap whose alignment the compiler learns only if it is an argument."""
        tensor, walk, scope = self.kernel.tensor_of(access) or "", self.row.walks[access], access.scope
        parts = [_base(tensor, names) if tensor in assigned_in(scope.function) else tensor, names("first")]
        for index, gap in self.in_step[access].items():
            text = _sum(gap, str)
            if not all(self._is_aligned(Value((term,))) for term in gap.terms):
                text = passed.setdefault(gap, names(f"{tensor.removesuffix('_ptr')}_gap", gap))
            parts.append(self._product(index, text, scope))
        index_text = _spelt(walk.index, scope, 1)
        if step := name_of(access.pointer.coefficient(walk.lane)):
            parts.append(f"{names('head')} * ({step} - 1)")
            index_text = f"{self._widened(index_text, scope)} * {step}"
        return " + ".join([*parts, index_text])

    def _product(self, index: Value, stride: str, scope: Scope) -> str:
        if index == ONE:
            return stride
        wide = self._widened(_spelt(index, scope), scope)
        return wide if stride == "1" else f"{wide} * {tight(stride)}"

    def _widened(self, text: str, scope: Scope) -> str:
        wide = scope.module.spell("int64")
        values = [ast.unparse(binding.value) for binding in flow.bindings(scope.function) if binding.name == text]
        known = values and all(value.endswith(f".to({wide})") for value in values)
        return text if known else f"{scope.module.spell('cast')}({text}, {wide})"

    def _is_aligned(self, size: Value) -> bool:
        return all(seen(size, launch) % SPECIALISED_MULTIPLE == 0 for launch in self.kernel.launches)


def _base(tensor: str, names: Names) -> str:
    """The name under which a pointer is kept before the kernel moves it."""
    return names(f"{tensor.removesuffix('_ptr')}_base", tensor)


def _spelt(value: Value, scope: Scope, rank: int = 0) -> str:
    if text := spell(value, phrases(scope, rank)):
        return text
    raise Unwritable


def _sum(value: Value, word: Callable[[str], str]) -> str:
    """A polynomial in the kernel's arguments, as source."""
    text = ""
    for atoms, number in sorted(value.terms, key=lambda term: term[1] < 0):
        factors = [str(abs(number))] * (abs(number) != 1 or not atoms) + [tight(word(atom.name)) for atom in atoms]
        text += f" {'+-'[number < 0]} {' * '.join(factors)}"
    return text.removeprefix(" + ").strip()


def _at(host: Host, gap: Value) -> str | None:
    passed = {atom.name: host.passed(atom.name) for atom in gap.atoms}
    return _sum(gap, lambda name: ast.unparse(passed[name] or ast.Name(name))) if all(passed.values()) else None
