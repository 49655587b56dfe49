"""A grid axis past the GPU's limit: trades places with axis 0, whose limit is far higher, or is folded into it."""

import ast
from collections.abc import Iterator

from aegis_blue.scene import Scene
from aegis_rewriting import edits, launching
from aegis_rewriting.edits import Candidate, Repair, Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument, fresh_name, names_in, parameters
from aegis_rewriting.reading.phrases import tight
from aegis_rewriting.reading.trace import Trace


def propose(scene: Scene) -> Iterator[Candidate]:
    if not any(symptom.mechanism == "grid-limit" for symptom in scene.lead.symptoms):
        return
    for kernel in scene.kernels:
        for axis, limit in list(enumerate(scene.gpu.max_grid))[1:]:
            if any(launch.grid[axis] > limit for launch in kernel.launches):
                swap, fold = tuple(_swap(kernel, axis, limit)), tuple(_fold(kernel, axis, limit))
                crowded = any(launch.grid[0] > limit for launch in kernel.launches)
                yield from (fold, swap) if crowded else (swap, fold)


def _grids(kernel: Kernel, axis: int) -> Iterator[tuple[Host, ast.Tuple | ast.List, str | None]]:
    """Every launch, whether it ran or not: all of them must agree with the kernel."""
    for host in launching.launches(kernel):
        if (grid := host.grid_tuple()) and axis < len(grid[0].elts):
            yield host, *grid


def _sharing(kernel: Kernel, axis: int) -> dict[ast.FunctionDef, Module]:
    """The functions of every kernel that is launched on one of this kernel's grids."""
    project, functions = kernel.trace.project, dict(kernel.trace.functions)
    for host, axes, _ in _grids(kernel, axis):
        for call in ast.walk(host.module.tree):
            match call:
                case ast.Call(func=ast.Subscript(callee, grid)) if found := project.definition(host.module, callee):
                    if axes in (Host(host.module, call, grid, found[1]).grid_tuple() or ()):
                        functions |= Trace(project, *found).functions
    return functions


def _queries(functions: dict[ast.FunctionDef, Module]) -> Iterator[tuple[Module, ast.Call, ast.expr]]:
    for function, module in functions.items():
        for call in flow.calls(module, function, "program_id", "num_programs"):
            if axis := argument(call, "axis", 0):
                yield module, call, axis


def _swap(kernel: Kernel, axis: int, limit: int) -> Iterator[Repair]:
    splices: list[Splice] = []
    for host, axes, _ in _grids(kernel, axis):
        first, other = axes.elts[0], axes.elts[axis]
        splices += [edits.replace(host.module, a, host.module.code(b)) for a, b in ((first, other), (other, first))]
    swapped = {"0": str(axis), str(axis): "0"}
    for module, _, asked in _queries(_sharing(kernel, axis)):
        splices += [edits.replace(module, asked, text)] if (text := swapped.get(ast.unparse(asked))) else []
    sentence = f"Swapped axes 0 and {axis} of the grid of `{kernel.name}`, since axis {axis} ends at {limit}."
    yield edits.repair(kernel.trace.module, sentence, *splices)


def _fold(kernel: Kernel, axis: int, limit: int) -> Iterator[Repair]:
    """Axis 0 still varies fastest, so the programs start in the same order as before."""
    module, grids = kernel.trace.module, list(_grids(kernel, axis))
    if _sharing(kernel, axis) != kernel.trace.functions:
        return
    if not grids or not (counted := _count(kernel, grids[0][0], 0) or _count(kernel, grids[0][0], axis)):
        return
    known, count, splices = counted
    flat, total = f"{module.spell('program_id')}(0)", f"{module.spell('num_programs')}(0)"
    inner, outer = (count, f"({total} // {count})")[:: 1 if known == 0 else -1]
    answers = {
        ("program_id", "0"): f"{flat} % {inner}",
        ("program_id", str(axis)): f"{flat} // {inner}",
        ("num_programs", "0"): inner,
        ("num_programs", str(axis)): outer,
    }
    for home, call, asked in _queries(kernel.trace.functions):
        if text := answers.get((home.called(call), ast.unparse(asked))):
            splices.append(edits.substitute(home, call, text))
    for host, axes, _ in grids:
        sizes = [host.module.code(size) for size in axes.elts]
        sizes[0], sizes[axis] = f"{tight(sizes[0])} * {tight(sizes[axis])}", "1"
        sizes = sizes[:-1] if axis == len(sizes) - 1 else sizes
        splices.append(edits.replace(host.module, axes, f"({', '.join(sizes)}{',' * (len(sizes) == 1)})"))
    sentence = f"Folded axis {axis} of the grid of `{kernel.name}` into axis 0, since axis {axis} ends at {limit}."
    yield edits.repair(module, sentence, *splices)


def _count(kernel: Kernel, host: Host, axis: int) -> tuple[int, str, list[Splice]] | None:
    """An axis's number of programs as the kernel can write it, and the edits that pass it if it must be passed."""

    def size_at(host: Host) -> list[str | None]:
        axes, meta = host.grid_tuple() or (ast.Tuple([]), None)
        return [None if axis >= len(axes.elts) or meta in names_in(axes.elts[axis]) else ast.unparse(axes.elts[axis])]

    (text,) = size_at(host)
    passed = {ast.unparse(node): name for name in parameters(host.kernel) if (node := host.passed(name))}
    if text in passed:
        return axis, passed[text], []
    name = fresh_name(host.kernel, text if text and text.isidentifier() else f"programs_{axis}")
    if splices := launching.pass_values(kernel, [name], size_at):
        return axis, name, splices
    axes, meta = host.grid_tuple() or (ast.Tuple([]), None)
    passed |= {f"{meta}[{name!r}]": name for name in parameters(host.kernel)}
    match axes.elts[axis]:
        case ast.Call(args=[top, bottom]) as call if host.module.called(call) == "cdiv":
            if all(ast.unparse(side) in passed for side in (top, bottom)):
                cdiv = kernel.trace.module.spell("cdiv")
                return axis, f"{cdiv}({passed[ast.unparse(top)]}, {passed[ast.unparse(bottom)]})", []
    return None
