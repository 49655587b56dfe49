"""A persistent grid: only as many programs as the GPU holds at once, each of which loops over the work."""

import ast
from collections.abc import Iterator

from aegis_evolver.moves.parent import Change, Parent
from aegis_rewriting import edits, launching
from aegis_rewriting.copying import Names, code_of, copied, has_own_lines, indented
from aegis_rewriting.edits import Repair, Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Placed, assigned_in, parameters

# Programs for each SM. A dot's shared memory leaves room for few.
FOR_DOTS, FOR_STREAMS = (1, 2), (8, 4)


def propose(parent: Parent) -> Iterator[Change]:
    for kernel in filter(_can_loop, parent.kernels):
        for per_sm in FOR_DOTS if kernel.multiplies else FOR_STREAMS:
            programs = per_sm * parent.gpu.sm_count
            if any(launch.grid[0] > programs and launch.grid[1:] == (1, 1) for launch in kernel.launches):
                yield parent.changed("kernel", _looped(kernel, programs))


def _can_loop(kernel: Kernel) -> bool:
    """A loop cannot return, and a program that waits for another might now wait for itself."""
    trace, function, hosts = kernel.trace, kernel.trace.kernel, launching.launches(kernel)
    for each, module in trace.functions.items():
        if flow.calls(module, each, "num_programs", "atomic_cas", *["program_id"] * (each is not function)):
            return False
    return (
        not any(isinstance(node, ast.Return | ast.While) for node in ast.walk(function))
        and bool(hosts and launching.place_for_parameter(function))
        and has_own_lines(trace.module, function)
        and all(launching.grid_at(host) for host in hosts)
    )


def _looped(kernel: Kernel, programs: int) -> Repair:
    trace, module, function = kernel.trace, kernel.trace.module, kernel.trace.kernel
    names, statements = Names(function), code_of(function)
    task, tasks = names("task"), names("n_tasks")
    # An argument that the kernel changes must start afresh in every trip.
    copies = {name: names(f"task_{name}") for name in parameters(function) if name in assigned_in(function)}

    def in_loop(node: Placed) -> str | None:
        if isinstance(node, ast.Call) and module.called(node) == "program_id":
            return None if trace.value_of(node, module).atoms[0].parts[0].terms else task
        return copies.get(node.id) if isinstance(node, ast.Name) else None

    margin, start = module.margin(statements[0]), edits.insert_before(module, statements[0], "").start
    text, done = "".join(f"{margin}{copy} = {name}{module.newline}" for name, copy in copies.items()), start
    for statement in statements:
        text += module.text[done : module.span(statement)[0]] + copied(module, statement, in_loop)
        done = module.span(statement)[1]
    steps = f"{module.spell('program_id')}(0), {tasks}, {module.spell('num_programs')}(0)"
    body = indented(module, text, margin.removeprefix(module.margin(function)))
    splices = [Splice(module.name, start, done, f"{margin}for {task} in range({steps}):{module.newline}{body}")]
    splices += launching.pass_values(kernel, [tasks], lambda host: (launching.grid_at(host) or [])[:1])
    for host in launching.launches(kernel):
        splices += launching.regrid(host, "min(", f", {programs})")
    return edits.repair(module, f"Made `{kernel.name}` persistent, on at most {programs} programs.", *splices)
