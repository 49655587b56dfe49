"""Blocks that the compiler refuses: rounds them up to a power of two, or to the least that `tl.dot` takes."""

import ast
import re
from collections.abc import Iterator

from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.kernels import Kernel, numbers
from aegis_rewriting.reading.modules import Module

# The least depends on the element type, and the compiler's message says what it is.
_LEAST = re.compile(r"\b[MNK] >= (\d+)")


def propose(scene: Scene) -> Iterator[Candidate]:
    symptom = scene.lead.primary
    if symptom is None or symptom.mechanism != "compile-error":
        return
    least = max(map(int, _LEAST.findall(symptom.message)), default=0)
    for kernel in scene.kernels:
        choices = ((name, size, *choice) for name, size in _blocks(kernel) for choice in _choices(kernel, name))
        repairs = [repair for name, size, module, node in choices for repair in _grow(module, node, name, size, least)]
        yield from ((repair,) for repair in repairs)
        yield tuple(repairs)


def _blocks(kernel: Kernel) -> list[tuple[str, int]]:
    """The arguments that are the length of a lane, with their values in the failing launch."""
    lanes = (lane for access in kernel.trace.accesses for lane in access.pointer.roots_of("lane"))
    lengths = {atom.name for lane in lanes for atom in lane.parts[0].atoms}
    return [(name, size) for name, size in numbers(kernel.launches[0]).items() if name in lengths]


def _choices(kernel: Kernel, name: str) -> Iterator[tuple[Module, ast.expr]]:
    """Where a block's length is chosen. A name for one that is rounded up serves no other purpose."""
    if chosen := kernel.heuristic(name):
        yield kernel.trace.module, chosen
    for host in kernel.hosts:
        if node := host.passed(name):
            is_own = flow.calls(host.module, host.resolved(node), "next_power_of_2")
            yield host.module, host.resolved(node) if is_own else node


def _grow(module: Module, node: ast.expr, name: str, size: int, least: int) -> Iterator[Repair]:
    if size < least:
        splices = edits.wrap(module, node, f"max({least}, ", ")")
        yield edits.repair(module, f"Kept `{name}` at {least} or more, as `tl.dot` requires.", *splices, uncovers=True)
    elif size.bit_count() > 1:
        splices = edits.wrap(module, node, f"{module.spell('next_power_of_2', 'triton')}(", ")")
        yield edits.repair(module, f"Rounded `{name}` up to a power of two.", *splices, uncovers=True)
