"""Grids and loops that stop short: rounds their counts up, or derives the grid from the kernel's own masks."""

import ast
from collections.abc import Iterable, Iterator

from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Value
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import LANGUAGE, Module, parameters
from aegis_rewriting.reading.phrases import tight
from aegis_rewriting.reading.walks import seen


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("uninitialized", "wrong-result"):
        return
    for kernel in scene.kernels:
        rounded = [repair for host in kernel.hosts for repair in _round_grid(host)]
        derived = [repair for host in kernel.hosts for repair in _derive(kernel, host)]
        inside = list(dict.fromkeys([*_round_loops(kernel), *_round_blocks(kernel)]))
        uncapped = [repair for host in kernel.hosts for repair in _uncap(host)]
        for repairs in (rounded, derived, inside, rounded + inside, uncapped):
            yield tuple(repairs)
            yield from ((repair,) for repair in repairs)


def _round_grid(host: Host) -> Iterator[Repair]:
    grid = host.grid_tuple()
    for axis in grid[0].elts if grid else [host.grid]:
        yield from _round_on_host(host, axis)


def _round_on_host(host: Host, count: ast.expr | None) -> Iterator[Repair]:
    for value in host.ancestry(count) if count else ():
        yield from _round_up(host.module, ast.walk(value), "triton")


def _round_loops(kernel: Kernel) -> Iterator[Repair]:
    """A loop's count may be worked out in the kernel, or by the host."""
    for loop, scope in kernel.trace.scopes.items():
        if isinstance(loop, ast.For | ast.While):
            module, count = scope.module, loop.iter if isinstance(loop, ast.For) else loop.test
            sizes = [node for node in flow.ancestry(module, count) if not _divides_an_index(kernel, module, node)]
            yield from _round_up(module, sizes, LANGUAGE)
            yield from _to_the_end(module, count)
            for name in (atom.name for atom in kernel.trace.value_of(count, module).roots_of("argument")):
                for host in kernel.hosts if name in parameters(kernel.trace.kernel) else ():
                    yield from _round_on_host(host, host.passed(name))


def _round_blocks(kernel: Kernel) -> Iterator[Repair]:
    """The kernel's own count of blocks, by which it splits a program's number into a row and a column."""
    trace = kernel.trace
    lengths = [lane.parts[0] for access in trace.accesses for lane in access.pointer.roots_of("lane")]
    for function, module in trace.functions.items():
        for node in (node for node in ast.walk(function) if isinstance(node, ast.BinOp)):
            if trace.value_of(node.right, module) in lengths and not trace.value_of(node.left, module).varies:
                yield from _round_up(module, [node], LANGUAGE)


def _uncap(host: Host) -> Iterator[Repair]:
    """`min(rows, limit)` programs leave rows out, unless the kernel loops over them."""
    grid, module = host.grid_tuple(), host.module
    for value in (value for axis in (grid[0].elts if grid else ()) for value in host.ancestry(axis)):
        for cap in flow.calls(module, [value], "min"):
            counts = [arg for arg in cap.args if not isinstance(module.constant(host.resolved(arg)), ast.Constant)]
            for count in counts[:1]:
                sentence = f"Launched all `{ast.unparse(count)}` programs, of which `{ast.unparse(cap)}` left some out."
                yield edits.repair(module, sentence, edits.substitute(module, cap, module.code(count)), uncovers=True)


def _divides_an_index(kernel: Kernel, module: Module, node: ast.expr) -> bool:
    dividend = kernel.trace.value_of(node.left, module) if isinstance(node, ast.BinOp) else Value()
    return any(atom.kind == "program" for atom in dividend.atoms)


def _to_the_end(module: Module, count: ast.expr) -> Iterator[Repair]:
    """`range(0, n - BLOCK + 1, BLOCK)` and `while start + BLOCK <= n` stop at the last whole block."""
    sentence = f"Let the loop over `{ast.unparse(count)}` run its last partial block."
    match count:
        case ast.Call(
            args=[
                _,
                ast.BinOp(ast.BinOp(end, ast.Sub(), block), ast.Add()) | ast.BinOp(end, ast.Sub(), block) as stop,
                step,
            ]
        ):
            if ast.unparse(block) == ast.unparse(step):
                yield edits.repair(module, sentence, edits.replace(module, stop, module.code(end)), uncovers=True)
        case ast.Compare(ast.BinOp(start, ast.Add()), [ast.Lt() | ast.LtE()], [end]):
            text = f"{module.code(start)} < {module.code(end)}"
            yield edits.repair(module, sentence, edits.replace(module, count, text), uncovers=True)


def _round_up(module: Module, nodes: Iterable[ast.AST], package: str) -> Iterator[Repair]:
    for node in nodes:
        match node:
            case ast.BinOp(top, ast.RShift(), ast.Constant(int(bits))):
                text = f"{module.spell('cdiv', package)}({module.code(top)}, {2**bits})"
                yield _rounded(module, node, text)
            case ast.BinOp(left=ast.BinOp(op=ast.Sub(), right=ast.Constant(value=1)), op=ast.FloorDiv()):
                continue  # Rounded up by hand.
            case ast.BinOp(top, ast.FloorDiv(), bottom) | ast.Call(
                ast.Name("int" | "round"), [ast.BinOp(top, ast.Div(), bottom)]
            ):
                whole = node
                match module.parents[node]:
                    case (
                        ast.Call(func=ast.Name("max"), args=[ast.Constant(1), _] | [_, ast.Constant(1)]) as at_least_one
                    ):
                        whole = at_least_one
                text = f"{module.spell('cdiv', package)}({module.code(top)}, {module.code(bottom)})"
                yield _rounded(module, whole, text)


def _rounded(module: Module, node: ast.expr, text: str) -> Repair:
    sentence = f"Rounded `{ast.unparse(node)}` up to `{text}`, so that the last partial block runs."
    return edits.repair(module, sentence, edits.replace(module, node, text), uncovers=True)


def _derive(kernel: Kernel, host: Host) -> Iterator[Repair]:
    """A mask `program_id(axis) * step + … < bound` says that the axis needs `cdiv(bound, step)` programs."""
    if not (grid := host.grid_tuple()):
        return
    (axes, meta), module = grid, host.module
    for axis, (bound, step) in _coverage(kernel).items():
        short = (launch.grid[axis] * seen(step, launch) < seen(bound, launch) for launch in kernel.launches)
        if axis >= len(axes.elts) or not any(short):
            continue
        top, bottom = (_on_host(value, host, meta or "meta") for value in (bound, step))
        if top and bottom:
            text = f"{module.spell('cdiv', 'triton')}({top}, {bottom})"
            splices = [edits.replace(module, axes.elts[axis], text)]
            if meta is None and 'meta["' in text:
                bare = module.code(axes)[0] not in "(["
                splices += edits.wrap(module, axes, "lambda meta: " + "(" * bare, ")" * bare)
            sentence = f"Sized axis {axis} of the grid of `{kernel.name}` as `{text}`, to cover what its mask allows."
            yield edits.repair(module, sentence, *splices, uncovers=True)


def _coverage(kernel: Kernel) -> dict[int, tuple[Value, Value]]:
    found: dict[int, tuple[Value, Value]] = {}
    for excess in kernel.trace.limits:
        programs = [atom for atom in excess.atoms if atom.kind == "program"]
        bound = excess.subtracted
        if len(programs) == 1 and not bound.varies:
            axis = sum(n for _, n in programs[0].parts[0].terms)
            found.setdefault(axis, (bound, excess.coefficient(programs[0])))
    return found


def _on_host(value: Value, host: Host, meta: str) -> str | None:
    """A product of the kernel's arguments, as the launch can write it. An autotuner's choices come through `meta`."""
    if len(value.terms) != 1 or any(atom.name not in parameters(host.kernel) for atom in value.atoms):
        return None
    atoms, number = value.terms[0]
    factors = [ast.unparse(node) if (node := host.passed(a.name)) else f'{meta}["{a.name}"]' for a in atoms]
    factors += [str(number)] if number != 1 or not atoms else []
    return factors[0] if len(factors) == 1 else " * ".join(map(tight, factors))
