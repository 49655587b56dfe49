"""Kernels in which a program works along one row, and whose lanes meet only in sums, maxima and minima.

Such a kernel gives the same result however the row's elements are dealt to its lanes.
"""

import ast
from dataclasses import dataclass

from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Atom, Value, opaque
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import assigned_in
from aegis_rewriting.reading.trace import Access, Trace
from aegis_rewriting.reading.walks import ONE, Walk, seen, walks

FOLDS = ("sum", "max", "min")
SHAPED = ("zeros", "full")
# These move values between lanes, or say something of where they lie.
_POSITIONAL = """broadcast broadcast_to cat expand_dims flip gather histogram inline_asm_elementwise interleave join
    max_constancy max_contiguous permute ravel reduce_or reshape split topk trans view atomic_cas""".split()


def is_lanewise(kernel: Kernel) -> bool:
    """Its helpers may only compute."""
    trace, module = kernel.trace, kernel.trace.module
    for function, home in trace.functions.items():
        banned = (
            *_POSITIONAL,
            *(() if function is trace.kernel else ("arange", "program_id", "load", "store", "debug_barrier", *SHAPED)),
        )
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        if flow.calls(home, function, *banned) or any(isinstance(node, ast.While | ast.Subscript) for node in nodes):
            return False
        if any(isinstance(node, ast.Attribute) and node.attr in ("shape", "numel") for node in nodes):
            return False
        # In a loop, a barrier may order one block's accesses after another's.
        if any(flow.loop_around(home, barrier) for barrier in flow.calls(home, function, "debug_barrier")):
            return False
    plain = (keyword.arg in ("input", "axis") for call in folds(trace) for keyword in call.keywords)
    shapes = (trace.rank_of(call, module) for call in flow.calls(module, trace.kernel, *SHAPED))
    return (
        all(a.operation in ("load", "store") and not a.is_block and a.pointer.rank <= 1 for a in trace.accesses)
        and all(r.operation in FOLDS and r.value.rank == 1 for r in trace.reductions)
        and all(r.scope.function is trace.kernel for r in trace.reductions)
        and all(plain)
        and all(rank <= 1 for rank in shapes)
    )


def folds(trace: Trace) -> list[ast.Call]:
    """The calls of the kernel's own reductions, each after those inside it."""
    module = trace.module
    calls = (module.around(r.operand, ast.Call) for r in trace.reductions if r.scope.function is trace.kernel)
    return list(dict.fromkeys(filter(None, calls)))


def lane_in(value: Value) -> Atom | None:
    """The lane that it is a polynomial in, as an index or a pointer is."""
    return next((atom for atom in value.atoms if atom.kind == "lane"), None)


@dataclass(frozen=True)
class Row:
    """A lanewise kernel whose accesses all stop at one bound."""

    kernel: Kernel
    walks: dict[Access, Walk]
    loops: list[ast.For]  # those that go along the row, a block at a time

    @classmethod
    def of(cls, kernel: Kernel) -> "Row | None":
        trace = kernel.trace
        found = {access: walks(access) for access in trace.accesses if access.pointer.rank}
        if not found or any(len(each) != 1 for each in found.values()) or not is_lanewise(kernel):
            return None
        along = {access: walk for access, (walk,) in found.items()}
        loops = {access: _loop_of(trace, access, walk) for access, walk in along.items()}
        row = cls(kernel, along, list(dict.fromkeys(filter(None, loops.values()))))
        offsets = {walk.offset for access, walk in along.items() if not loops[access]}
        alike = len({(walk.lane, walk.bound) for walk in along.values()}) == 1 and len(offsets) + bool(row.loops) == 1
        covers = row.walk.offset.terms or not any(seen(row.walk.bound - row.walk.block, x) > 0 for x in kernel.launches)
        return row if alike and covers and row._has_free_lanes() and row._folds_whole_rows() else None

    @property
    def walk(self) -> Walk:
        return next(iter(self.walks.values()))

    @property
    def is_shared_out(self) -> bool:
        """Whether each block of the row has a program of its own."""
        return bool(self.walk.offset.terms) and not self.loops

    @property
    def statements(self) -> list[ast.stmt]:
        """The innermost run of statements that holds everything with lanes."""
        trace, module = self.kernel.trace, self.kernel.trace.module
        sources = [call for call in flow.calls(module, trace.kernel, "arange", *SHAPED) if trace.rank_of(call, module)]
        marks: list[ast.stmt | ast.expr] = [*sources, *self.loops, *(access.call for access in self.walks)]
        first = min(marks, key=module.span)
        for statement in (node for node in (first, *module.ancestors(first)) if isinstance(node, ast.stmt)):
            holder = module.parents[statement]
            body: list[ast.stmt] = next(v for _, v in ast.iter_fields(holder) if isinstance(v, list) and statement in v)
            if all(set(body) & {mark, *module.ancestors(mark)} for mark in marks):
                break
        return body[body.index(statement) :]

    def _has_free_lanes(self) -> bool:
        """There is one kind of `arange`, with no hint, and the block only shapes values and steps along the row."""
        trace, module = self.kernel.trace, self.kernel.trace.module
        lane = Value.atom(self.walk.lane)
        if any(trace.rank_of(hint, module) for hint in flow.calls(module, trace.kernel, "multiple_of")):
            return False
        if any(trace.value_of(call, module) != lane for call in flow.calls(module, trace.kernel, "arange")):
            return False
        sizes = {ast.unparse(call.args[-1]) for call in flow.calls(module, trace.kernel, "arange") if call.args}
        for name in (name for size in sizes for name in flow.reads(trace.kernel, size)):
            match module.parents[name]:
                case ast.BinOp(op=ast.Mult()) | ast.AugAssign() | ast.Tuple() | ast.List():
                    pass
                case ast.Call() as call if module.called(call) in ("arange", "range", "cdiv"):
                    pass
                case _:
                    return False
        values = (value for scope in trace.scopes.values() for value in scope.names.values())
        chosen = (atom for value in values for atom in value.atoms if atom.name == "either")
        return not any(lane_in(part) for atom in chosen for part in atom.parts)

    def _folds_whole_rows(self) -> bool:
        """No reduction gives a result for one block of the row, or sees again what earlier trips gathered."""
        trace, module = self.kernel.trace, self.kernel.trace.module
        if self.is_shared_out:
            return not trace.reductions
        for loop in self.loops:
            before = trace.scopes[loop].names
            gathering = any(n in before and before[n].rank and not lane_in(before[n]) for n in assigned_in(loop))
            scalars = (a for a in trace.accesses if a not in self.walks and loop in module.ancestors(a.call))
            if any(access.operation != "load" or access.pointer.roots_of("trip") for access in scalars):
                return False
            if gathering and any(loop in module.ancestors(call) for call in folds(trace)):
                return False
        return True


def _loop_of(trace: Trace, access: Access, walk: Walk) -> ast.For | None:
    """The loop that takes the walk from 0 to its bound."""
    by_elements = (Value(), walk.bound, walk.block)
    by_blocks = (Value(), opaque("cdiv", [walk.bound, walk.block]), ONE)
    for trip in walk.offset.atoms:
        if (
            trip.kind == "trip"
            and walk.offset == Value.atom(trip) * walk.block
            and trip.parts in (by_elements, by_blocks)
        ):
            loops = (loop for loop in trace.module.ancestors(access.call) if isinstance(loop, ast.For))
            return next((loop for loop in loops if trip.name == f"line {loop.lineno}"), None)
    return None
