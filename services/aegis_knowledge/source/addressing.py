"""Hazards in where a kernel reads and writes."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from aegis_knowledge.source.programs import Kernel, Program, calls, mentions, operations
from aegis_rewriting.reading.algebra import Atom, Value
from aegis_rewriting.reading.modules import argument
from aegis_rewriting.reading.trace import Access

WRAP = 2**31


def unmasked_range(kernel: Kernel, _: Program) -> bool:
    blocks = (access for access in kernel.trace.accesses if access.is_block and kernel.is_certain(access))
    return any(not masks for masks, _ in _overhangs(kernel)) or any(_is_unchecked(kernel, each) for each in blocks)


def lagging_mask(kernel: Kernel, _: Program) -> bool:
    """The mask bounds a lane's place in its tile, and not the tile's place in the tensor."""
    return any(masks and not any(moves <= mask.roots for mask in masks) for masks, moves in _overhangs(kernel))


def inclusive_bound(kernel: Kernel, _: Program) -> bool:
    masks = (test.node for access in kernel.trace.accesses for test in access.tests if test.excess.roots_of("lane"))
    bounds = (mask.comparators[0] for mask in masks if isinstance(mask, ast.Compare) and type(mask.ops[0]) is ast.LtE)
    return any(isinstance(bound, ast.Name) and not kernel.value_of(bound).varies for bound in bounds)


def narrow_offset(kernel: Kernel, program: Program) -> bool:
    """An index from memory may point anywhere in its tensor, and is 64 bits wide unless `inputs` says otherwise."""
    narrow_indices = mentions(_inputs(program), "int32", "int")
    for access in kernel.trace.accesses:
        size = tensor.elements if (tensor := kernel.tensor_of(access)) else None
        if size and size.value <= WRAP:
            continue
        for step in operations(kernel.behind(argument(access.call, "pointer", 0)), ast.Mult, ast.Add):
            value = kernel.value_of(step)
            loaded = narrow_indices and size and isinstance(step.op, ast.Mult) and value.roots_of("load")
            if (loaded or kernel.farthest(value) >= WRAP) and not mentions(kernel.behind(step), "int64", "uint64"):
                return True
    return False


def assumed_stride(kernel: Kernel, _: Program) -> bool:
    """The caller chooses a tensor's layout, and an address in it leaves out the stride of its last dimension."""
    return any(
        tensor.strided
        and access.pointer.varies
        and all(each and getattr(each, "last_stride_of", None) is not tensor for each in kernel.given(access.pointer))
        for access in kernel.trace.accesses
        if (tensor := kernel.tensor_of(access))
    )


def unchecked_index(kernel: Kernel, program: Program) -> bool:
    """`inputs` plants a negative sentinel, and a loaded index is tested against an upper bound at most."""
    branches = [node.test for node in kernel.nodes if isinstance(node, ast.If)]

    def rules_out(test: ast.AST, indices: set[Atom]) -> bool:
        if not (isinstance(test, ast.Compare) and (loads := {*kernel.value_of(test).roots_of("load")})):
            return False
        from_above = isinstance(test.ops[0], ast.Lt | ast.GtE) and kernel.value_of(test.comparators[0]).atoms
        return not (from_above and loads <= indices)

    return _plants_sentinel(program) and any(
        not any(rules_out(test, indices) for guard in (access.mask, *branches) for test in kernel.behind(guard))
        for access in kernel.trace.accesses
        if (indices := {replace(atom, axes=()) for atom in access.pointer.atoms if atom.kind == "load"})
    )


def _overhangs(kernel: Kernel) -> Iterator[tuple[list[Value], frozenset[Atom]]]:
    """For each range of an access that can pass its tensor's edge: the masks on it, and what moves its tile."""
    for access in filter(kernel.is_certain, kernel.trace.accesses):
        # An index that is wrapped or clamped needs no mask, but one that is divided still does.
        for index in (access.pointer, *(atom.parts[0] for atom in access.pointer.atoms if atom.name == "FloorDiv")):
            for lane in (atom for atom in index.atoms if atom.kind == "lane"):
                tile, place = index.coefficient(lane) * lane.parts[0], Value.atom(lane).roots
                movers = (Value.atom(atom) for atom in index.atoms if index.coefficient(atom) == tile)
                counters = (r for m in movers if not m.roots_of("lane", "load") for r in m.roots_of("program", "trip"))
                moves = {counter for counter in counters if _overshoots(kernel, counter)}
                if moves or any(getattr(length, "rounded", None) == "up" for length in kernel.given(lane.parts[0])):
                    yield [test.excess for test in access.tests if place <= test.excess.roots], frozenset(moves)


def _is_unchecked(kernel: Kernel, access: Access) -> bool:
    """A block pointer's tile does not divide its tensor along an axis that `boundary_check` leaves out."""
    given = argument(access.call, "boundary_check")
    checked = [kernel.farthest(axis) for axis in kernel.value_of(given).items] if given else []
    for axis, edge in enumerate(kernel.trace.edges(access) if checked or not given else ()):
        size = -kernel.farthest(Value.of(term for term in edge.terms if not Value((term,)).varies))
        lengths = (kernel.farthest(lane.parts[0]) or 1 for lane in edge.roots_of("lane"))
        if axis not in checked and any(size % length > 0 for length in lengths):
            return True
    return False


def _overshoots(kernel: Kernel, mover: Atom) -> bool:
    if mover.kind == "program":
        return (extent := kernel.extent(kernel.axis_of(mover))) is not None and extent.rounded == "up"
    if not mover.parts:
        return False
    start, stop, step = mover.parts
    quotients = (atom.parts for atom in stop.atoms if atom.name == "cdiv")
    length, tile = next(quotients, (stop - start, step))
    return kernel.farthest(length) % (kernel.farthest(tile) or 1) > 0


def _inputs(program: Program) -> list[ast.AST]:
    function = program.target and program.target.function("inputs")
    return list(ast.walk(function)) if function else []


def _plants_sentinel(program: Program) -> bool:
    nodes, target = _inputs(program), program.target
    fills = (arg for call in calls(nodes, "full", "where", "masked_fill", "masked_fill_") for arg in call.args)
    lows = (call.args[0] for call in calls(nodes, "randint") if call.args)
    stored = (node.value for node in nodes if isinstance(node, ast.Assign))
    values = (target.constant(node) for node in (*fills, *lows, *stored) if target)
    return any(ast.unparse(value).startswith("-") and ast.unparse(value)[1:].isdigit() for value in values)
