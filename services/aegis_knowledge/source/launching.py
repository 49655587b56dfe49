"""Hazards in how programs share out the work: the grid, the output, and the autotuner's trial runs."""

import ast
from collections.abc import Iterator

from aegis_knowledge.source.programs import Kernel, Program, calls, mentions
from aegis_rewriting.reading import kernels
from aegis_rewriting.reading.algebra import Atom, Value
from aegis_rewriting.reading.trace import Access

SHORT_GRID_AXIS = 65_535


def floored_grid(kernel: Kernel, _: Program) -> bool:
    floored = any(size.rounded == "down" for size in map(kernel.extent, range(3)) if size)
    return floored and not calls(kernel.nodes, "num_programs")


def long_short_axis(kernel: Kernel, _: Program) -> bool:
    return any(size.value > SHORT_GRID_AXIS for size in map(kernel.extent, (1, 2)) if size)


def early_return(kernel: Kernel, _: Program) -> bool:
    """One program id against a bound only trims the grid. Any other test leaves out a part of the output."""
    exits = (node for node in kernel.nodes if isinstance(node, ast.If) and isinstance(node.body[0], ast.Return))
    tests = (test.excess for node in exits for test in kernel.value_of(node.test).tests)
    skips = any(test.roots_of("load") or len(test.roots_of("program")) > 1 for test in tests)
    return skips and any(kernel.tensor_of(access) in kernel.launch.empty for access in _stores(kernel))


def atomic_into_empty(kernel: Kernel, _: Program) -> bool:
    return any(access.operation.startswith("atomic") for access in _first_touches(kernel))


def read_of_empty(kernel: Kernel, _: Program) -> bool:
    return any(access.operation == "load" and kernel.is_certain(access) for access in _first_touches(kernel))


def shared_store(kernel: Kernel, _: Program) -> bool:
    """Some axis of the grid changes what is stored and not where, so its programs write the same place."""
    return any(
        (extent := kernel.extent(kernel.axis_of(program))) and extent.value > 1
        for access in _stores(kernel)
        for program in _programs(access.value) - _programs(access.pointer)
        if not any(program in test.excess.roots and not test.rank for test in access.tests)
    )


def overlapping_store(kernel: Kernel, _: Program) -> bool:
    """A program moves on by less than it writes."""
    for access in _stores(kernel):
        pointer = access.pointer
        step = min((kernel.farthest(pointer.coefficient(a)) for a in pointer.atoms if a.kind == "program"), default=0)
        for lane in (a for a in pointer.atoms if a.kind == "lane" and pointer.coefficient(a) == Value.number(1)):
            bounds = (Value.atom(lane) - test.excess for test in access.tests if lane in test.excess.atoms)
            own = (bound for bound in bounds if not bound.varies)
            if all(0 < step < kernel.farthest(width) for width in (lane.parts[0], *own)):
                return True
    return False


def autotuned_in_place(kernel: Kernel, _: Program) -> bool:
    tuner = kernels.Kernel(kernel.trace, (), ()).tuner
    if not tuner or mentions(ast.walk(tuner), "restore_value", "reset_to_zero", "pre_hook"):
        return False
    read, written = (
        {kernel.tensor_of(access) for access in kernel.trace.accesses if access.operation != other}
        for other in ("store", "load")
    )
    return any(read & written)


def _stores(kernel: Kernel) -> Iterator[Access]:
    return (each for each in kernel.trace.accesses if each.operation == "store" and kernel.is_certain(each))


def _first_touches(kernel: Kernel) -> Iterator[Access]:
    """Of each tensor that nothing has written."""
    first = {kernel.tensor_of(access): access for access in reversed(kernel.trace.accesses)}
    return (access for tensor, access in first.items() if tensor in kernel.launch.empty)


def _programs(value: Value) -> set[Atom]:
    """The program ids that a value depends on, through loads and reductions too."""
    seen: set[Atom] = set()
    pending = [value]
    while pending:
        new = pending.pop().roots - seen
        seen |= new
        pending += (part for atom in new for part in atom.parts)
    return {atom for atom in seen if atom.kind == "program"}
