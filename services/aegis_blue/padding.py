"""How to tell, further down a kernel, which lanes of a load were padding."""

from collections.abc import Iterator

from aegis_rewriting.reading.algebra import Scope, Value
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import argument
from aegis_rewriting.reading.phrases import Phrase, phrases, spell
from aegis_rewriting.reading.trace import Access, Reduction

# A kernel has one mask for each axis of its tile, and one for both.
MAX_MASKS = 3


def masks_at(kernel: Kernel, loads: list[Access], scope: Scope, rank: int) -> list[str]:
    """As source for a tensor of this rank, likeliest first: masks in scope, or else the loads' own written afresh."""
    lanes = {root for load in loads for root in load.pointer.roots_of("lane")}
    guarded = {test.excess.roots for load in loads for test in load.tests}
    masks = [phrase for phrase in phrases(scope, rank) if phrase.value.tests and lanes & phrase.value.roots]
    masks.sort(key=lambda phrase: not all(test.excess.roots in guarded for test in phrase.value.tests))
    afresh = (laid.text for load in loads for mask in _afresh(kernel, load, scope) for laid in mask.laid(rank))
    return list(dict.fromkeys([phrase.text for phrase in masks] or afresh))[:MAX_MASKS]


def masks_along(kernel: Kernel, loads: list[Access], reduction: Reduction) -> list[str]:
    """Each bound of the loads, laid along the axis that is reduced, whichever way the loads had it.

    The loop's own comes first, since a loop inside a program walks along what the program reduces.
    """
    scope, rank = reduction.scope, reduction.value.rank
    masks = [mask for load in loads for mask in _afresh(kernel, load, scope)]
    masks.sort(key=lambda mask: not mask.value.roots_of("trip"))
    named = {p.value.tests[0].excess: p.text for p in phrases(scope, 1) if len(p.value.tests) == 1}
    masks = [Phrase(named.get(mask.value, mask.text), mask.value) for mask in masks]
    laid = (each for mask in masks for each in mask.laid(rank) if rank == 1 or each.value.axes == {reduction.axis})
    return list(dict.fromkeys(each.text for each in laid))[:MAX_MASKS]


def _afresh(kernel: Kernel, load: Access, scope: Scope) -> Iterator[Phrase]:
    """The load's bounds one by one, each with its excess as its value, from a mask or a boundary check."""
    known = phrases(scope, 1)
    checked = argument(load.call, "boundary_check", 3) is not None
    for excess in reversed([*(test.excess for test in load.tests), *(kernel.trace.edges(load) if checked else ())]):
        for lane in (atom for atom in excess.atoms if atom.kind == "lane"):
            bound = excess.subtracted
            start, length = excess + bound - Value.atom(lane), spell(lane.parts[0], known)
            index = spell((excess + bound).moved(dict.fromkeys(lane.axes, 0), 1), known)
            if not index and (offset := spell(start, known)) and length:
                index = f"{offset} + " * bool(start.terms) + f"{scope.module.spell('arange')}(0, {length})"
            if index and (limit := spell(bound, known)):
                yield Phrase(f"{index} < {limit}", excess.moved(dict.fromkeys(lane.axes, 0), 1))
