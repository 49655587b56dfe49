"""Ways of writing a kernel that can cause a fault. None is a finding: it only tells where to look first."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass

from aegis.observations import Kind
from aegis_knowledge.source.programs import Access, Program, argument, calls, mentions, operations

_SHORT_GRID_AXIS = 65_535
_STRAYS: tuple[Kind, ...] = ("oob-read", "oob-write", "race", "wrong-result")


@dataclass(frozen=True)
class Hazard:
    words: str
    causes: tuple[Kind, ...]
    is_in: Callable[[Program], bool]


def _unbounded_ranges(access: Access) -> bool:
    if calls(access.pointer, "make_block_ptr"):
        return not mentions(access.call.keywords, "boundary_check")
    return bool(set(calls(access.pointer, "arange")) - set(calls(access.mask, "arange")))


def _unmasked(program: Program) -> bool:
    """A range that only a constant bounds, such as a head's width, needs no mask. So the tile must also move."""
    return any(
        _unbounded_ranges(access) and calls(access.pointer, "program_id", "range") for access in program.accesses()
    )


def _inclusive_bound(program: Program) -> bool:
    comparisons = (node for access in program.accesses() for node in access.mask if isinstance(node, ast.Compare))
    return any(isinstance(operator, ast.LtE) for node in comparisons for operator in node.ops)


def _narrow_offset(program: Program) -> bool:
    largest = math.prod(axis.sizes[-1] for axis in program.contract.size_axes)
    pointers = (access.pointer for access in program.accesses())
    return largest >= 2**31 and any(calls(each, "program_id") and not mentions(each, "int64") for each in pointers)


def _assumed_stride(program: Program) -> bool:
    """No stride of a last dimension is read, and nothing is made contiguous."""
    strides = [ast.unparse(call.args[0]) if call.args else "" for call in calls(program.host, "stride")]
    handled = calls(program.host, "contiguous", "is_contiguous") or not {"0"}.issuperset(strides)
    return bool({"transposed", "sliced"} & {*program.contract.layouts}) and not handled


def _floored_grid(program: Program) -> bool:
    grids = (node.slice for node in program.host if isinstance(node, ast.Subscript))
    named = {node.id for grid in grids for node in ast.walk(grid) if isinstance(node, ast.Name)}
    places = (
        node.value if isinstance(node, ast.Assign) else node.slice
        for node in program.host
        if isinstance(node, ast.Subscript) or (isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in named)
    )
    divisions = (division for place in places for division in operations(ast.walk(place), ast.FloorDiv))
    return any(not operations([division.left], ast.Sub) for division in divisions)


def _long_short_axis(program: Program) -> bool:
    ids = (call for kernel in program.kernels for call in calls(kernel.nodes, "program_id"))
    beyond_first = any(ast.unparse(argument(call, 0, "axis") or call) in ("1", "2") for call in ids)
    return beyond_first and any(axis.sizes[-1] > _SHORT_GRID_AXIS for axis in program.contract.size_axes)


def _bare_exponential(program: Program) -> bool:
    guards = ("max", "maximum", "minimum", "abs", "clamp")
    operands = (operand for kernel in program.kernels for operand in kernel.operands("exp", "exp2"))
    return "large" in program.contract.values and any(not calls(operand, *guards) for operand in operands)


def _padded_maximum(program: Program) -> bool:
    return any(
        argument(load, 1, "mask") and not mentions(kernel.behind(argument(load, 2, "other")), "inf", "-inf")
        for kernel in program.kernels
        for operand in kernel.operands("max", "min", "argmax", "argmin")
        if not calls(operand, "where", "abs")
        for load in calls(operand, "load")
    )


def _padded_sum(program: Program) -> bool:
    """The zeros that a mask puts in are no longer zeros once a mean has been taken from them."""
    operands = (operand for kernel in program.kernels for operand in kernel.operands("sum"))
    return any(calls(each, "sum") and operations(each, ast.Sub) and not calls(each, "where") for each in operands)


def _narrow_sum(program: Program) -> bool:
    narrow = any("float16" in str(point) for axis in program.contract.axes for point in axis.choices)
    operands = (operand for kernel in program.kernels for operand in kernel.operands("sum"))
    starts = (kernel.behind(call) for kernel in program.kernels for call in calls(kernel.nodes, "zeros"))
    return narrow and any(not mentions(each, "float32", "float64", "int32", "int64") for each in (*operands, *starts))


def _atomic_into_empty(program: Program) -> bool:
    fresh = calls(program.host, "empty", "empty_like", "new_empty")
    cleared = calls(program.host, "zeros", "zeros_like", "new_zeros", "zero_", "full", "clone")
    return bool(program.accesses("atomic") and fresh and not cleared)


def _shared_store(program: Program) -> bool:
    """Some axis of the grid does not move the store, so its programs write the same place."""
    return any(
        access.kind == "store" and set(calls(kernel.nodes, "program_id")) - set(calls(access.pointer, "program_id"))
        for kernel in program.kernels
        for access in kernel.accesses
    )


def _autotuned_in_place(program: Program) -> bool:
    tuned = (kernel for kernel in program.kernels if calls(kernel.nodes, "autotune"))
    unrestored = [kernel for kernel in tuned if not mentions(kernel.nodes, "restore_value", "reset_to_zero")]
    return bool(unrestored and (program.contract.mutates or program.accesses("atomic")))


def _unchecked_index(program: Program) -> bool:
    return any(
        calls(access.pointer, "load") and not calls(access.mask, "load")
        for kernel in program.kernels
        if not any(isinstance(node, ast.If) and calls(kernel.behind(node.test), "load") for node in kernel.nodes)
        for access in kernel.accesses
    )


# The names are kept in lessons.
HAZARDS: dict[str, Hazard] = {
    "unmasked-range": Hazard("an access with no mask on one of its ranges", _STRAYS, _unmasked),
    "inclusive-bound": Hazard("a mask that includes its bound", _STRAYS, _inclusive_bound),
    "narrow-offset": Hazard("a 32-bit offset into a large tensor", ("index-overflow",), _narrow_offset),
    "assumed-stride": Hazard("a stride that is assumed and never read", _STRAYS, _assumed_stride),
    "floored-grid": Hazard("a grid that is rounded down", ("uninitialized", "wrong-result"), _floored_grid),
    "long-short-axis": Hazard("a long dimension on a short grid axis", ("crash",), _long_short_axis),
    "bare-exponential": Hazard("an exponential of unbounded values", ("wrong-result",), _bare_exponential),
    "padded-maximum": Hazard("a maximum or minimum over masked lanes", ("wrong-result",), _padded_maximum),
    "padded-sum": Hazard("a sum of deviations over masked lanes", ("wrong-result",), _padded_sum),
    "narrow-sum": Hazard("a sum in half precision", ("wrong-result",), _narrow_sum),
    "atomic-into-empty": Hazard("an atomic into memory never cleared", ("uninitialized",), _atomic_into_empty),
    "shared-store": Hazard("a store that several programs share", ("race",), _shared_store),
    "autotuned-in-place": Hazard("an autotuned update in place", ("wrong-result",), _autotuned_in_place),
    "unchecked-index": Hazard("a loaded index that is never checked", ("oob-read", "oob-write"), _unchecked_index),
}


def hazards_in(program: Program) -> list[str]:
    return [name for name, hazard in HAZARDS.items() if hazard.is_in(program)]


def family_of(program: Program) -> str:
    """What decides which changes pay."""
    if program.uses("dot"):
        return "matmul"
    return "reduction" if program.uses("sum", "max", "min", "cumsum", "reduce") else "elementwise"
