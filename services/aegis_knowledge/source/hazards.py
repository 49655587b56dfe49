"""Ways of writing a kernel that can cause a fault. None is a finding: it only tells where to look first.

A lesson stands only while its hazard is in no healthy run, so each errs towards silence.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from aegis.observations import Kind
from aegis_knowledge.source import addressing, arithmetic, launching
from aegis_knowledge.source.programs import Kernel, Program

_STRAYS: tuple[Kind, ...] = ("oob-read", "oob-write", "race", "wrong-result")
_GAPS: tuple[Kind, ...] = ("uninitialized", "wrong-result")
_WRONG: tuple[Kind, ...] = ("wrong-result",)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hazard:
    words: str
    causes: tuple[Kind, ...]
    is_in: Callable[[Kernel, Program], bool]


@dataclass(frozen=True)
class Group:
    """Hazards that the same inputs bring out, so that a probe learnt from one is worth trying on the others."""

    words: str
    members: tuple[str, ...]


# The names here and below are kept in lessons.
HAZARDS: dict[str, Hazard] = {
    "unmasked-range": Hazard("an access with no mask on one of its ranges", _STRAYS, addressing.unmasked_range),
    "lagging-mask": Hazard("a mask that does not move with its tile", _STRAYS, addressing.lagging_mask),
    "inclusive-bound": Hazard("a mask that includes its bound", _STRAYS, addressing.inclusive_bound),
    "narrow-offset": Hazard("a 32-bit offset into a large tensor", ("index-overflow",), addressing.narrow_offset),
    "assumed-stride": Hazard("a stride that is assumed and never read", _STRAYS, addressing.assumed_stride),
    "unchecked-index": Hazard("a loaded index that is never checked", _STRAYS[:2], addressing.unchecked_index),
    "floored-grid": Hazard("a grid that is rounded down", _GAPS, launching.floored_grid),
    "long-short-axis": Hazard("a long dimension on a short grid axis", ("crash",), launching.long_short_axis),
    "early-return": Hazard("a program that returns before it stores", _GAPS, launching.early_return),
    "atomic-into-empty": Hazard("an atomic into memory never cleared", _GAPS[:1], launching.atomic_into_empty),
    "read-of-empty": Hazard("a read of memory never written", _GAPS[:1], launching.read_of_empty),
    "shared-store": Hazard("a store that several programs share", ("race",), launching.shared_store),
    "overlapping-store": Hazard("a store that overlaps the next program's", ("race",), launching.overlapping_store),
    "autotuned-in-place": Hazard("an autotuned update in place", _WRONG, launching.autotuned_in_place),
    "bare-exponential": Hazard("an exponential of unbounded values", _WRONG, arithmetic.bare_exponential),
    "padded-maximum": Hazard("a maximum or minimum over masked lanes", _WRONG, arithmetic.padded_maximum),
    "padded-sum": Hazard("a sum over masked lanes that are no longer zero", _WRONG, arithmetic.padded_sum),
    "narrow-sum": Hazard("a sum in half precision", _WRONG, arithmetic.narrow_sum),
}
GROUPS: dict[str, Group] = {
    "wrong-mask": Group("a mask with the wrong bound", ("lagging-mask", "inclusive-bound")),
    "unfilled-output": Group(
        "an output left partly unset", ("floored-grid", "early-return", "atomic-into-empty", "read-of-empty")
    ),
    "colliding-stores": Group("programs that write one place", ("shared-store", "overlapping-store")),
    "padded-reduction": Group("a reduction over masked lanes", ("padded-maximum", "padded-sum")),
    "float-overflow": Group("a float that can overflow", ("bare-exponential", "narrow-sum")),
}


def hazards_in(program: Program) -> list[str]:
    try:
        return [name for name, hazard in HAZARDS.items() if any(hazard.is_in(k, program) for k in program.kernels)]
    except Exception as error:  # Source that trips the reader must not cost the user the run.
        logger.warning("no hazards are read from this target: %s", type(error).__name__)
        return []


def groups_of(*hazards: str) -> list[str]:
    return [name for name, group in GROUPS.items() if {*hazards} & {*group.members}]


def family_of(program: Program) -> str:
    """What decides which changes pay."""
    if program.uses("dot"):
        return "matmul"
    return "reduction" if program.uses("sum", "max", "min", "cumsum", "reduce") else "elementwise"
