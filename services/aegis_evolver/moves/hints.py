"""Alignment hints that are true by construction.

Triton knows only whether a size is a multiple of 16. Where the sizes were multiples of 2, 4 or 8, the wrapper checks
that and passes it as a constant, and the kernel rounds them down to it, which changes none of them.
"""

import ast
import math
from collections.abc import Iterator

from aegis_evolver.moves.parent import Change, Parent
from aegis_rewriting import edits, launching
from aegis_rewriting.copying import Names, code_of, has_own_lines
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel, numbers
from aegis_rewriting.reading.phrases import tight
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import SPECIALISED_MULTIPLE, seen, walks


def propose(parent: Parent) -> Iterator[Change]:
    for kernel in parent.kernels:
        limits = [_limiting(kernel, access) for access in kernel.trace.accesses]
        sizes = {name: n for limit in limits if min(limit.values(), default=1) > 1 for name, n in limit.items()}
        if sizes and has_own_lines(kernel.trace.module, kernel.trace.kernel):
            yield from _hinted(parent, kernel, list(sizes), min(sizes.values()))


def _limiting(kernel: Kernel, access: Access) -> dict[str, int]:
    """The arguments that keep an access narrow, each with the largest power of two that divided it."""
    pointer, launches = access.pointer, kernel.launches
    lanes = [atom for atom in pointer.atoms if atom.kind == "lane"]
    lane = next((lane for lane in lanes if all(seen(pointer.coefficient(lane), each) == 1 for each in launches)), None)
    if lane is None:
        return {}
    bounds = [atom for walk in walks(access) if walk.lane == lane for atom in walk.bound.atoms]
    strides = [atom for atom in pointer.atoms if atom not in pointer.coefficient(lane).atoms]
    names = (atom.name for atom in (*strides, *bounds) if atom.kind == "argument" and atom.name in launches[0].scalars)
    powers = {
        name: math.gcd(SPECIALISED_MULTIPLE, *(numbers(each).get(name, 1) for each in launches)) for name in names
    }
    return {name: power for name, power in powers.items() if power < SPECIALISED_MULTIPLE}


def _hinted(parent: Parent, kernel: Kernel, sizes: list[str], multiple: int) -> Iterator[Change]:
    module, function = kernel.trace.module, kernel.trace.kernel
    constant = Names(function)("ALIGN")

    def checked(host: Host) -> str | None:
        given = [ast.unparse(passed) for size in sizes if (passed := host.passed(size))]
        tests = " and ".join(f"{tight(text)} % {multiple} == 0" for text in dict.fromkeys(given))
        return f"{multiple} if {tests} else 1" if len(given) == len(sizes) else None

    if passing := launching.pass_constant(kernel, constant, checked):
        texts = [f"# `{constant}` divides these, so this changes nothing but what the compiler knows of them."]
        texts += [f"{size} = {size} // {constant} * {constant}" for size in sizes]
        rounding = [edits.insert_before(module, code_of(function)[0], text) for text in texts]
        sentence = f"Told `{kernel.name}` when {multiple} divides {' and '.join(f'`{size}`' for size in sizes)}."
        yield parent.changed("kernel", edits.repair(module, sentence, *passing, *rounding))
