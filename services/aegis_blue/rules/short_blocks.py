"""One block that is meant to span a whole row, and is shorter: more programs along the row, or a longer block."""

import ast
from collections.abc import Iterator

from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Atom, Value
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel, numbers
from aegis_rewriting.reading.modules import parameters


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("uninitialized", "wrong-result"):
        return
    for kernel in scene.kernels:
        for lane, block, size in _short(kernel):
            if not kernel.trace.reductions:
                yield tuple(repair for host in kernel.hosts for repair in _spread(kernel, host, lane, block, size))
            yield tuple(repair for host in kernel.hosts for repair in _lengthen(kernel, host, block, size))


def _short(kernel: Kernel) -> list[tuple[Atom, str, str]]:
    """Each lane that is masked as `lane < size` with no offset, with its length and a size that exceeds it."""
    names = {Value.atom(Atom("argument", name)): name for name in parameters(kernel.trace.kernel)}
    given, found = numbers(kernel.launches[0]), {}
    for excess in kernel.trace.limits:
        for lane in (atom for atom in excess.atoms if atom.kind == "lane"):
            block, size = names.get(lane.parts[0], ""), names.get(Value.atom(lane) - excess, "")
            if block in given and given[block] < given.get(size, 0):
                found[block, size] = lane
    return [(lane, block, size) for (block, size), lane in found.items()]


def _spread(kernel: Kernel, host: Host, lane: Atom, block: str, size: str) -> Iterator[Repair]:
    grid, length, width = host.grid_tuple(), host.passed(size), host.passed(block)
    if not (grid and length and lane.origin and len(grid[0].elts) < 3 and (width or grid[1])):
        return
    (axes, meta), (module, arange) = grid, lane.origin
    step = ast.unparse(width) if width else f'{meta}["{block}"]'
    count = f"{host.module.spell('cdiv', 'triton')}({ast.unparse(length)}, {step})"
    start = f"{module.spell('program_id')}({len(axes.elts)}) * {ast.unparse(arange.args[-1])}"
    yield edits.repair(
        module,
        f"Gave `{kernel.name}` a grid axis along `{size}`, of which one block covered only `{block}`.",
        edits.substitute(module, arange, f"{start} + {module.code(arange)}"),
        edits.replace(host.module, axes, f"({', '.join([*map(host.module.code, axes.elts), count])})"),
    )


def _lengthen(kernel: Kernel, host: Host, block: str, size: str) -> Iterator[Repair]:
    sentence = f"Made `{block}` at least `{size}`, since one block of `{kernel.name}` must span it."
    module, length, width = host.module, host.passed(size), host.passed(block)
    if width and length:
        for cap in flow.calls(module, [host.resolved(width)], "min"):
            if rounded := flow.calls(module, cap, "next_power_of_2"):
                yield edits.repair(module, sentence, edits.replace(module, cap, module.code(rounded[0])))
                return
        whole = f"{module.spell('next_power_of_2', 'triton')}({ast.unparse(length)})"
        yield edits.repair(module, sentence, *edits.wrap(module, width, "max(", f", {whole})"))
    elif decorators := kernel.trace.kernel.decorator_list:
        # Below the autotuner, this overrides only a choice that is too short.
        module = kernel.trace.module
        whole = f'{module.spell("next_power_of_2", "triton")}(args["{size}"])'
        line = f'@{module.spell("heuristics", "triton")}({{"{block}": lambda args: max(args["{block}"], {whole})}})'
        yield edits.repair(module, sentence, edits.insert_before(module, decorators[-1], line))
